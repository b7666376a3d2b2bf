"""A slice that Slurm is done with: it is deleted or stopped, and its hosts stay drained until then."""

from dataclasses import replace

from slurm_tpu.core import reasons
from slurm_tpu.core.actions import Drain, Stop
from slurm_tpu.core.cloud import Phase
from slurm_tpu.core.faults import PERMANENT
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import Failed, SliceRecord, Terminating, Verb
from slurm_tpu.planner import calls, failure, requeue
from slurm_tpu.planner.decision import CLOUD_DELAY, SLURM_DELAY, Context, Decision, Outcome
from slurm_tpu.planner.slice import Slice

IDLE = Reason(Code.IDLE, "Slurm powered it down")


def terminating(record: SliceRecord, reason: Reason = IDLE) -> SliceRecord:
    """The record from now on. An earlier reason to replace the slice takes the place of `reason`."""
    before, reason = record.lifecycle, record.replace_reason or reason
    if isinstance(before, Failed):
        return replace(record, lifecycle=Terminating(reason, failed=True, quiet_at=before.quiet_at))
    return replace(record, lifecycle=replace(record.terminating or Terminating(reason), reason=reason))


def terminate(s: Slice, context: Context) -> Decision:
    record, now = terminating(s.record), context.now
    first_seen = not (s.record.terminating or s.record.failure)
    if first_seen and _was_lost(s):
        record = replace(record, affected_jobs=requeue.affected_jobs(s, context, failure.loss(s), lost=True))
    # Without `sync`, a slice that idles out is the only sign that it ever booted.
    booted = first_seen and not s.record.running and s.phase is Phase.READY and not s.has_down_host
    assert record.terminating is not None
    s, quiet_at = replace(s, record=record), record.terminating.quiet_at

    if s.busy and (s.found or not any(host.powering_down and host.allocated for host in s.hosts)):
        decision = Decision(record, note="waiting for its job to finish completing", due=now + CLOUD_DELAY)
    elif s.found is None and now < quiet_at:
        decision = Decision(record, note="waiting for Slurm to stop calling its old workers", due=quiet_at)
    elif s.found is None or s.kept_stopped:
        decision = rest(s, context)
    else:
        decision = delete_or_stop(s, now)
    if not decision.at_rest:
        decision = decision.preceded_by(*drain_until_deleted(s))
    return replace(decision, outcome=Outcome.BOOTED if booted else None)


def _was_lost(s: Slice) -> bool:
    """Before we saw that, Slurm powered it down as idle, or the record of its failure was lost."""
    if s.has_down_host:
        return s.phase is Phase.LOST and s.record.lifecycle is None
    had_workers = s.record.running or (s.record.launch and s.record.launch.has_addresses)
    return s.phase is Phase.LOST or (bool(had_workers) and not s.alive)


def delete_or_stop(s: Slice, now: float) -> Decision:
    """Only a sound slice is worth keeping, and one that will not stop would go on billing."""
    lifecycle, call = s.record.terminating, s.record.last_call
    assert s.found and lifecycle
    since = lifecycle.deleting_since or now
    record = replace(s.record, lifecycle=replace(lifecycle, deleting_since=since))
    refuses = call is not None and call.verb is Verb.STOP and call.fault is not None and call.tries >= 3
    sound = s.phase in (Phase.READY, Phase.STOPPING) and not s.has_down_host
    if not (s.worth_stopping and sound) or refuses or now >= since + calls.DELETE_TIMEOUT:
        return calls.delete(s, record, lifecycle.reason, since, now)
    note = f"being stopped in {s.found.zone}"
    if s.phase is Phase.STOPPING:
        return Decision(record, note=note, watch=True)
    return calls.send(record, Stop(s.id, IDLE, s.found), note, now)


def rest(s: Slice, context: Context) -> Decision:
    """It is gone, or stopped for later. `powered_down` decides what becomes of its hosts."""
    call = s.record.last_call
    if s.found is None and call and call.may_yet_create(context.now):
        note = "waiting for an earlier create to end"
        return Decision(terminating(s.record), note=note, due=context.now + CLOUD_DELAY)
    return Decision(replace(s.record, lifecycle=None, last_call=None, creates_sent=None), at_rest=True)


def keep_as_it_is(s: Slice, context: Context) -> Decision:
    """The cloud cannot be read. Hosts that Slurm has released are drained, so that this is not forgotten."""
    assert s.unknown is not None
    problem = str(s.unknown) if s.active or s.released or s.record.location else ""
    if s.active or not s.released:
        return Decision(s.record, problem=problem, at_rest=not s.active and not s.record.location)
    due = None if s.unknown.cause in PERMANENT else context.now + CLOUD_DELAY
    return Decision(terminating(s.record), drain_until_deleted(s), "cannot be seen", problem=problem, due=due)


def wait_for_power_down(s: Slice, context: Context) -> Decision:
    return Decision(s.record, note="waiting for Slurm to power it down", due=context.now + 2 * SLURM_DELAY)


def drain_until_deleted(s: Slice) -> tuple[Drain, ...]:
    """Without a drain, Slurm would reuse the hosts at SuspendTimeout, deleted or not."""
    hosts = s.names(lambda host: not (host.active or host.drained_until_deleted or host.drained_by_admin))
    return (Drain(s.id, reasons.until_deleted(s.record.failure), hosts),) if hosts else ()
