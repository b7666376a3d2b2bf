"""Finding chips for a slice: one zone at a time, in the config's order."""

from dataclasses import replace

from slurm_tpu.core.actions import Create
from slurm_tpu.core.cloud import CloudSlice, Phase, Place
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.core.fleet import Pool
from slurm_tpu.core.records import LANDING_TIME, Attempt, Refusal, Verb
from slurm_tpu.core.text import moment, span
from slurm_tpu.planner import calls
from slurm_tpu.planner.decision import LOOK_AGAIN, Lesson, Scene, Step
from slurm_tpu.planner.failure import fail
from slurm_tpu.planner.snapshot import ALIVE, Slice

OUTAGE = 120
"""A zone that was sent nothing and cannot be listed for this long is passed over."""
SHORTEST_RETRY = 5
FAIR_CHANCE = 60
"""How long a request stays in the queue though it was sent late. Even free chips take moments to grant."""
QUEUEING_TIME = 20
"""How long a hook follows a queued request's operation, which may last as long as the wait."""
NAME_TRIES = 7
"""A minute's worth. A name that is taken for so long by nothing that we can see is someone else's."""

DEFINITE = (Cause.STOCKOUT, Cause.QUOTA, Cause.PREEMPTED, Cause.INTERNAL, Cause.NOT_FOUND, *calls.INCURABLE)


def create(s: Slice, pool: Pool, attempt: Attempt, scene: Scene) -> Step:
    now = scene.now
    # A request that may have reached its zone binds the attempt to that zone.
    bound = s.record.place or (attempt.place if s.record.call else None)
    place = bound or next(iter(_candidates(s, pool, attempt, scene)), None)
    if place is None:
        return _give_up(s, pool, attempt, scene)
    if place != attempt.place:
        attempt = replace(attempt, place=place, placed_at=now)
    call = s.record.call
    if call and call.verb is Verb.CREATE and call.succeeded and not call.brief:
        # The last part was made, and yet some are missing: the listing lags, or they have been deleted.
        if now < call.sent_at + LANDING_TIME:
            return Step(s.record, note=f"being created in {place.zone}", due=now + LOOK_AGAIN)
        attempt = replace(attempt, granted_at=None, registered=False)
    if call and (call.succeeded or call.surely_failed) and now >= call.retry_at:
        # Its request id would only fetch that outcome again.
        attempt = replace(attempt, orders=attempt.orders + 1)
    record = replace(s.record, attempt=attempt)
    if place not in pool.places:
        return leave(replace(s, record=record), pool, attempt, scene)

    if fault := scene.unreadable.get(place):
        if not record.place and (fault.cause in calls.INCURABLE or now >= attempt.placed_at + OUTAGE):
            return refused(replace(s, record=record), pool, attempt, fault, scene)
        return Step(record, note=f"waiting for {place.zone} to answer", public=True, due=now + LOOK_AGAIN)
    if now < attempt.not_before:
        return Step(record, note=_waiting(pool, attempt, place), public=True)
    note = with_refusals(f"being created in {place.zone}", attempt)
    wait = max(_gives_up_at(pool, attempt) - now, _fair_chance(pool))
    order = f"{attempt.wanted_at!r}/{attempt.orders}"
    step = calls.send(record, Verb.CREATE, Create(s.id, _demand(s), place, order, wait, s.found), note, now)
    if step.actions and now < scene.creates_open_at:
        note = "waiting its turn under the project's limit on creates a minute"
        return Step(record, note=note, public=True, due=scene.creates_open_at)
    return replace(step, public=bool(attempt.refusals))


def _demand(s: Slice) -> str:
    jobs = ", ".join(s.job_ids)
    return f"job {jobs} needs it" if jobs else "it is static" if s.static else "it was powered up"


def leave(s: Slice, pool: Pool, attempt: Attempt, scene: Scene) -> Step:
    """The config has dropped the zone, so nothing may be sent or wait there. That is no refusal."""
    call = s.record.call
    if s.found is None and call and call.may_yet_create(scene.now):
        return Step(s.record, note="waiting for an earlier create to end", due=scene.now + LOOK_AGAIN)
    attempt = replace(attempt, place=None, orders=attempt.orders + 1, not_before=0, granted_at=None)
    record = replace(s.record, attempt=attempt, call=None)
    if s.found:
        reason = "its zone has left the config"
        return calls.delete(s, replace(record, spoiled=reason), reason, scene.now)
    return create(replace(s, record=replace(record, place=None)), pool, attempt, scene)


def _candidates(s: Slice, pool: Pool, attempt: Attempt, scene: Scene) -> list[Place]:
    tried = {refusal.zone for refusal in attempt.refusals}
    pinned = next((place for slice_id, place in (scene.pins or {}).items() if slice_id != s.id), None)
    places = [place for place in pool.places if place.zone not in tried and pinned in (None, place)]
    return sorted(places, key=lambda place: place.zone in scene.pool.avoided)


def _gives_up_at(pool: Pool, attempt: Attempt) -> float:
    """The zones that are left share what is left of the wait."""
    left = max(attempt.wanted_at + pool.wait_for_capacity - attempt.placed_at, 0)
    return attempt.placed_at + left / max(len(pool.places) - len(attempt.refusals), 1)


def _fair_chance(pool: Pool) -> float:
    return min(FAIR_CHANCE, pool.wait_for_capacity / len(pool.places))


def queued(s: Slice, found: CloudSlice, pool: Pool, attempt: Attempt, now: float) -> Step:
    record, call = replace(s.record, attempt=replace(attempt, granted_at=None)), s.record.call
    queueing = call is not None and call.under_way(now) and now < call.sent_at + QUEUEING_TIME
    note = _waiting(pool, attempt, found.ref.place)
    if found.fault and found.fault.cause is not Cause.STOCKOUT:
        note += f" ({found.fault})"
    return Step(record, note=note, public=True, watch=queueing)


def _waiting(pool: Pool, attempt: Attempt, place: Place) -> str:
    until = moment(_gives_up_at(pool, attempt))
    return with_refusals(f"waiting for capacity in {place.zone} until {until}", attempt)


def refusal(s: Slice, pool: Pool, attempt: Attempt, now: float) -> Fault | None:
    """The zone's definite no, if it has given one. A timeout is not one."""
    found, call = s.found, s.record.call
    if found and found.phase is Phase.FAILED:
        return found.fault or Fault(Cause.INTERNAL, "the request failed")
    if found and found.phase is Phase.LOST:
        return Fault(Cause.PREEMPTED, "it was taken away before it had booted")
    if found and found.phase is Phase.QUEUED:
        sent_at = call.sent_at if call else attempt.placed_at
        over = now >= max(_gives_up_at(pool, attempt), sent_at + _fair_chance(pool))
        if over or (found.fault and _incurable(found.fault, pool)):
            return found.fault or Fault(Cause.STOCKOUT, f"no capacity came in {span(now - sent_at)}")

    if call and call.verb in (Verb.CREATE, Verb.START) and call.fault and call.fault.cause in DEFINITE:
        # A repeated request can be refused because the first, whose reply was lost, went through.
        went_through = s.phase is Phase.READY or (not call.accepted and s.phase in (*ALIVE, Phase.QUEUED))
        return None if went_through else call.fault
    if call and call.fault and call.fault.cause is Cause.EXISTS and s.phase in (None, Phase.UNFINISHED):
        return call.fault if call.tries >= NAME_TRIES else None
    made = attempt.granted_at is not None or (call and call.verb is Verb.CREATE and call.fault is None)
    if found is None and made and not (call and call.operations):
        return Fault(Cause.PREEMPTED, "it vanished before it had booted")
    return None


def refused(s: Slice, pool: Pool, attempt: Attempt, fault: Fault, scene: Scene) -> Step:
    """Move on to the next zone, once what the refusal left behind is gone."""
    assert attempt.place is not None
    again_at = scene.now + max(pool.cooldown, SHORTEST_RETRY)
    attempt = replace(attempt, orders=attempt.orders + 1, granted_at=None, registered=False)
    if s.found is None and fault.cause is Cause.STOCKOUT and again_at < _gives_up_at(pool, attempt):
        # There is time to wait, but no queue to wait in.
        attempt = replace(attempt, not_before=again_at)
    else:
        assert attempt.place is not None
        refusals = (*attempt.refusals, Refusal(attempt.place.zone, fault))
        attempt = replace(attempt, refusals=refusals, place=None, not_before=0)

    spoiled = str(fault) if s.found else ""
    place = s.record.place if s.found else None
    s = replace(s, record=replace(s.record, attempt=attempt, call=None, place=place, spoiled=spoiled))
    if s.found is None:
        return create(s, pool, attempt, scene)
    if not _candidates(s, pool, attempt, scene):
        return _give_up(s, pool, attempt, scene)
    return calls.delete(s, s.record, spoiled, scene.now)


def _give_up(s: Slice, pool: Pool, attempt: Attempt, scene: Scene) -> Step:
    faults = [refusal.fault for refusal in attempt.refusals]
    if not faults:
        reason = (
            f"{s.id} cannot be created while other slices of its pool are in a zone that has left the config"
        )
        return fail(s, scene, reason, Lesson.NO_CAPACITY)
    reason = f"{s.id} could not be created: {_refusals(attempt)}"
    if len(faults) >= len(pool.places) and all(_incurable(fault, pool) for fault in faults):
        too_big = any(fault.cause is Cause.QUOTA for fault in faults)
        never = f"; a {pool.shape.type} will never fit that quota" if too_big else ""
        return fail(s, scene, reason + never, Lesson.INCURABLE)
    preempted = all(fault.cause is Cause.PREEMPTED for fault in faults)
    return fail(s, scene, reason, None if preempted else Lesson.NO_CAPACITY)


def _incurable(fault: Fault, pool: Pool) -> bool:
    if fault.cause is Cause.QUOTA:
        return fault.chip_limit is not None and fault.chip_limit < pool.shape.chips
    return fault.cause in (Cause.NOT_FOUND, *calls.INCURABLE)


def _refusals(attempt: Attempt) -> str:
    return "; ".join(f"{r.fault.cause.value} in {r.zone} ({r.fault.message})" for r in attempt.refusals)


def with_refusals(note: str, attempt: Attempt) -> str:
    earlier = ", ".join(f"{refusal.fault.cause.value} in {refusal.zone}" for refusal in attempt.refusals)
    return f"{note}, after {earlier}" if earlier else note
