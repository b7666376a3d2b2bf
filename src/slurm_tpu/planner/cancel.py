"""Giving up a slice that is still on its way."""

from dataclasses import replace

from slurm_tpu.core.actions import PowerDown
from slurm_tpu.core.cloud import Phase
from slurm_tpu.core.records import Attempt
from slurm_tpu.planner import failure, running
from slurm_tpu.planner.decision import Scene, Step
from slurm_tpu.planner.snapshot import ALIVE, Slice

HANDOVER_TIME = 60
"""How long a place in Google's queue is kept for a pending job of the pool to take over."""
_CALL_DELAY = 30
"""How long before we first saw a request its job may have been cancelled."""


def track_job(s: Slice, attempt: Attempt, now: float) -> Attempt:
    """Slurm calls no hook when it cancels a job whose nodes are powering up."""
    if s.busy:
        return replace(attempt, for_job=True, abandoned_at=None)
    never_ran = (job for job in s.jobs if job.state == "CANCELLED")
    cancelled = any(job.ended_since(attempt.wanted_at - _CALL_DELAY) for job in never_ran)
    if attempt.abandoned_at is None and (attempt.for_job or cancelled) and not s.static:
        return replace(attempt, for_job=True, abandoned_at=now)
    return attempt


def reason(s: Slice, attempt: Attempt, scene: Scene) -> str:
    """Why to give the slice up, if so. One that already has its chips may as well serve the next job."""
    if s.busy:
        return ""
    if any(host.leaving for host in s.hosts):
        return "it is no longer wanted"
    if attempt.abandoned_at is None or s.phase in ALIVE:
        return ""
    patience = HANDOVER_TIME if scene.jobs_pending and s.phase is Phase.QUEUED else 0
    return "its job is gone" if scene.now >= attempt.abandoned_at + patience else ""


def end(s: Slice, scene: Scene, why: str) -> Step:
    """Drain first and look again, because a job may take the hosts at any moment until then."""
    step = Step(s.record, tuple(failure.placeholders(s)), note="being withdrawn", due=scene.now)
    if drain := running.retire(s, why):
        return step.followed_by(*drain)
    power_down = PowerDown(s.id, why, tuple(host.name for host in s.hosts if host.active))
    return replace(step, record=replace(s.record, released=True)).followed_by(power_down)
