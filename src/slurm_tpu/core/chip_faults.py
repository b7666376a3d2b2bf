"""What a worker tells Slurm when it finds a fault in a chip. `worker/chip_faults.py` writes these words.

It drains its node, and puts a note in the job's AdminComment. A run is counted as Slurm counts restarts.
"""

import re
from dataclasses import dataclass

from slurm_tpu.core.hosts import Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.reasons import OURS, Code, Reason

MOST_REQUEUES = 2

_NOTE = re.compile(r"\[chip fault in runs? (\d+(?:,\d+)*) on ([^\s\]]+): ([^\]]*)\]")
_DRAIN = re.compile(OURS + r"chip fault in run (\d+) of job (\S+): (.*)")


@dataclass(frozen=True)
class ChipFault:
    job: str
    run: int
    host: str
    evidence: str

    @property
    def reason(self) -> Reason:
        return Reason(Code.BAD_CHIP, f"{self.host} had a bad chip ({self.evidence})")


def of_job(job: Job) -> ChipFault | None:
    """The one that the job's latest run met."""
    note = _NOTE.search(job.admin_comment)
    return ChipFault(job.id, job.restarts, note[2], note[3]) if note and job.restarts in _runs(job) else None


def of_host(host: Host) -> ChipFault | None:
    """The one for which the host is drained."""
    drain = _DRAIN.fullmatch(host.reason) if host.drained else None
    return ChipFault(drain[2], int(drain[1]), host.name, drain[3]) if drain else None


def why_not_requeued(job: Job) -> str:
    """For a job that failed on a bad chip. Nothing, if it is to run again."""
    if not job.batch:
        return "only batch jobs are requeued"
    if not job.may_requeue:
        return "it does not allow a requeue"
    if len(_runs(job)) > MOST_REQUEUES:
        return f"it has reached the limit of {MOST_REQUEUES} requeues for bad chips"
    return ""


def ending(job: Job) -> str:
    """How a job ended, if a bad chip made it fail."""
    if not (job.crashed and (fault := of_job(job))):
        return ""
    obstacle = why_not_requeued(job)
    outlook = f"it stays failed, as {obstacle}" if obstacle else "`slurm-tpu sync` has not requeued it so far"
    return f"has failed because {fault.reason}; {outlook}"


def _runs(job: Job) -> set[int]:
    note = _NOTE.search(job.admin_comment)
    return set(map(int, note[1].split(","))) if note else set()
