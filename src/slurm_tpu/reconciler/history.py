"""The lines of a slice's history, which are also those of the log."""

from collections.abc import Iterable, Iterator, Mapping

from slurm_tpu.core.actions import Action, Annotate
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.records import Call, Event, PoolRecord, Record
from slurm_tpu.core.text import span
from slurm_tpu.planner.pool_health import closure
from slurm_tpu.planner.snapshot import Snapshot

FAILED = "failed"
REFUSED = "refused"
BAD_NEWS = (FAILED, REFUSED)
NOTHING = Record()


def between(slice_id: SliceId, snapshot: Snapshot, new: Record, now: float) -> Iterator[Event]:
    """What a pass has found out, as the difference between a slice's old record and its new one."""
    old = snapshot.memory.slices.get(slice_id, NOTHING)
    if slice_id in snapshot.answered and old.call:
        took = f"{old.call.verb.value} operation ended after {span(now - old.call.sent_at)}"
        if old.call.fault:
            yield Event(now, slice_id, REFUSED, f"{took} with {old.call.fault}")
        else:
            yield Event(now, slice_id, "done", took)
    if new.failed and new.failed != old.failed:
        yield Event(now, slice_id, FAILED, f"failed: {new.failed}")
    if new.attempt and new.attempt.up and not (old.attempt and old.attempt.up):
        yield Event(now, slice_id, "ready", "ready: every slurmd has registered")
    if old.place and not new.place and old.released:
        yield Event(now, slice_id, "gone", f"gone from {old.place.zone}")


def of_actions(actions: Iterable[Action], now: float) -> list[Event]:
    return [Event(now, it.slice, it.verb, str(it)) for it in actions if not isinstance(it, Annotate)]


def of_answer(slice_id: SliceId, call: Call, now: float) -> Event:
    if call.fault:
        return Event(now, slice_id, REFUSED, f"{call.verb.value} not accepted: {call.fault}")
    operations = ", ".join(call.operations) or "done"
    return Event(now, slice_id, "accepted", f"{call.verb.value} accepted: {operations}")


def of_pools(old: Mapping[str, PoolRecord], new: Mapping[str, PoolRecord]) -> Iterator[str]:
    for name, record in new.items():
        if closure(record) != closure(old.get(name, PoolRecord())):
            yield f"pool {name} is {closure(record) or 'open again'}"
