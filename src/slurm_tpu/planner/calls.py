"""Asking the cloud for something, one request at a time, until it has happened."""

from dataclasses import replace

from slurm_tpu.core.actions import Action, Delete
from slurm_tpu.core.cloud import Location, Phase, Progress
from slurm_tpu.core.faults import PERMANENT
from slurm_tpu.core.reasons import Reason
from slurm_tpu.core.records import Call, SliceRecord, Verb
from slurm_tpu.core.text import moment
from slurm_tpu.planner.decision import Decision
from slurm_tpu.planner.slice import Slice

LISTING_LAG = 0.25
"""A listing may lag behind a request that is done. Repeating it no sooner than this prevents a flood."""
DELETE_TIMEOUT = 1800
"""A delete or a stop takes minutes. After this it is stuck, whatever its operation and the listing say."""
TRIES_TO_REPORT = 3


def may_send(record: SliceRecord, verb: Verb, now: float) -> bool:
    """Not while the last request of that kind is still under way, or is backing off."""
    call = record.last_call
    return call is None or call.verb is not verb or not (call.under_way(now) or now < _not_before(call))


def _not_before(call: Call) -> float:
    return call.retry_at if call.fault else call.sent_at + LISTING_LAG


def send(record: SliceRecord, action: Action, note: str, now: float) -> Decision:
    call, verb = record.last_call, Verb(action.kind)
    ready = Decision(record, (action,), note, watch=True)
    if call is None or call.verb is not verb:
        return ready
    if call.under_way(now):
        return Decision(record, note=note, watch=True)
    decision = ready if may_send(record, verb, now) else Decision(record, note=note, due=_not_before(call))
    if call.fault is None:
        return decision
    trouble = f"cannot {verb.value} it: {call.fault}"
    if call.fault.cause in PERMANENT:
        # No hook need wait for this. The record stays, and `sync` keeps trying.
        return replace(decision, problem=trouble, due=None, timer=decision.due)
    # One error is ordinary, but a slice whose delete keeps failing keeps costing money.
    problem = trouble if verb is not Verb.CREATE and call.tries >= TRIES_TO_REPORT else ""
    return replace(decision, note=f"{note}; trying again after {call.fault}", problem=problem)


def delete(s: Slice, record: SliceRecord, reason: Reason, since: float, now: float) -> Decision:
    assert s.found is not None
    note, overdue = f"being deleted in {s.found.zone}", now >= since + DELETE_TIMEOUT
    if s.phase is Phase.DELETING and not overdue:
        return Decision(record, note=note, watch=True)
    decision = send(record, Delete(s.id, reason, s.found), note, now)
    if overdue and not decision.problem:
        return replace(decision, problem=f"its delete in {s.found.zone} has not ended since {moment(since)}")
    return decision


def why_not_deleted(record: SliceRecord, now: float) -> str:
    """For a slice whose delete keeps failing, or never ends."""
    call = record.last_call
    if not (call and call.verb is Verb.DELETE and record.location):
        return ""
    if call.fault and call.tries >= TRIES_TO_REPORT:
        return f"{call.tries} deletes in {record.location.zone} have failed, the last with {call.fault}"
    since = (record.terminating and record.terminating.deleting_since) or call.sent_at
    overdue = now >= since + DELETE_TIMEOUT
    return f"its delete in {record.location.zone} has not ended since {moment(since)}" if overdue else ""


def sending(record: SliceRecord, verb: Verb, location: Location, now: float) -> SliceRecord:
    """The record to store before a request leaves, so that a crash leaves a trace of where to look."""
    last = record.last_call
    tries = last.tries + 1 if last and last.verb is verb and last.fault and not last.rate_limited else 1
    if verb is Verb.CREATE:
        first = record.creates_sent[0] if record.creates_sent and record.location == location else now
        record = replace(record, creates_sent=(first, now))
    return replace(record, location=location, last_call=Call(verb, now, tries))


def answered(record: SliceRecord, progress: Progress, sent_at: float | None = None) -> SliceRecord:
    """The record once the cloud has replied to the request, or its operations have ended."""
    call = record.last_call
    assert call is not None
    accepted, short = call.accepted or progress.fault is None, call.short or progress.short
    sent_at = sent_at or call.sent_at
    call = Call(call.verb, sent_at, call.tries, progress.operations, progress.fault, accepted, short)
    return replace(record, last_call=call)
