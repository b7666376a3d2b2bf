"""Sharing out the chip quotas among the slices that Slurm waits for: first come, first served.

A request that does not fit keeps its place, so a later one cannot take the chips that come free for it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple

from slurm_tpu.core.cloud import Location
from slurm_tpu.core.fleet import Fleet, Pool
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.planner import placement
from slurm_tpu.planner.chips import Account, Holding, holdings, holds_chips
from slurm_tpu.planner.decision import Context
from slurm_tpu.planner.slice import Slice


class _Way(NamedTuple):
    """How a request could come by its chips in one zone. The least is the best."""

    waits_for_jobs: bool
    evictions: int
    waits: bool
    preference: int
    location: Location
    freed: tuple[Slice, ...]


def share_out(
    slices: Sequence[Slice], fleet: Fleet, contexts: Mapping[str, Context], now: float
) -> list[Slice]:
    """The slices, each with the room that it is given, what it waits for, or why it must go."""
    ledger = _Ledger(holdings(slices, fleet), fleet, now)
    changed: dict[SliceId, Slice] = {}
    for request in _requests(slices):
        pool, context = request[0].pool, contexts[request[0].id.pool]
        assert pool is not None
        options = placement.options(request[0], context)
        ways = [way for each in enumerate(options) if (way := ledger.way(request, pool, *each))]
        way = min(ways, key=lambda it: it[:4], default=None)
        if way and not way.waits:
            changed |= {s.id: replace(s, room=way.location) for s in request}
        elif location := way.location if way else next(iter(options), None):
            note = ledger.describe(pool, location.zone, way)
            changed |= {s.id: replace(s, waits_for_room=note) for s in request}
        if way:
            ledger.take(request, pool, way)
            reason = Reason(Code.EVICTED, f"{request[0].id} needs its chips")
            changed |= {
                s.id: replace(s, must_go=reason) for s in way.freed if not (_is_going(s) or s.starting)
            }
    return [changed.get(s.id, s) for s in slices]


def _requests(slices: Iterable[Slice]) -> list[list[Slice]]:
    """The slices that need chips, by job. Static slices come first, and then the oldest job."""
    by_job: dict[tuple[float, str], list[Slice]] = defaultdict(list)
    for s in slices:
        if s.pool and s.launching and not (holds_chips(s) or s.scattered_job):
            job = min((job.number for job in s.jobs if job.configuring), default=None)
            by_job[(job, s.id.pool) if job else (-inf if s.static else inf, str(s.id))].append(s)
    return [by_job[key] for key in sorted(by_job)]


def _is_going(s: Slice) -> bool:
    return bool(s.must_go or s.leaving or s.record.failure or not s.active or (s.up and s.replace_reason))


class _Ledger:
    def __init__(self, held: dict[Account, list[Holding]], fleet: Fleet, now: float) -> None:
        self._held, self._fleet, self._now = held, fleet, now
        self._promised: Counter[Account] = Counter()
        """To earlier requests that wait."""
        self._counted_on: set[SliceId] = set()
        """The slices whose chips those wait for."""

    def way(self, request: Sequence[Slice], pool: Pool, preference: int, location: Location) -> _Way | None:
        """None if even the end of every other job would not make room."""
        accounts, need = self._accounts(pool, location.zone), len(request) * pool.shape.chips
        if all(self._free(it) - self._promised[it] >= need for it in accounts):
            return _Way(False, 0, False, preference, location, ())
        own = {job for s in request for job in s.job_ids}
        for busy_too in (False, True):
            freed = self._fewest_to_free(accounts, need, own, busy_too=busy_too)
            if freed is not None:
                evictions = sum(not _is_going(s) for s in freed)
                return _Way(busy_too, evictions, True, preference, location, tuple(freed))
        return None

    def take(self, request: Sequence[Slice], pool: Pool, way: _Way) -> None:
        for account in self._accounts(pool, way.location.zone):
            if way.waits:
                self._promised[account] += len(request) * pool.shape.chips
            else:
                self._held.setdefault(account, []).extend(Holding(s, pool.shape.chips) for s in request)
        self._counted_on |= {s.id for s in way.freed}

    def describe(self, pool: Pool, zone: str, way: _Way | None) -> str:
        account = min(self._accounts(pool, zone), key=self._free)
        quota, used = account[0], account[0].chips - self._free(account)
        in_use = f"{used} of the {quota.chips} chips of quota {quota.name} in {zone} are in use"
        if way is None:
            return f"waiting for room: {in_use}, and static slices or earlier jobs leave too few"
        return (
            f"waiting for {'other jobs to end' if way.waits_for_jobs else 'slices to be deleted'}: {in_use}"
        )

    def _accounts(self, pool: Pool, zone: str) -> list[Account]:
        return [(quota, zone) for quota in self._fleet.quotas_of(pool, zone)]

    def _free(self, account: Account) -> int:
        held = sum(it.chips for it in self._held.get(account, ()))
        return account[0].allows(self._now) - held

    def _fewest_to_free(
        self, accounts: Sequence[Account], need: int, own_jobs: set[str], *, busy_too: bool
    ) -> list[Slice] | None:
        """Slices that are going anyway cost nothing, and an idle one is free sooner than a busy one."""
        freed: dict[SliceId, Slice] = {}
        for account in accounts:
            held, gone = self._held.get(account, ()), self._counted_on | freed.keys()
            coming = sum(it.chips for it in held if it.slice.id in gone)
            lacking = need + self._promised[account] - self._free(account) - coming
            others = (it for it in held if it.slice.id not in gone and own_jobs.isdisjoint(it.slice.job_ids))
            movable = [it for it in others if not it.slice.static and (busy_too or not _is_taken(it.slice))]
            while lacking > 0:
                if not movable:
                    return None
                chosen = min(movable, key=partial(_cost, lacking=lacking))
                movable.remove(chosen)
                freed[chosen.slice.id], lacking = chosen.slice, lacking - chosen.chips
        return list(freed.values())


def _is_taken(s: Slice) -> bool:
    return (s.busy or s.starting) and not s.released


def _cost(holding: Holding, lacking: int) -> tuple[float, ...]:
    """Of idle slices, the smallest that is enough, or else the largest. Of busy ones, the first to end."""
    s = holding.slice
    ends_at = (
        max((job.ended_at or inf for job in s.jobs if job.holds_hosts), default=0) if _is_taken(s) else 0
    )
    return (
        _is_taken(s),
        not _is_going(s),
        s.starting,
        ends_at,
        holding.chips < lacking,
        abs(holding.chips - lacking),
    )
