"""How soon a job feels a failure, with real slurmd processes as the workers."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from benchmarks.report import Figures
from benchmarks.rig import CLOUD
from tests.support.lab import ZONE, Lab

OTHER_ZONE = "us-east5-b"


@contextmanager
def _lab(pools: Mapping[str, Any], **cloud: float) -> Iterator[Lab]:
    with ExitStack() as stack:
        lab = Lab(stack, emulator={**CLOUD, **cloud})
        yield lab.start(pools, config={"sync": {"interval": "10s"}}, sync=True)


def _when(lab: Lab, job: int, state: str | None = None) -> float:
    """The time at which the job is in that state, or else has been requeued."""
    reached = (lambda: lab.job(job).state == state) if state else (lambda: lab.job(job).restarts)
    lab.wait_for(reached, interval=0.2, timeout=200)
    return time.time()


def stockout(api: str) -> Figures:
    rows = {}
    for after in (1.2, 11, 33):
        with _lab({"a": {"api": api, "accelerator": "v6e-8"}}, stockout_seconds=after) as lab:
            lab.stop_sync()
            lab.cloud.stockout(ZONE)
            requeued = _when(lab, lab.sbatch("-p", "a", script="true"))
            sent = next(call.time for call in lab.cloud.calls() if call.method.endswith(("create", "insert")))
            rows[f"Stockout after {after:.0f} s, to requeue"] = {"seconds": requeued - sent - after}
    return rows


def preemption(api: str) -> Figures:
    with _lab({"a": {"api": api, "capacity": "spot"}}) as lab:
        job = lab.hold_job("-p", "a")
        lab.wait_for_job(job, "RUNNING", timeout=200)
        # The worst moment: just after a reconcile has seen the slice sound.
        lab.cloud.clear_logs()
        lab.wait_for(lambda: len(lab.cloud.calls()) >= 2, interval=0.05)
        lab.cloud.preempt(ZONE, "lab-a-0")
        preempted = time.time()
        requeued = _when(lab, job)
        lab.finish(job)
        completed = _when(lab, job, "COMPLETED")
    return {
        "Preemption, to requeue": {"seconds": requeued - preempted},
        "Preemption, to completion on a new slice": {"seconds": completed - preempted},
    }


def fall_through(api: str) -> Figures:
    pool = {"api": api, "accelerator": "v6e-8"}
    rows = {}
    for row, pools in (
        ("Submission to completion in the second zone", {"a": pool | {"zones": [ZONE, OTHER_ZONE]}}),
        (
            "Submission to completion in the second pool",
            {"a": pool | {"partition": {"PriorityTier": "2"}}, "b": pool | {"zones": [OTHER_ZONE]}},
        ),
    ):
        with _lab(pools) as lab:
            lab.cloud.stockout(ZONE)
            submitted = time.time()
            rows[row] = {
                "seconds": _when(lab, lab.sbatch("-p", ",".join(pools), script="true"), "COMPLETED")
                - submitted
            }
            assert [each.zone for each in lab.cloud.slices()] == [OTHER_ZONE]
    return rows
