"""What a job waits for, and how long its slice idles, beyond the cloud's own time. Workers run slurmd."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.report import Figures
from benchmarks.runner import Chance, busy
from benchmarks.site import LATENCY, PLAIN, Site, api_and_settings, wait_for_fast_start
from slurm_tpu.emulator.cluster.host import REGISTRATION_DELAY
from slurm_tpu.emulator.cluster.machines import BOOT_SECONDS
from tests.support.lab import ZONE, Lab
from tests.support.waiting import wait_for

TICK = 30
"""Slurm's slowest timer on a job's path. A pause of up to this gives each event a random phase."""
SHORTEST_RUN = 15
"""Few jobs are preempted sooner, and those must first wait out Slurm's attempt to launch them."""
CREATE_SECONDS, DELETE_SECONDS, IDLE_SECONDS = (5, 20), (20, 60), (10, 40)
TIMEOUT = 180

# Each task of each run notes its start, and the script its end.
_JOB = """srun sh -c 'date +%s.%N >> began-${SLURM_RESTART_COUNT:-0}'
until [ -e finish-$SLURM_JOB_ID ]; do sleep 0.5; done
date +%s.%N > ended"""


def life_of_a_job(stack: ExitStack, column: str, chance: Chance) -> Iterator[Figures]:
    """A job starts on a four-host spot slice, is preempted, runs again on the pool's other, and ends."""
    create, idle_time = chance.uniform(*CREATE_SECONDS), chance.randint(*IDLE_SECONDS)
    cloud = {
        "latency": LATENCY,
        "create_seconds": create,
        "delete_seconds": chance.uniform(*DELETE_SECONDS),
        # An emulated host needs this long to be heard, so slurmd registers just as the create ends.
        "boot_lead_seconds": BOOT_SECONDS + REGISTRATION_DELAY,
    }
    with busy():
        if column == PLAIN:
            lab = _with_plain_hooks(Lab(stack, emulator=cloud, stock=True), idle_time)
        else:
            api, slurm = api_and_settings(column)
            pool = {"api": api, "slices": 2, "capacity": "spot", "idle_time": idle_time}
            lab = Site(stack, emulator=cloud).start({"a": pool}, config={"slurm": slurm})
            if slurm:
                wait_for_fast_start(lab.dir / "state")

    # It is the end of the create that meets Slurm's timers.
    pause = (chance.phase * TICK - create) % TICK
    time.sleep(pause)
    submitted = time.time()
    job = lab.sbatch("-p", "a", "-N4", script=_JOB)
    began = _first_time_in(lab, "began-0")
    yield {"`sbatch` to the first task, workers ready at once": {"seconds": began - submitted - create}}

    time.sleep(SHORTEST_RUN + pause)
    if column != PLAIN:  # Plain hooks handle no failure.
        (first,) = lab.cloud.slices()
        preempted = time.time()
        lab.cloud.preempt(ZONE, first.name)
        began = _first_time_in(lab, "began-[1-9]")
        yield {"A preemption to the first task on a spare slice": {"seconds": began - preempted - create}}

    (last,) = (it for it in lab.cloud.slices() if it.running)
    lab.finish(job)
    ended = _first_time_in(lab, "ended")
    deleted = wait_for(
        lambda: next(
            (it.time for it in lab.cloud.deletions() if it.name == last.name and it.time > ended), 0
        ),
        "the delete request",
        timeout=TIMEOUT,
    )
    yield {"The end of `idle_time` to the delete request": {"seconds": deleted - ended - idle_time}}


def _first_time_in(lab: Lab, pattern: str) -> float:
    """Only files are polled, since a question to slurmctld might wake it."""

    def times() -> list[str]:
        return [word for path in lab.work.glob(pattern) for word in path.read_text().split()]

    try:
        return min(map(float, wait_for(times, f"the job to write {pattern}", timeout=TIMEOUT)))
    except AssertionError as error:
        raise RuntimeError(f"{error}\n{lab.logs()}") from None


def _with_plain_hooks(lab: Lab, idle_time: int) -> Lab:
    """The same nodes with only the lines that power saving needs, and hooks that only create and delete."""
    program = f"{sys.executable} {Path(__file__).with_name('baseline.py')}"
    for verb in ("resume", "suspend"):
        (lab.dir / verb).write_text(f'#!/bin/sh\nexec {program} {verb} best {lab.url} /dev/null "$1"\n')
        (lab.dir / verb).chmod(0o755)
    settings = {
        "ResumeProgram": lab.dir / "resume",
        "SuspendProgram": lab.dir / "suspend",
        "SlurmctldParameters": "cloud_reg_addrs",
        "TreeWidth": 65533,
    }
    nodes = "a-[0-1]-[0-3]"
    lines = [
        f"NodeName={nodes} State=CLOUD CPUs=1 RealMemory=100",
        f"PartitionName=a Nodes={nodes} SuspendTime={idle_time} ResumeTimeout=900 SuspendTimeout=120",
    ]
    lab.cluster.write_site({}, settings, lines)
    lab.cluster.start()
    return lab
