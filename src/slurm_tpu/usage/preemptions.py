"""Which runs a preemption ended. A slice that vanished or was shut down counts as preempted."""

from slurm_tpu.core.cloud import Phase
from slurm_tpu.core.reasons import Code
from slurm_tpu.planner.requeue import CRASH_WINDOW
from slurm_tpu.planner.slice import Slice

_CODES = (Code.PREEMPTED, Code.LOST)


def followed_starts(s: Slice) -> list[float]:
    """When the runs began that the planner follows because of a preemption."""
    runs = (it.run for it in s.record.affected_jobs if it.reason.code in _CODES)
    return [run.started_at for run in runs if run.started_at]


def ended_run(
    s: Slice, job_number: int, began: float, now: float, *, was_running: bool, thought_so: bool
) -> bool:
    """While a job is completing, Slurm does not show how it ended, so the answer may be taken back."""
    job = next((it for it in s.jobs if (it.number, it.started_at) == (job_number, began)), None)
    if job and job.ended and not job.crashed:
        return False
    # The planner does not follow a job that needs nothing of it, such as an `srun` that has crashed.
    just_ended = was_running or (job is not None and job.ended_since(now - CRASH_WINDOW))
    return thought_so or began in followed_starts(s) or (just_ended and _is_preempted(s))


def _is_preempted(s: Slice) -> bool:
    failure, warned = s.record.failure, any(host.has_reason(Code.PREEMPTION_NOTICE) for host in s.hosts)
    return s.phase is Phase.LOST or warned or (failure is not None and failure.code in _CODES)
