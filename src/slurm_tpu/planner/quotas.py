"""Sharing out the chip quotas among the slices that Slurm waits for: first come, first served.

A request is the slices that one job still needs, or one slice that no job waits for. Each request in turn
takes the best way to its chips that any of its zones offers: chips that are unused now, then those of idle
slices, and last those of busy slices, once their jobs end. A request that must wait is promised its chips,
so a later one cannot take them as they come free.

Nothing here is stored or deleted. Slices are only marked, and `admission` and the handlers act on the marks.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf

from slurm_tpu.core.cloud import Location
from slurm_tpu.core.fleet import Fleet, Pool
from slurm_tpu.core.names import SliceId
from slurm_tpu.planner import placement
from slurm_tpu.planner.chips import Holding, ZoneQuota, chips_of, holdings, holds_chips
from slurm_tpu.planner.decision import Context
from slurm_tpu.planner.eviction import cheapest, evicted, is_going, is_taken
from slurm_tpu.planner.slice import Slice


@dataclass(frozen=True)
class _Request:
    pool: Pool
    slices: Sequence[Slice]
    partly_met: bool
    """Its job has other slices already."""

    @property
    def chips(self) -> int:
        return len(self.slices) * self.pool.shape.chips

    @property
    def job_ids(self) -> set[str]:
        return {job for s in self.slices for job in s.job_ids}


@dataclass(frozen=True)
class _Way:
    """How a request could come by its chips in one zone."""

    location: Location
    waits: bool = False
    waits_for_jobs: bool = False
    freed: Sequence[Slice] = ()
    """The slices that must be gone first, apart from those that earlier requests wait for."""


def share_out(
    slices: Sequence[Slice], fleet: Fleet, contexts: Mapping[str, Context], now: float
) -> list[Slice]:
    """The slices, each marked with the `room` that it is given, `waits_for_room` or `must_go`."""
    balances = _Balances(holdings(slices, fleet), fleet, now)
    marked = evicted(balances.excess(), "its quota has no room for it")
    for request in _requests(slices):
        first = request.slices[0]
        locations = placement.options(first, contexts[request.pool.name])
        ways = filter(None, (balances.way(request, location) for location in locations))
        # Of equal ways, `min` keeps the first, which is in the zone that placement prefers.
        way = min(ways, key=partial(_drawbacks, pool=request.pool, fleet=fleet), default=None)
        if way and not way.waits:
            marked |= {s.id: replace(s, room=way.location) for s in request.slices}
        elif locations:
            shut_out = "" if way else balances.describe_shut_out(request, contexts[request.pool.name].barred)
            note = shut_out or balances.describe_wait(
                request.pool, way.location if way else locations[0], way
            )
            in_line = _may_wait_long(request) and any(balances.could_fit(request, it) for it in locations)
            marked |= {s.id: replace(s, waits_for_room=note, in_line=in_line) for s in request.slices}
        if way:
            balances.take(request, way)
            marked |= evicted(way.freed, f"{first.id} needs its chips")
    return [marked.get(s.id, s) for s in slices]


def _requests(slices: Sequence[Slice]) -> Iterator[_Request]:
    """In the order in which they are served: static slices, jobs from the oldest, and then any others.

    A job that has some of its slices goes before all. It keeps those until it has the rest, so a request
    ahead of it that needed their chips would wait forever.
    """
    with_chips = {_waiting_job(s) for s in slices if holds_chips(s) and s.active} - {None}
    queue: dict[tuple[bool, float, str], list[Slice]] = defaultdict(list)
    for s in slices:
        if s.pool and s.launching and not (holds_chips(s) or s.scattered_job):
            job = _waiting_job(s)
            turn, name = (job, s.id.pool) if job else (-inf if s.static else inf, str(s.id))
            queue[job not in with_chips, turn, name].append(s)
    for (has_none, *_), members in sorted(queue.items()):
        assert members[0].pool is not None
        yield _Request(members[0].pool, members, partly_met=not has_none)


def _waiting_job(s: Slice) -> int | None:
    return min((job.number for job in s.jobs if job.configuring), default=None)


def _may_wait_long(request: _Request) -> bool:
    """Not if its other slices stand idle meanwhile, nor if a zone that failed it could be tried again."""
    launch = request.slices[0].record.launch
    return not (request.partly_met or (launch and launch.placement.errors))


def _drawbacks(way: _Way, pool: Pool, fleet: Fleet) -> tuple[bool, bool, int, bool]:
    """The worst first. An idle slice on free chips is deleted sooner than chips are bought elsewhere."""
    billed, evictions = not fleet.is_free(pool, way.location.zone), sum(not is_going(s) for s in way.freed)
    return way.waits_for_jobs, billed, evictions, way.waits


class _Balances:
    """Who holds the chips of each quota in each zone, and what the requests so far were promised."""

    def __init__(self, held: dict[ZoneQuota, list[Holding]], fleet: Fleet, now: float) -> None:
        self._held, self._fleet, self._now = held, fleet, now
        self._promised: Counter[ZoneQuota] = Counter()
        self._counted_on: set[SliceId] = set()
        """The slices whose chips are to keep those promises."""

    def excess(self) -> list[Slice]:
        """The slices that must go because a quota has been lowered below what exists."""
        chosen: dict[SliceId, Slice] = {}
        for (quota, _), held in self._held.items():
            kept = (it for it in held if not (is_going(it.slice) or it.slice.drifted))
            staying = [it for it in kept if it.slice.id not in chosen]
            too_many = chips_of(staying) - quota.allows(self._now)
            movable = [it for it in staying if not it.slice.static]
            chosen |= {it.slice.id: it.slice for it in cheapest(movable, too_many)}
        return list(chosen.values())

    def way(self, request: _Request, location: Location) -> _Way | None:
        """None if even the end of every other job would not make room."""
        limits = self._limits(request.pool, location)
        short = [it for it in limits if self._unused(it) - self._promised[it] < request.chips]
        if not short:
            return _Way(location)
        behind_a_job = any(is_taken(it.slice) for limit in short for it in self._coming(limit))
        for busy_too in (False, True):
            freed = self._fewest_to_free(request, short, busy_too=busy_too)
            if freed is not None:
                return _Way(location, waits=True, waits_for_jobs=busy_too or behind_a_job, freed=freed)
        return None

    def could_fit(self, request: _Request, location: Location) -> bool:
        """Whether the static slices leave it enough."""
        return self._too_small(request, location) is None

    def describe_shut_out(self, request: _Request, barred: Container[str]) -> str:
        """Empty unless static slices leave it too few chips in every zone, so that no wait can help."""
        limits = [self._too_small(request, it) for it in request.pool.locations if it.zone not in barred]
        held = [
            f"{chips} of the {quota.chips} chips of quota {quota.name} in {zone}"
            for quota, zone in filter(None, limits)
            if (chips := self._static_chips((quota, zone)))
        ]
        if not (held and all(limits)):
            return ""
        numbers = f"hold {' and '.join(held)}, and its job needs {self._needed(request)}"
        fix = "it cannot be made until an admin raises the quota or lowers static_slices"
        return f"shut out by static slices, which {numbers}; {fix}"

    def take(self, request: _Request, way: _Way) -> None:
        for limit in self._limits(request.pool, way.location):
            if way.waits:
                self._promised[limit] += request.chips
            else:
                self._held[limit] += (Holding(s, request.pool.shape.chips) for s in request.slices)
        self._counted_on |= {s.id for s in way.freed}

    def describe_wait(self, pool: Pool, location: Location, way: _Way | None) -> str:
        limit = min(self._limits(pool, location), key=self._unused)
        (quota, zone), used = limit, chips_of(self._held[limit])
        in_use = f"{used} of the {quota.chips} chips of quota {quota.name} in {zone} are in use"
        if way is None:
            return f"waiting for room: {in_use}, and static slices or earlier jobs leave too few"
        awaited = "other jobs to end" if way.waits_for_jobs else "slices to be deleted"
        return f"waiting for {awaited}: {in_use}"

    def _too_small(self, request: _Request, location: Location) -> ZoneQuota | None:
        """A quota there that the static slices leave too little of."""
        left = {it: self._allowed(it) - self._static_chips(it) for it in self._limits(request.pool, location)}
        return next((limit for limit, chips in left.items() if chips < self._needed(request)), None)

    def _needed(self, request: _Request) -> int:
        """Besides static slices. Those that its job has already must stay while it gets the rest."""
        if not request.partly_met:
            return request.chips
        jobs, asked = request.job_ids, {s.id for s in request.slices}
        others = (it for held in self._held.values() for it in held if it.slice.id not in asked)
        own = {it.slice.id: it for it in others if not (it.slice.static or jobs.isdisjoint(it.slice.job_ids))}
        return request.chips + chips_of(own.values())

    def _static_chips(self, limit: ZoneQuota) -> int:
        return chips_of(it for it in self._held[limit] if it.slice.static)

    def _limits(self, pool: Pool, location: Location) -> list[ZoneQuota]:
        return [(quota, location.zone) for quota in self._fleet.quotas_of(pool, location.zone)]

    def _allowed(self, limit: ZoneQuota) -> int:
        quota, _ = limit
        return quota.allows(self._now)

    def _unused(self, limit: ZoneQuota) -> int:
        return self._allowed(limit) - chips_of(self._held[limit])

    def _coming(self, limit: ZoneQuota) -> list[Holding]:
        return [it for it in self._held[limit] if it.slice.id in self._counted_on]

    def _fewest_to_free(
        self, request: _Request, limits: Sequence[ZoneQuota], *, busy_too: bool
    ) -> list[Slice] | None:
        own_jobs = request.job_ids

        def may_go(s: Slice) -> bool:
            return not s.static and own_jobs.isdisjoint(s.job_ids) and (busy_too or not is_taken(s))

        freed: dict[SliceId, Slice] = {}
        for limit in limits:
            gone = self._counted_on | freed.keys()
            staying = [it for it in self._held[limit] if it.slice.id not in gone]
            wanted = chips_of(staying) + self._promised[limit] + request.chips
            lacking = wanted - self._allowed(limit)
            chosen = cheapest([it for it in staying if may_go(it.slice)], lacking)
            if chips_of(chosen) < lacking:
                return None
            freed |= {it.slice.id: it.slice for it in chosen}
        return list(freed.values())
