"""Which nodes have facts for researchers that are out of date, and what they should have instead."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from math import inf

from slurm_tpu.core.fleet import Fleet, Pool
from slurm_tpu.core.published import PoolFacts, QuotaFacts, SliceFacts, from_extra, in_extra
from slurm_tpu.core.reasons import Reason
from slurm_tpu.planner.plan import Plan
from slurm_tpu.planner.slice import Slice
from slurm_tpu.usage import prices

STARTS_KEPT = 5
PRICES_KEPT = 20
_UNKNOWN: prices.Prices = ((0, None),)


def outdated(plan: Plan, fleet: Fleet, now: float) -> dict[str, list[str]]:
    """The names of those nodes, by their new `Extra`."""
    starts: dict[str, list[int]] = defaultdict(list)
    for pool, seconds in _starts(plan, now):
        starts[pool].append(seconds)

    @cache  # Most slices of a pool are alike.
    def updated(extra: str, name: str, zone: str | None, *, first: bool, drifted: bool) -> str:
        pool = fleet.pools[name]
        old = from_extra(extra) or SliceFacts(pool.zones[0])
        zone = zone or old.zone
        # As in `metering`, a slice that was made from other settings keeps its price.
        today = () if drifted and old.prices else prices.configured(fleet, name, zone)
        facts = SliceFacts(zone, _recent(prices.revised(old.prices or _UNKNOWN, today, int(now))))
        if first:
            recent = [*(old.pool.starts if old.pool else ()), *starts[name]]
            facts = replace(
                facts, pool=_pool_facts(pool, fleet, recent[-STARTS_KEPT:], plan.pools[name].closed)
            )
        return extra if facts == old else in_extra(extra, facts)

    changes = defaultdict(list)
    for s in plan.slices:
        if s.pool and s.hosts:
            host = s.hosts[0]
            extra = updated(host.extra, s.id.pool, _zone(s), first=s.id.number == 0, drifted=s.drifted)
            if extra != host.extra:
                changes[extra].append(host.name)
    return changes


def _zone(s: Slice) -> str | None:
    return s.found.zone if s.found else s.record.location.zone if s.record.location else None


def _recent(steps: prices.Prices) -> prices.Prices:
    return steps if len(steps) <= PRICES_KEPT + 1 else (*_UNKNOWN, *steps[-PRICES_KEPT:])


def _pool_facts(pool: Pool, fleet: Fleet, starts: Sequence[int], closed: Reason | None) -> PoolFacts:
    covering = dict.fromkeys(quota for zone in pool.zones for quota in fleet.quotas_of(pool, zone))
    quotas = tuple(
        QuotaFacts(it.name, it.zones, it.chips, it.free, it.ends_at if it.ends_at < inf else None)
        for it in covering
    )
    return PoolFacts(
        pool.shape.topology,
        pool.capacity,
        pool.zones,
        pool.static_slices,
        pool.price,
        quotas,
        tuple(starts),
        closed.for_slurm() if closed else "",
    )


def _starts(plan: Plan, now: float) -> Iterator[tuple[str, int]]:
    """The slices that this reconcile finds up for a job: each one's pool, and how long it took."""
    for s in plan.slices:
        launch, decision = s.record.launch, plan.decisions.get(s.id)
        if launch and launch.for_job and decision and decision.record.running:
            # Without `sync`, this may be long after the job has started.
            began = (it.started_at for it in s.jobs if it.started_at and not it.configuring)
            up_at = min([now, *(at for at in began if at > launch.timed_from)])
            yield s.id.pool, max(0, round(up_at - launch.timed_from))
