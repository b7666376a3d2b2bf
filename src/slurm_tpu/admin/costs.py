"""What a config costs an hour: with only its static slices up, and at worst."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from slurm_tpu.core.fleet import Fleet, Pool
from slurm_tpu.core.limits import Quota


@dataclass(frozen=True)
class Cost:
    """In the unit of `price_per_chip_hour`. None where billed chips have no price."""

    static: float | None
    worst_case: float | None


def of_pool(pool: Pool, fleet: Fleet, now: float) -> Cost:
    """As if it had the quotas to itself. Static slices fill its zones in order."""
    room = _room(pool, fleet, now)
    unplaced, static = pool.static_slices, 0
    for zone, slices in room.items():
        placed = min(unplaced, slices)
        unplaced -= placed
        static += 0 if fleet.is_free(pool, zone) else placed
    most = min(pool.slices, sum(_billed_room(pool, fleet, now).values()))
    return Cost(_priced(pool, static), _priced(pool, most))


def of_fleet(fleet: Fleet, now: float) -> Cost:
    """The worst case is an upper bound, which counts once the chips that pools share."""
    costs = {name: of_pool(pool, fleet, now) for name, pool in fleet.pools.items()}
    static = _sum(cost.static for cost in costs.values())
    if _sum(cost.worst_case for cost in costs.values()) is None:
        return Cost(static, None)
    generations: dict[str, list[Pool]] = defaultdict(list)
    for pool in fleet.pools.values():
        generations[pool.shape.generation].append(pool)
    worst = sum(
        min(sum(costs[pool.name].worst_case or 0 for pool in pools), _with_quotas_full(pools, fleet, now))
        for pools in generations.values()
    )
    return Cost(static if static is None else min(static, worst), worst)


def _with_quotas_full(pools: Iterable[Pool], fleet: Fleet, now: float) -> float:
    """Each quota is given to the dearest pools first. Where several cover a pool, only the tightest is."""
    total, left = 0.0, dict[tuple[Quota, str], int]()
    for pool in sorted(pools, key=lambda it: -(it.price or 0)):
        room, price = _billed_room(pool, fleet, now), pool.price or 0
        if not all(fleet.quotas_of(pool, zone) for zone in room):
            # It can have all its slices outside the quotas, and leave those to the others.
            total += pool.slices * pool.shape.chips * price
            continue
        for zone, slices in room.items():
            quota = min(fleet.quotas_of(pool, zone), key=lambda it: it.allows(now))
            chips = min(slices * pool.shape.chips, left.setdefault((quota, zone), quota.allows(now)))
            left[quota, zone] -= chips
            total += chips * price
    return total


def _room(pool: Pool, fleet: Fleet, now: float) -> dict[str, int]:
    """The most slices in each zone, in order of preference."""
    return {
        zone: min([pool.slices, *(it.allows(now) // pool.shape.chips for it in fleet.quotas_of(pool, zone))])
        for zone in pool.zones
        if fleet.budget.monthly or fleet.is_free(pool, zone)
    }


def _billed_room(pool: Pool, fleet: Fleet, now: float) -> dict[str, int]:
    return {zone: most for zone, most in _room(pool, fleet, now).items() if not fleet.is_free(pool, zone)}


def _priced(pool: Pool, slices: int) -> float | None:
    return None if slices and pool.price is None else slices * pool.shape.chips * (pool.price or 0)


def _sum(amounts: Iterable[float | None]) -> float | None:
    known = list(amounts)
    return None if None in known else sum(filter(None, known))
