"""The cluster, the stream of events, and what must hold at the end."""

import random
import shutil
import time
from collections import Counter

from tests.soak.faults import KINDS, SLOW_KINDS, Faults
from tests.soak.jobs import Jobs
from tests.soak.limits import Limits
from tests.support.site import StockLab
from tests.support.still_works import run_a_job_on_each
from tests.support.waiting import wait_for

ZONES = ["us-east5-a", "us-east5-b"]
SHAPES = {
    "one": ({"accelerator": "v6e-4", "slices": 2}, [1]),
    "four": ({"accelerator": "v6e-16", "slices": 2}, [4]),
    "multi": ({"accelerator": "v5p-16", "slices": 3, "slices_per_job": 2}, [2, 4]),
}
"""Each pool's config, and the node counts that its jobs ask for."""
TIMES = {"idle_time": "20s", "cooldown": "15s", "orphan_grace": "30s"}
MOST_UNFINISHED = 14
SECONDS_BETWEEN_FAULTS = 12


class Soak:
    def __init__(self, stack, seed, *, limits=False, fast_start=False):
        self._chance, self._seed, self._faults_done = random.Random(seed), seed, Counter()
        self.lab = lab = StockLab(stack, emulator={"create_seconds": 5, "delete_seconds": 3, "seed": seed})
        pools = {
            f"{name}{api}": {
                **config,
                **TIMES,
                "api": api,
                "zones": ZONES,
                "capacity": "spot",
                **Limits.PRICE,
            }
            for name, (config, _) in SHAPES.items()
            for api in ("tpu", "compute")
        }
        self._requests = [
            (f"{name}{api}", n)
            for name, (_, sizes) in SHAPES.items()
            for api in ("tpu", "compute")
            for n in sizes
        ]
        for api in ("tpu", "compute"):
            other_cluster = {
                "slurm-tpu-cluster": "lab2",
                "slurm-tpu-pool": f"one{api}",
                "slurm-tpu-slice": "0",
            }
            lab.cloud.plant(ZONES[0], f"lab2-one{api}-0", other_cluster, api=api)
            lab.cloud.plant(ZONES[0], f"lab-one{api}-7", {"owner": "colleague"}, api=api)
        self._decoys = lab.cloud.resources()
        self._limits = Limits(lab, pools, ZONES, self._decoys) if limits else None
        slurm = {"slurm": {"fast_start": True}} if fast_start else {}
        lab.start(pools, config=slurm | (self._limits.config() if limits else {}))
        self._jobs = Jobs(lab, self._chance)
        self._faults = Faults(lab, self._jobs, self._chance, ZONES)

    def run(self, seconds):
        self._disturb(seconds)
        self.lab.cloud.clear_faults()
        if self._limits:
            self._limits.follow(1)
        self._wait_for_the_jobs()
        self._jobs.check()
        self._wait_until_only_the_decoys_are_left()
        self.lab.reconfigure()
        run_a_job_on_each(self.lab, self.lab.hosts_by_slice())
        log = (self.lab.cluster.log_dir / "slurm-tpu.log").read_text()
        assert [line for line in log.splitlines() if "Traceback" in line or "is stuck" in line] == []

    def _disturb(self, seconds):
        """Every kind of fault comes once before any comes again."""
        end, next_fault, kinds = time.monotonic() + seconds, 0, []
        once = SLOW_KINDS if seconds > 300 else ()
        while time.monotonic() < end:
            self._jobs.refresh()
            if len(self._jobs.unfinished) < MOST_UNFINISHED:
                refused = self._limits.expired_pools if self._limits else ()
                self._jobs.submit(*self._chance.choice([it for it in self._requests if it[0] not in refused]))
            if self._chance.random() < 0.03:
                self._jobs.cancel_one()
            if self._limits:
                self._limits.check()
                self._limits.follow(1 - (end - time.monotonic()) / seconds)
            if time.monotonic() >= next_fault:
                if not kinds:
                    kinds, once = self._chance.sample(KINDS + once, len(KINDS + once)), ()
                # One that finds nothing to do, such as a preemption while no slice runs, keeps its turn.
                if kind := next((it for it in kinds if getattr(self._faults, it)()), None):
                    kinds.remove(kind)
                    self._faults_done[kind] += 1
                    print(time.strftime("%H:%M:%S"), kind, flush=True)
                    pause = min(SECONDS_BETWEEN_FAULTS, seconds / len(KINDS) / 1.5)
                    next_fault = time.monotonic() + self._chance.uniform(0, 2 * pause)
            time.sleep(1)

    def _wait_for_the_jobs(self):
        def left():
            if self._limits:
                self._limits.check()
            self._jobs.refresh()
            return {job: self._jobs.states[job] for job in self._jobs.unfinished}

        while before := left():
            wait_for(
                lambda: len(left()) < len(before), f"one of these to end: {before}", timeout=400, interval=2
            )

    def _wait_until_only_the_decoys_are_left(self):
        cloud = self.lab.cloud
        wait_for(lambda: cloud.resources() == self._decoys, "the cloud to hold only the decoys", timeout=300)

    def summary(self):
        creates = sum(
            it.method.endswith(("nodes.create", "Managers.insert", "instances.insert"))
            for it in self.lab.cloud.calls()
        )
        counts = {
            **self._jobs.summary(),
            "create requests": creates,
            **(self._limits.summary() if self._limits else {}),
            **dict(sorted(self._faults_done.items())),
        }
        version = self.lab.run("sinfo", "--version").split()[1]
        return f"Slurm {version}, seed {self._seed}; " + ", ".join(
            f"{name.replace('_', ' ')} {n}" for name, n in counts.items()
        )

    def copy_logs(self, target):
        for name in ("log", "work"):
            shutil.copytree(self.lab.dir / name, target, dirs_exist_ok=True)
