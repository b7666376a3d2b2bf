"""Asking the cloud for something, once at a time, until it has happened."""

from dataclasses import replace

from slurm_tpu.core.actions import Action, Delete
from slurm_tpu.core.cloud import Phase
from slurm_tpu.core.faults import Cause
from slurm_tpu.core.records import Record, Verb
from slurm_tpu.core.text import moment
from slurm_tpu.planner.decision import Step
from slurm_tpu.planner.snapshot import Slice

INCURABLE = (Cause.DENIED, Cause.INVALID)
LISTING_LAG = 0.25
"""A request that is done is repeated no sooner than this, lest a listing that lags cause a flood."""
LONGEST_ENDING = 1800
"""A delete or a stop takes minutes. After this it is stuck, whatever its operation and the listing say."""


def send(record: Record, verb: Verb, action: Action, note: str, now: float) -> Step:
    """Take the action, unless the last one like it is still under way or is backing off."""
    call = record.call
    if call is None or call.verb is not verb:
        return Step(record, (action,), note, watch=True)
    if call.under_way(now):
        return Step(record, note=note, watch=True)

    not_before = call.retry_at if call.fault else call.sent_at + LISTING_LAG
    ready = Step(record, (action,), note, watch=True)
    step = ready if now >= not_before else Step(record, note=note, due=not_before)
    if call.fault is None:
        return step
    trouble = f"cannot {verb.value} it: {call.fault}"
    if call.fault.cause in INCURABLE:
        # No hook need wait for this. It stays on the books, and `sync` keeps trying.
        return replace(step, problem=trouble, due=None)
    # One mishap is ordinary; a delete that keeps failing is a bill that keeps running.
    problem = trouble if verb is not Verb.CREATE and call.tries > 2 else ""
    return replace(step, note=f"{note}; trying again after {call.fault}", problem=problem)


def delete(s: Slice, record: Record, reason: str, now: float) -> Step:
    assert s.found is not None
    note, since = f"being deleted in {s.found.zone}", record.ending_at or now
    record = replace(record, ending_at=since)
    if s.phase is Phase.DELETING and not overdue(record, now):
        return Step(record, note=note, watch=True)
    step = send(record, Verb.DELETE, Delete(s.id, reason, s.found), note, now)
    if overdue(record, now) and not step.problem:
        return replace(step, problem=f"it has been on its way out of {s.found.zone} since {moment(since)}")
    return step


def overdue(record: Record, now: float) -> bool:
    return record.ending_at is not None and now >= record.ending_at + LONGEST_ENDING
