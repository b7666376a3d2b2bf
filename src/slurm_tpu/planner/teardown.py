"""An admin's `cleanup`: deleting without an orphan's grace, and slices that Slurm still wants too."""

from dataclasses import dataclass, replace

from slurm_tpu.core.actions import DeleteDuplicate
from slurm_tpu.core.cloud import Phase
from slurm_tpu.core.faults import PERMANENT
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import Verb
from slurm_tpu.planner import cancel, failure, orphans, running, terminate
from slurm_tpu.planner.classify import SliceState
from slurm_tpu.planner.decision import Context, Decision
from slurm_tpu.planner.handlers import Handled, handle, track_location
from slurm_tpu.planner.slice import Slice

TRIES = 4
"""How often a delete is sent before giving up: an admin is waiting, and can run `cleanup` again."""


@dataclass(frozen=True)
class Teardown:
    slices: frozenset[SliceId] | None = None
    """Only these; None means all."""
    orphans_only: bool = True
    force: bool = False
    started_at: float = 0
    why: str = "an admin ran cleanup"

    def covers(self, s: Slice, *, slurm_known: bool) -> bool:
        if self.slices is not None and s.id not in self.slices:
            return False
        return not self.orphans_only or (slurm_known and not s.active and not s.kept_stopped)


def skipped(s: Slice, teardown: Teardown, *, slurm_known: bool) -> str:
    """Why the slice is left alone, if it is."""
    if teardown.force or s.found is None:
        return ""
    if s.busy:
        jobs = ", ".join(s.job_ids)
        return f"it runs job {jobs}" if jobs else "it runs a job"
    if s.active or s.silent or (s.released and slurm_known) or s.phase is Phase.DELETING:
        return ""
    return "a slurmd answers on it, and Slurm cannot say whether it runs a job"


def why_deleted(s: Slice, *, slurm_known: bool) -> str:
    if s.busy:
        return "forced, though it runs a job"
    if s.active or s.kept_stopped or not slurm_known:
        return "torn down"
    return "Slurm has released it" if s.released else f"an orphan: {orphans.why(s)}"


def tear_down(observed: Slice, context: Context, teardown: Teardown, *, slurm_known: bool) -> Handled:
    s, reason = track_location(observed, context.now), Reason(Code.ADMIN, teardown.why)
    if why := skipped(s, teardown, slurm_known=slurm_known):
        problem = f"skipped: {why}; --force would delete it"
        return Handled(SliceState.DRAINING, Decision(s.record, problem=problem))
    if s.active:
        return Handled(SliceState.DRAINING, _power_down(s, context, reason, force=teardown.force))
    if s.found is None:
        return handle(s, context) if slurm_known else Handled(SliceState.POWERED_DOWN, Decision(s.record))

    call = s.record.last_call
    if call and call.fault and call.sent_at < teardown.started_at:
        call = None
    error = call.fault if call and call.verb is Verb.DELETE and s.phase is not Phase.DELETING else None
    if call and error and (call.tries >= TRIES or error.cause in PERMANENT):
        return Handled(SliceState.TERMINATING, Decision(s.record, problem=f"cannot delete it: {error}"))
    s = replace(s, record=terminate.terminating(replace(s.record, last_call=call), reason))
    decision = terminate.terminate(s, context) if slurm_known else terminate.delete_or_stop(s, context.now)
    duplicates = (DeleteDuplicate(s.id, reason, it) for it in s.duplicates if it.phase is not Phase.DELETING)
    return Handled(SliceState.TERMINATING, decision.followed_by(*duplicates))


def _power_down(s: Slice, context: Context, reason: Reason, *, force: bool) -> Decision:
    if s.sent_down:
        return terminate.wait_for_power_down(s, context)
    if s.busy and force:
        return failure.fail(s, context, replace(reason, text=f"{s.id} was deleted: {reason}"))
    if s.up and not s.starting:
        s = replace(s, record=running.to_be_replaced(s, reason, context.now))
    if s.busy:
        return Decision(s.record)
    if s.starting:
        return cancel.cancel(s, context, reason)
    return terminate.wait_for_power_down(s, context).followed_by(*running.power_down_asap(s, reason))
