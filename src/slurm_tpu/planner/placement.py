"""Finding a zone with capacity for a slice: one at a time, in the config's order."""

from dataclasses import replace

from slurm_tpu.core.cloud import Location, Phase
from slurm_tpu.core.faults import PERMANENT, Cause, Fault
from slurm_tpu.core.fleet import RESUME_MARGIN, Pool
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import LANDING_TIME, Launching, Placement, Verb
from slurm_tpu.core.text import span
from slurm_tpu.planner.decision import Context
from slurm_tpu.planner.slice import Slice

OUTAGE = 120
"""A zone that was sent nothing and cannot be listed for this long is passed over."""
SHORTEST_RETRY = 5
SHORTEST_WAIT = 60
"""How long a request stays in the queue though it was sent late. Even free chips take moments to grant."""
NAME_TRIES = 7
"""A minute's worth. A name that is taken for so long by nothing that we can see is someone else's."""
ZONE_TRIES, LAST_ZONE_TRIES = 5, 10
"""After so many creates without a clear answer, a zone is passed over: about 15 seconds, and 4 minutes."""
DEFINITE = (
    Cause.STOCKOUT,
    Cause.QUOTA,
    Cause.PREEMPTED,
    Cause.INTERNAL,
    Cause.REFUSED,
    Cause.NOT_FOUND,
    *PERMANENT,
)
"""After one of these, the request surely made no usable slice. After a timeout it may have."""


def candidates(s: Slice, placement: Placement, context: Context) -> list[Location]:
    tried = {*context.barred, *(zone for zone, _ in placement.errors)}
    pinned = next((location for slice_id, location in context.pins.items() if slice_id != s.id), None)
    allowed = [it for it in (s.pool.locations if s.pool else ()) if pinned in (None, it)]
    untried = (location for location in allowed if location.zone not in tried)
    return sorted(untried, key=lambda location: location.zone in context.pool.avoided)


def options(s: Slice, context: Context) -> list[Location]:
    """Where its next create could go. There is none until a create that has failed is given up."""
    call, placement = s.record.last_call, s.record.launch.placement if s.record.launch else Placement()
    if call and call.verb is Verb.CREATE and call.fault and call.fault.cause in DEFINITE:
        return []
    bound = s.record.location or (placement.location if call else None)
    return [bound] if bound else candidates(s, placement, context)


def choose(s: Slice, launch: Launching, context: Context) -> Placement:
    """A slice that exists, or a request that may have reached its zone, binds the launch to that zone."""
    placement, now = launch.placement, context.now
    bound = s.record.location or (placement.location if s.record.last_call else None)
    untried = candidates(s, placement, context)
    location = bound or (s.room if s.room in untried else next(iter(untried), None))
    return placement if location == placement.location else replace(placement, location=location, since=now)


def with_grant(s: Slice, pool: Pool, launch: Launching, now: float) -> Placement:
    """A request can take hours to leave Google's queue. That counts as waiting, and not as booting."""
    leaving_queue = not s.addresses and now < launch.timed_from + pool.wait_for_capacity
    if s.alive and not leaving_queue:
        return replace(launch.placement, granted_at=launch.placement.granted_at or now)
    waiting = s.alive or s.phase is Phase.QUEUED or (s.phase is Phase.UNFINISHED and not _is_landing(s, now))
    return replace(launch.placement, granted_at=None) if waiting else launch.placement


def give_up_zone(
    s: Slice, pool: Pool, launch: Launching, context: Context
) -> tuple[Placement, Reason] | None:
    """If the create has failed or its zone has left the config: where that leaves the search, and why."""
    placement, call, now = launch.placement, s.record.last_call, context.now
    if placement.location is None:
        return None
    if fault := _create_error(s, pool, launch, context):
        reason, retry_at = Reason(Code.CREATE_FAILED, str(fault)), now + max(pool.cooldown, SHORTEST_RETRY)
        if s.found is None and fault.cause is Cause.STOCKOUT and retry_at < wait_ends_at(pool, launch):
            # There is time to wait, but no queue to wait in.
            return replace(placement, not_before=retry_at, granted_at=None), reason
        return Placement(errors=(*placement.errors, (placement.location.zone, fault))), reason
    may_exist = s.found or (call and call.may_yet_create(now))
    unused = s.phase in (Phase.QUEUED, Phase.UNFINISHED, Phase.STOPPED) or not may_exist
    if unused and placement.location not in pool.locations:
        return Placement(errors=placement.errors), Reason(Code.DRIFTED, "its zone has left the config")
    return None


def _create_error(s: Slice, pool: Pool, launch: Launching, context: Context) -> Fault | None:
    found, call, placement, now = s.found, s.record.last_call, launch.placement, context.now
    if found and found.phase is Phase.FAILED:
        return found.fault or Fault(Cause.INTERNAL, "the request failed")
    if found and found.phase is Phase.LOST and not found.cause_pending:
        return Fault(Cause.PREEMPTED, "it was taken away before it had booted")
    if found and found.phase is Phase.QUEUED:
        timed_out = now >= queue_deadline(s, pool, launch)
        if timed_out or (found.fault and is_permanent(found.fault, pool)):
            waited = span(now - (call.sent_at if call else placement.since))
            return found.fault or Fault(Cause.STOCKOUT, f"no capacity came in {waited}")

    if call and call.verb in (Verb.CREATE, Verb.START) and call.fault and call.fault.cause in DEFINITE:
        # A repeated request can be refused because the first, whose reply was lost, went through.
        went_through = s.phase is Phase.READY or (not call.accepted and (s.alive or s.phase is Phase.QUEUED))
        return None if went_through else call.fault
    if call and call.fault and call.fault.cause is Cause.EXISTS and s.phase in (None, Phase.UNFINISHED):
        return call.fault if call.tries >= NAME_TRIES else None
    if call and _keeps_failing(s, launch, context) and not call.may_yet_create(now):
        return call.fault
    made = placement.granted_at is not None or (call and call.verb is Verb.CREATE and call.fault is None)
    if found is None and made and not (call and call.operations):
        return Fault(Cause.PREEMPTED, "it vanished before it had booted")
    outage = context.unreadable.get(placement.location) if placement.location else None
    if outage and not s.record.location and (outage.cause in PERMANENT or now >= placement.since + OUTAGE):
        return outage
    return None


def _keeps_failing(s: Slice, launch: Launching, context: Context) -> bool:
    """Its zone answers each create with a 5xx, or not at all. The last one may still land."""
    call = s.record.last_call
    if not (call and call.verb is Verb.CREATE and call.fault and call.fault.cause is Cause.UNKNOWN):
        return False
    tries = ZONE_TRIES if len(candidates(s, launch.placement, context)) > 1 else LAST_ZONE_TRIES
    return call.tries >= tries and s.phase in (None, Phase.UNFINISHED)


def may_be_permanent(fault: Fault, pool: Pool) -> bool:
    return fault.cause is Cause.REFUSED or is_permanent(fault, pool)


def is_permanent(fault: Fault, pool: Pool) -> bool:
    if fault.cause is Cause.QUOTA:
        return fault.chip_limit is not None and fault.chip_limit < pool.shape.chips
    return fault.cause in (Cause.NOT_FOUND, *PERMANENT)


def awaited(s: Slice, context: Context) -> str:
    """What the cloud has to show before a create may be sent, if anything."""
    assert s.pool and s.record.launch
    location = s.record.launch.placement.location
    if s.unknown or location is None:
        # The slice may exist where we cannot look, so another must not be created.
        return "the cloud to answer" + (f" ({s.unknown.message})" if s.unknown else "")
    if s.found and s.found.cause_pending:
        return f"{location.zone} to say why it is taking the slice down"
    landing = s.phase is Phase.UNFINISHED and _is_landing(s, context.now)
    if landing or location not in s.pool.locations or _keeps_failing(s, s.record.launch, context):
        return "an earlier create to end"
    return f"{location.zone} to answer" if location in context.unreadable else ""


def _is_landing(s: Slice, now: float) -> bool:
    """The last part has just been made. If others are missing, the listing may only be lagging."""
    call = s.record.last_call
    if call is None or call.verb is not Verb.CREATE or call.short:
        return False
    return call.succeeded and now < call.sent_at + LANDING_TIME


def wait_ends_at(pool: Pool, launch: Launching) -> float:
    """The zones that are left share what is left of `wait_for_capacity`."""
    placement = launch.placement
    left = max(launch.timed_from + pool.wait_for_capacity - placement.since, 0)
    return placement.since + left / max(len(pool.locations) - len(placement.errors), 1)


def shortest_wait(pool: Pool) -> float:
    return min(SHORTEST_WAIT, pool.wait_for_capacity / len(pool.locations))


def queue_deadline(s: Slice, pool: Pool, launch: Launching) -> float:
    sent_at = s.record.last_call.sent_at if s.record.last_call else launch.placement.since
    return max(wait_ends_at(pool, launch), sent_at + shortest_wait(pool))


def deadline(s: Slice) -> float:
    """When a launch fails: at its boot timeout, and in any case before Slurm's own ResumeTimeout."""
    assert s.pool and s.record.launch
    overall = s.record.launch.timed_from + s.pool.launch_timeout - RESUME_MARGIN
    granted_at = None if s.unknown else s.record.launch.placement.granted_at
    return overall if granted_at is None else min(overall, granted_at + s.pool.boot_timeout)
