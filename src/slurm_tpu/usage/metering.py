"""What a reconcile adds to the record of usage: when slices were billed, and when jobs ran on them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from slurm_tpu.core.cloud import ALIVE, CloudSlice, Location, Phase
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.records import Verb
from slurm_tpu.planner.slice import Slice
from slurm_tpu.planner.snapshot import Snapshot
from slurm_tpu.usage import preemptions
from slurm_tpu.usage.prices import Prices, configured, revised

NOT_YET = math.inf

_WINDING_DOWN = (Phase.STOPPING, Phase.DELETING)
_SURELY_RAN = ("RUNNING", "SUSPENDED", "COMPLETED", "TIMEOUT")


@dataclass(frozen=True)
class Life:
    """A period in which one slice existed, and was billed throughout or not at all."""

    slice: SliceId
    location: Location
    began: float
    billed: bool
    created: float
    """The cloud's creation time. It distinguishes a slice from a later one with the same name."""
    chips: int
    powered: float = NOT_YET
    """When the cloud first showed it ready."""
    booted: float = NOT_YET
    ended: float = NOT_YET
    prices: Prices = ()
    static: bool | None = None
    """Whether it ever was. Format 1 recorded neither of these two, so the config stands in."""


@dataclass(frozen=True)
class Use:
    """One run of a job on one slice."""

    slice: SliceId
    job: int
    began: float
    user: str
    account: str
    ran: bool = True
    """Slurm also gives a start and an end to a job that was cancelled while its slice booted."""
    ended: float = NOT_YET
    preempted: bool = False

    @property
    def key(self) -> tuple[SliceId, int, float]:
        return self.slice, self.job, self.began


def horizon(slices: Sequence[Slice], now: float) -> float:
    """A reconcile need not read the rows that ended before this time."""
    ends = (job.ended_at or now for s in slices for job in s.jobs)
    return min([now, *ends, *(start for s in slices for start in preemptions.followed_starts(s))])


def changed_lives(
    known: Iterable[Life], slices: Sequence[Slice], snapshot: Snapshot, fleet: Fleet, now: float
) -> Iterator[Life]:
    """Each replaces the stored one with the same slice, location, beginning and `billed`."""
    unseen = {(life.slice, life.location): life for life in known if life.ended == NOT_YET}
    for s in slices:
        for found in filter(None, (s.found, *s.duplicates)):
            if fleet.owned(found):
                old = unseen.pop((s.id, found.ref.location), None)
                lives = (_priced(life, s, fleet, now) for life in _lives(old, s, found, now))
                yield from (life for life in lives if life != old)
    by_id = {s.id: s for s in slices}
    listed = snapshot.locations - snapshot.listing.unreadable.keys()
    for life in unseen.values():
        former = by_id.get(life.slice)
        if life.location in listed and not (former and former.unknown):
            yield _ended(life, former, now)


def _priced(life: Life, s: Slice, fleet: Fleet, now: float) -> Life:
    """A slice that was made from other settings, such as another capacity type, keeps its price."""
    today = () if s.drifted and life.prices else configured(fleet, s.id.pool, life.location.zone)
    return replace(life, prices=revised(life.prices, today, now), static=life.static or s.static)


def _ended(life: Life, s: Slice | None, time: float) -> Life:
    """A create that fails in the end shows as CREATING until then, but never had a chip."""
    call = s.record.last_call if s else None
    refused = (call and call.verb is Verb.CREATE and call.accepted and call.fault) or (
        s and s.phase in (Phase.QUEUED, Phase.FAILED)
    )
    return replace(life, ended=life.began if refused and life.powered == NOT_YET else max(time, life.began))


def _lives(old: Life | None, s: Slice, found: CloudSlice, now: float) -> Iterator[Life]:
    created = found.created or (old.created if old else now)
    successor = old is None or created > old.created
    billed = found.phase in ALIVE or (found.phase in _WINDING_DOWN and old is not None and old.billed)
    if old and not successor and billed == old.billed:
        yield _booting(old, s, found, now)
        return

    if successor:
        began = min(created, now)
    else:
        # The cloud does not say when a wait ended, but it was before any job ran.
        starts = (job.started_at for job in s.jobs if billed and job.state in _SURELY_RAN)
        began = min((at for at in starts if at and old and at > old.began), default=now)
    if old:
        began = max(began, old.began)
        yield _ended(old, s, began)
    new = Life(s.id, found.ref.location, began, billed, created, chips(s, found))
    # Nobody saw the boot of a slice that is first seen ready, and that Slurm is not waiting for.
    unseen_boot = found.phase is Phase.READY and not s.starting
    yield replace(new, powered=began, booted=began) if unseen_boot else _booting(new, s, found, now)


def _booting(life: Life, s: Slice, found: CloudSlice, now: float) -> Life:
    if not life.billed or life.booted != NOT_YET:
        return life
    if found.phase is Phase.READY:
        life = replace(life, powered=min(life.powered, now))
    if s.starting or s.record.failure or s.has_down_host or not s.hosts:
        return life
    # Without sync, the next that we see of a slice may be its power-down.
    return replace(life, booted=now if s.up else life.powered)


def chips(s: Slice, found: CloudSlice) -> int:
    shape = s.shape_of(found)
    return shape[1] if shape else 0


def changed_uses(known: Sequence[Use], slices: Sequence[Slice], now: float) -> Iterator[Use]:
    """Each replaces the stored one with the same slice, job and beginning. Slurm must have been read."""
    stored, by_id = {use.key: use for use in known}, {s.id: s for s in slices}
    for key, seen in (stored | {it.key: it for it in _begun_or_ended(known, slices, now)}).items():
        old, use = stored.get(key), seen
        if s := by_id.get(use.slice):
            running, before = (old or use).ended == NOT_YET, (old or use).preempted
            hit = preemptions.ended_run(s, use.job, use.began, now, was_running=running, thought_so=before)
            use = replace(use, preempted=hit)
        if use != old:
            yield use


def _begun_or_ended(known: Iterable[Use], slices: Sequence[Slice], now: float) -> Iterator[Use]:
    unseen = {use.key: use for use in known}
    for s in slices:
        for job in s.jobs:
            if job.started_at is None or job.pending or job.state == "CONFIGURING":
                continue
            old = unseen.pop((s.id, job.number, job.started_at), None)
            over = job.state == "COMPLETING" or not job.holds_hosts
            if old and over == (old.ended != NOT_YET):
                continue
            ended = max(min(job.ended_at or now, now), job.started_at) if over else NOT_YET
            ran = old is not None or not over or _ran(job, s)
            yield Use(s.id, job.number, job.started_at, job.user, job.account, ran, ended)
    # Slurm forgets when a requeued run ended, and forgets any job after MinJobAge.
    yield from (replace(use, ended=max(now, use.began)) for use in unseen.values() if use.ended == NOT_YET)


def _ran(job: Job, s: Slice) -> bool:
    """Whether a job that began and ended between reconciles ran. Slurm starts its clock after the boot."""
    created = s.found.created if s.found else None
    return job.state in _SURELY_RAN or not (s.starting or (job.started_at or 0) < (created or 0))
