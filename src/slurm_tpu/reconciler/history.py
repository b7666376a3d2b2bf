"""The lines of a slice's history, which are also those of the log."""

import logging
from collections.abc import Iterable, Iterator, Mapping

from slurm_tpu.core.actions import UNLOGGED, Action
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.records import NO_RECORD, Event, PoolRecord, SliceRecord
from slurm_tpu.core.text import span
from slurm_tpu.planner.snapshot import Snapshot

FAILED = "failed"
REFUSED = "refused"
BAD_NEWS = (FAILED, REFUSED)


def of_change(slice_id: SliceId, snapshot: Snapshot, new: SliceRecord, now: float) -> Iterator[Event]:
    """What a reconcile has found out, as the difference between a slice's old record and its new one."""
    old = snapshot.state.slices.get(slice_id, NO_RECORD)
    if slice_id in snapshot.answered and (call := old.last_call):
        took = f"{call.verb.value} operation ended after {span(now - call.sent_at)}"
        kind, text = (REFUSED, f"{took} with {call.fault}") if call.fault else ("done", took)
        yield Event(now, slice_id, kind, text)
    if new.failure and new.failure != old.failure:
        yield Event(now, slice_id, FAILED, f"failed: {new.failure}")
    if new.running and not (old.running or old.failure or new.running.repairing_since):
        yield Event(now, slice_id, "ready", "ready: every slurmd has registered")
    if old.location and not new.location and old.terminating:
        yield Event(now, slice_id, "gone", f"gone from {old.location.zone}")


def of_actions(actions: Iterable[Action], now: float) -> list[Event]:
    return [Event(now, it.slice, it.kind, str(it)) for it in actions if not isinstance(it, UNLOGGED)]


def of_answer(slice_id: SliceId, record: SliceRecord, now: float) -> Event:
    call = record.last_call
    assert call is not None
    if call.fault:
        return Event(now, slice_id, REFUSED, f"{call.verb.value} not accepted: {call.fault}")
    operations = ", ".join(call.operations) or "done"
    return Event(now, slice_id, "accepted", f"{call.verb.value} accepted: {operations}")


def of_pools(old: Mapping[str, PoolRecord], new: Mapping[str, PoolRecord]) -> Iterator[tuple[int, str]]:
    """Each line with its level."""
    for name, record in new.items():
        if record.closed != old.get(name, PoolRecord()).closed:
            yield (
                logging.WARNING if record.closed else logging.INFO,
                f"pool {name} is {record.closed or 'open again'}",
            )
