"""Giving up a slice that is still on its way, or of which Slurm has released a part."""

from dataclasses import replace

from slurm_tpu.core.actions import PowerDownForce
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.planner import failure, running, terminate
from slurm_tpu.planner.decision import Context, Decision
from slurm_tpu.planner.launch import placeholders
from slurm_tpu.planner.slice import Slice


def cancel(s: Slice, context: Context, reason: Reason | None = None) -> Decision:
    """Drain first and look again, because a job may take the hosts at any moment until then."""
    reason = reason or Reason(Code.CANCELLED, "it is no longer wanted" if s.leaving else "its job is gone")
    decision = Decision(s.record, tuple(placeholders(s)), note="being cancelled", due=context.now)
    if drain := running.power_down_asap(s, reason):
        return decision.followed_by(*drain)
    power_down = PowerDownForce(s.id, reason, s.names(lambda host: host.active))
    return replace(decision, record=terminate.terminating(s.record)).followed_by(power_down)


def release_the_rest(s: Slice, context: Context) -> Decision:
    """A part of a slice is of no use to anyone."""
    reason = Reason(Code.PARTLY_RELEASED, "other hosts of the slice were powered down")
    if s.starting and not s.busy:
        return cancel(s, context, reason)
    if s.starting and not s.runs_job:
        return failure.fail(s, context, replace(reason, text=f"{s.id} cannot start: {reason}"))
    kept = Decision(s.record, note="kept until its job ends")
    waiting = kept if s.busy else terminate.wait_for_power_down(s, context)
    return waiting.followed_by(*running.power_down_asap(s, reason), *terminate.drain_until_deleted(s))
