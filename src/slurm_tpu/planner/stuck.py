"""A pool whose free slices Slurm does not give to a job that waits for them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from slurm_tpu.core.actions import Recount
from slurm_tpu.core.availability import STUCK, fits
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.records import PoolRecord
from slurm_tpu.core.text import moment
from slurm_tpu.planner.decision import Scene, Step
from slurm_tpu.planner.snapshot import Slice

RECOUNT_AFTER = 15
"""Slurm starts a job within seconds of its nodes becoming free."""
STUCK_AFTER = 90
"""By now even Slurm's periodic scheduling, once a minute by default, has passed the job over."""


def watch(
    members: Sequence[Slice], steps: Mapping[SliceId, Step], waiting: Sequence[Job], scene: Scene
) -> tuple[PoolRecord, dict[SliceId, Step]]:
    """The pool's record, and the steps that change. `waiting` are the pool's jobs that lack nodes."""
    record, now = scene.pool, scene.now
    free = (
        [s for s in members if s.hosts and not s.busy and all(host.free for host in s.hosts)]
        if waiting
        else []
    )
    # Slurm keeps free slices for a job that needs more of them, and that explains why smaller ones wait.
    if not free or not all(fits(job, (s.hosts for s in free)) for job in waiting if not _is_choosy(job)):
        waiting = []
    job = min(
        (it for it in waiting if fits(it, (s.hosts for s in free))), key=lambda it: it.number, default=None
    )
    started = any(
        (it.started_at or 0) > record.passed_over_since for s in members for it in s.jobs if not it.pending
    )
    if job is None or job.number != record.passed_over or started:
        number, since = (job.number, now) if job else (0, 0)
        return replace(record, passed_over=number, passed_over_since=since, recounted=False, stuck=""), {}

    first, waited = free[0], now - record.passed_over_since
    step = steps[first.id]
    if waited >= RECOUNT_AFTER and not record.recounted:
        # Slurm before 24.11 can lose count of a node's chips, after a requeue that it did not finish.
        reason = f"job {job.id} does not start, although {first.id} is free"
        step = step.followed_by(Recount(first.id, reason, len(first.hosts)))
        record = replace(record, recounted=True)
    if waited >= STUCK_AFTER:
        began = moment(record.passed_over_since)
        stuck = f"Slurm has not started job {job.id} since {began}, although {first.id} is free"
        record = replace(record, stuck=stuck)
        step = replace(step, note=f"{STUCK}: {stuck}", public=True)
    return record, {first.id: step}


def _is_choosy(job: Job) -> bool:
    return bool(job.required_hosts or job.excluded_hosts or job.reservation)


def advice(pool: str) -> str:
    return (
        f"compare `scontrol show job` with `scontrol show partition {pool}`, and try `scontrol reconfigure`"
    )
