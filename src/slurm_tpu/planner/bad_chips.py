"""A worker has found a fault in a chip while a job ran. It counts only if that job then fails.

Slurm holds both the fault and how many a job has met, so nothing here depends on the state database.
"""

from collections.abc import Iterator
from dataclasses import replace

from slurm_tpu.core import chip_faults
from slurm_tpu.core.actions import Undrain
from slurm_tpu.core.chip_faults import ChipFault
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.records import AffectedJob, Run
from slurm_tpu.planner import requeue, running
from slurm_tpu.planner.decision import SLURM_DELAY, Context, Decision
from slurm_tpu.planner.slice import Slice


def track(s: Slice, context: Context) -> Slice:
    """Notes that the slice is to be replaced, and its job requeued. Neither counts against the pool."""
    record, now = s.record, context.now
    failed = [(job, fault) for job, fault in _failed_jobs(s) if job.ended_since(now - requeue.OLDEST_CRASH)]
    followed = {(it.run.job, it.run.restarts) for it in record.affected_jobs}
    for job, fault in failed:
        if (job.id, job.restarts) not in followed and not chip_faults.why_not_requeued(job):
            run, until = Run(job.id, job.restarts, job.started_at), now + requeue.FOLLOW_FOR
            affected = AffectedJob(run, fault.reason, until, slice_lost=True, dependents=record.dependents)
            record = replace(record, affected_jobs=(*record.affected_jobs, affected))
    s = replace(s, record=record) if record is not s.record else s

    proven = [fault for fault in _drains(s) if _has_failed(context.jobs.get(fault.job), fault)]
    # The drain may be an admin's, or have ended with a power-down. A later slice has the same hosts.
    if lifecycle := record.launch or record.running:
        proven += [fault for job, fault in failed if (job.ended_at or 0) > lifecycle.requested_at]
    if not proven or s.starting or record.replace_reason:
        return s
    return replace(s, record=running.to_be_replaced(s, proven[0].reason, now))


def keep_drained(s: Slice, decision: Decision, context: Context) -> Decision:
    """A job can go on completing after its hosts are idle, and Slurm shows how it ended only then."""
    jobs = (context.jobs.get(fault.job) for fault in _drains(s))
    if not any(job and job.state == "COMPLETING" for job in jobs):
        return decision
    actions = tuple(action for action in decision.actions if not isinstance(action, Undrain))
    return replace(decision, actions=actions).due_by(context.now + 2 * SLURM_DELAY)


def _failed_jobs(s: Slice) -> Iterator[tuple[Job, ChipFault]]:
    for job in s.jobs:
        if (
            job.crashed
            and (fault := chip_faults.of_job(job))
            and any(it.name == fault.host for it in s.hosts)
        ):
            yield job, fault


def _drains(s: Slice) -> list[ChipFault]:
    return [fault for host in s.hosts if (fault := chip_faults.of_host(host)) and host.up]


def _has_failed(job: Job | None, fault: ChipFault) -> bool:
    """A job that requeued itself did not succeed. If Slurm has forgotten it, the fault stands."""
    return job is None or job.crashed or job.restarts > fault.run
