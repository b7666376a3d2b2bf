"""A pool whose free slices Slurm does not give to a job that waits for them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from slurm_tpu.core import reasons
from slurm_tpu.core.actions import Recount
from slurm_tpu.core.availability import fits
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import PoolRecord
from slurm_tpu.core.text import moment
from slurm_tpu.planner.decision import Decision
from slurm_tpu.planner.slice import Slice

RECOUNT_AFTER = 15
"""Slurm starts a job within seconds of its nodes becoming free."""
STUCK_AFTER = 90
"""By now even Slurm's periodic scheduling, once a minute by default, has passed the job over."""


def check(
    record: PoolRecord,
    members: Sequence[Slice],
    waiting: Sequence[Job],
    decisions: Mapping[SliceId, Decision],
    now: float,
) -> tuple[PoolRecord, dict[SliceId, Decision]]:
    """The pool's record, and those of the decisions that change. `waiting` are the jobs that lack nodes."""
    if (found := _passed_over(members, waiting)) is None:
        return _watch(record, None, members, now), {}
    job, free = found
    record, decision = _repair(_watch(record, job, members, now), job, free, decisions[free.id], now)
    return record, {free.id: decision}


def _passed_over(members: Sequence[Slice], waiting: Sequence[Job]) -> tuple[Job, Slice] | None:
    """The oldest of the jobs that lack nodes although slices are free for it, and one of those slices."""
    if not waiting:
        return None
    free = [s for s in members if s.hosts and not s.busy and all(host.free for host in s.hosts)]
    # Slurm keeps free slices for a job that needs more of them, and that explains why smaller ones wait.
    if sum(len(s.hosts) for s in free) < max(job.node_count for job in waiting):
        return None
    by_age = sorted(waiting, key=lambda job: job.number)
    return next(((job, free[0]) for job in by_age if fits(job, (s.hosts for s in free))), None)


def _watch(record: PoolRecord, job: Job | None, members: Sequence[Slice], now: float) -> PoolRecord:
    """The clock runs while the same job is passed over, and no other starts in the pool."""
    starts = (it.started_at or 0 for s in members for it in s.jobs if not it.pending)
    if job and job.number == record.passed_over and max(starts, default=0) <= record.passed_over_since:
        return record
    number, since = (job.number, now) if job else (0, 0)
    return replace(record, passed_over=number, passed_over_since=since, recounted=False, stuck="")


def _repair(
    record: PoolRecord, job: Job, free: Slice, decision: Decision, now: float
) -> tuple[PoolRecord, Decision]:
    """Try once to put it right. If that does not help, report it."""
    since = record.passed_over_since
    why = f"Slurm has not started job {job.id} since {moment(since)}, although {free.id} is free"
    reason = reasons.stuck(why)
    if now >= since + RECOUNT_AFTER and not record.recounted:
        # Slurm before 24.11 loses count of a node's chips after a requeue that it did not finish.
        decision = decision.followed_by(Recount(free.id, Reason(Code.OTHER, why), len(free.hosts)))
        record = replace(record, recounted=True)
    if now < since + STUCK_AFTER:
        return record, decision.with_timer(since + (STUCK_AFTER if record.recounted else RECOUNT_AFTER))
    return replace(record, stuck=why), replace(decision, note=reason.text, comment=reason)


def advice(pool: str) -> str:
    return f"compare `scontrol show job` with `scontrol show partition {pool}`; try `scontrol reconfigure`"
