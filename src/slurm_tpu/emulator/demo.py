"""A job on a slice that is created for it and deleted after it, with each change printed as it happens."""

import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from slurm_tpu.emulator.cloud import Settings
from slurm_tpu.emulator.cluster.processes import SLURM_TPU, ClusterError
from slurm_tpu.emulator.cluster.sandbox import Sandbox

SCENARIOS = ("stockout", "preemption")
POOL, ZONE = "v6e16", "europe-west4-a"
TIMEOUT = 120

TASK = 'echo "$SLURMD_NODENAME runs task $SLURM_PROCID of job $SLURM_JOB_ID"'
_UNTIL_SHOWN = "until [ -e shown ]; do sleep 0.2; done"
_UNTIL_PREEMPTED = '[ -n "$SLURM_RESTART_COUNT" ] || sleep 600'


class Demo:
    def __init__(self, stack: ExitStack, say: Callable[[str], None], idle_time: str = "4s") -> None:
        self._say, self._start = say, time.monotonic()
        self._last_polled: object = None
        self._shown: list[str] = []
        self._comment = ""
        self.sandbox = Sandbox(stack, "demo", Settings(create_seconds=2, delete_seconds=2))
        config = self._config(idle_time) | {"slurm": {"fast_start": True}}
        self.sandbox.configure(config, {"PrologSlurmctld": None})
        self.sandbox.cluster.start()
        self.sandbox.start_sync()
        self.sandbox.wait_until_sync_serves_prologs()
        self._run = self.sandbox.cluster.run
        slurm = self._run("sinfo", "--version").split()[1]
        self._tell(f"A private Slurm {slurm} is up in {self.sandbox.cluster.dir}, with an emulated cloud.")
        self._tell("Slurm's timers are shortened, and a slice takes 2s. On Google it takes minutes.")

    def _config(self, idle_time: str) -> dict[str, Any]:
        pool = {"accelerator": "v6e-16", "zones": [ZONE], "slices": 2, "capacity": "spot"}
        times = {"idle_time": idle_time, "cooldown": "5s"}
        return {"pools": {POOL: pool | times | {"partition": {"Default": "YES"}}}}

    def play(self, scenario: str | None) -> None:
        cloud = self.sandbox.cloud
        if scenario == "stockout":
            cloud.stockout(ZONE, times=1)
            self._tell(f"{ZONE} will have no capacity for the first attempt.")
        script = f"srun sh -c '{TASK}'; " + (_UNTIL_PREEMPTED if scenario == "preemption" else _UNTIL_SHOWN)
        self._tell(f"Submitting a job to {POOL}, a pool of 4-host slices. None exists yet.")
        job = self._run("sbatch", "--parsable", "-p", POOL, "--open-mode=append", "--wrap", script).strip()
        self._follow(job, "the job to start", lambda: len(self._output(job)) == 4)
        (self.sandbox.cluster.dir / "work" / "shown").touch()
        if scenario == "preemption":
            self._tell("The job is running, and now the cloud preempts its slice.")
            cloud.preempt(ZONE, cloud.slices()[0].name)
        self._follow(job, "the job to complete", lambda: self._job(job, "State") == "COMPLETED")
        self._tell("The job has completed. Its output:", *self._output(job))
        self._follow(
            job, "the slice to be deleted", lambda: not cloud.resources() and self._all_powered_down()
        )
        self._tell("The idle slice has been deleted, and nothing is left in the cloud.")

    def _follow(self, job: str, awaited: str, done: Callable[[], bool]) -> None:
        """Shows each change until `done`."""
        deadline = time.monotonic() + TIMEOUT
        while True:
            finished, state = done(), self._job(job, "State")
            self._show_changes(job, state)
            if finished:
                return
            if state in ("FAILED", "CANCELLED") or time.monotonic() > deadline:
                logs = sorted(self.sandbox.cluster.log_dir.glob("*.log"))
                tails = (f"{log.name}: {line}" for log in logs for line in log.read_text().splitlines()[-5:])
                raise ClusterError("\n".join([f"gave up waiting for {awaited}; the job is {state}", *tails]))
            time.sleep(0.3)

    def _show_changes(self, job: str, state: str) -> None:
        if (comment := self._job(job, "admin_comment")) not in (self._comment, "", "(null)"):
            self._comment = comment
            self._tell(f"Job {job} was told: {comment}")
        in_cloud = [each.state for each in self.sandbox.cloud.slices()]
        polled = (in_cloud, state == "RUNNING", self._all_powered_down())
        if polled != self._last_polled:  # These are cheaper to poll than `slurm-tpu status`.
            self._last_polled = polled
            status = self._run(*SLURM_TPU, "status", check=False).partition("Last sync")[0]
            if (without_ages := re.sub(r"\b\d+s\b", "", status).split()) != self._shown:
                self._shown = without_ages
                self._tell("$ slurm-tpu status", *status.splitlines())

    def _job(self, job: str, field: str) -> str:
        return self._run("squeue", "-h", "-t", "all", "-j", job, "-O", f"{field}:").strip()

    def _output(self, job: str) -> list[str]:
        path = self.sandbox.cluster.dir / "work" / f"slurm-{job}.out"
        return path.read_text().splitlines() if path.exists() else []

    def _all_powered_down(self) -> bool:
        return self._run("sinfo", "-h", "-o", "%T").split() == ["idle~"]

    def _tell(self, headline: str, *details: str) -> None:
        self._say(f"[{time.monotonic() - self._start:3.0f}s] {headline}")
        for line in details:
            self._say(f"       {line}".rstrip())
