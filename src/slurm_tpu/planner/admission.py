"""May this slice be created now?

The answer keeps jobs off the hosts of a slice that is powered down. For one that Slurm is already waiting
for, it delays the create or fails the slice.
"""

from typing import NamedTuple

from slurm_tpu.core.cloud import Location, Phase
from slurm_tpu.core.faults import PERMANENT
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import Verb
from slurm_tpu.core.schedule import short_pause
from slurm_tpu.core.text import count
from slurm_tpu.planner import calls
from slurm_tpu.planner.chips import holds_chips
from slurm_tpu.planner.decision import Context
from slurm_tpu.planner.slice import Slice


class Denial(NamedTuple):
    reason: Reason
    retry_at: float | None = None
    """When to ask again. Without it, waiting would not help the job."""


def check(s: Slice, context: Context) -> Denial | None:
    """None if nothing is in the way."""
    # One slice of a paused pool stays open, to find out whether the pool works again.
    probing = s.id.number == context.pool.probe and not context.pool.over_limit
    closed = None if probing else context.pool.closed
    if obstacle := obstacle_to(s):
        return Denial(Reason(Code.BLOCKED, obstacle))
    if not s.starting:
        return Denial(closed) if closed else None
    return _refusal(s, context, closed) or _delay(s, context)


def _refusal(s: Slice, context: Context, closed: Reason | None) -> Denial | None:
    """Why a slice that Slurm waits for must fail."""
    if job := s.scattered_job:
        parts = f"job {job.id} was given parts of slices ({fold(job.hosts)}), whose chips cannot be joined"
        return Denial(Reason(Code.BLOCKED, f"{parts}; it waits for whole ones"))
    if over_limit := _over_a_limit(s, context):
        return Denial(Reason(Code.BLOCKED, over_limit))
    # A slice that was asked for before a cooldown may still find room in its own zone.
    if closed and closed.code is Code.PAUSED and not s.record.location:
        return Denial(closed)
    if s.unknown and s.unknown.cause in PERMANENT and not s.record.location:
        return Denial(Reason(Code.CANNOT_LIST, str(s.unknown)))
    return None


def _delay(s: Slice, context: Context) -> Denial | None:
    """Why it must wait: for room in a quota, or for the rate limit."""
    now = context.now
    if _lacks_room(s, context):
        waited = now - s.record.launch.requested_at if s.record.launch and s.waits_for_room else 0
        waiting = Reason(Code.THROTTLED, s.waits_for_room or "waiting for room")
        return Denial(waiting, now + short_pause(waited))
    about_to_create = s.phase is not Phase.STOPPED and calls.may_send(s.record, Verb.CREATE, now)
    if about_to_create and now < context.creates_open_at:
        waiting = Reason(Code.THROTTLED, "waiting its turn under the project's limit on creates a minute")
        return Denial(waiting, context.creates_open_at)
    return None


def _over_a_limit(s: Slice, context: Context) -> str:
    """Why no wait would bring it room, if so."""
    assert s.pool is not None
    location = _chosen_location(s)
    if barred := context.pool.over_limit or (location and context.barred.get(location.zone)):
        return str(barred)
    hosts = max((len(job.hosts) for job in s.jobs if job.configuring), default=0)
    chips = hosts * s.pool.shape.chips_per_host
    open_zones = [zone for zone in s.pool.zones if zone not in context.barred]
    most = max(context.ceilings.get(zone, chips) for zone in open_zones)
    return f"its job needs {chips} chips in one zone, and the quota is {most}" if chips > most else ""


def _lacks_room(s: Slice, context: Context) -> bool:
    """Under a quota, a slice is made only where it holds chips already or `quotas` has given it room."""
    location = _chosen_location(s)
    if location is None or location.zone not in context.ceilings:
        return bool(s.waits_for_room)
    return location != (s.record.location if holds_chips(s) else s.room)


def _chosen_location(s: Slice) -> Location | None:
    return s.record.launch.placement.location if s.record.launch else None


def obstacle_to(s: Slice) -> str:
    """Why this one slice cannot be made, if so. Trying would only requeue its job again and again."""
    if s.pool is None:
        return "it is not in the config"
    if s.hosts and tuple(host.name for host in s.hosts) != s.id.host_names(s.pool.shape.hosts):
        hosts = count(s.pool.shape.hosts, "host")
        return f"it has {hosts}, but Slurm shows {len(s.hosts)}; an admin must run `slurm-tpu apply`"
    if (other := s.name_conflict) and not s.found:
        return f"the name {other.name} is taken in {other.zone} by a TPU that is not this cluster's"
    return ""
