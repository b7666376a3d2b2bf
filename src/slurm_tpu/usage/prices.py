"""What a chip-hour cost, and when."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from math import inf

from slurm_tpu.core.fleet import Fleet

Prices = tuple[tuple[float, float | None], ...]
"""Each price with the time from which it holds, the first from 0. None, or no entry, means no price."""


def configured(fleet: Fleet, pool_name: str, zone: str) -> Prices:
    """Chips under a free quota cost nothing until it expires."""
    if (pool := fleet.pools.get(pool_name)) is None:
        return ()
    free_until = max((it.ends_at for it in fleet.quotas_of(pool, zone) if it.free), default=0)
    if free_until == inf:
        return ((0, 0),)
    return ((0, 0), (free_until, pool.price)) if free_until else ((0, pool.price),)


def revised(old: Prices, new: Prices, now: float) -> Prices:
    """The old prices until now, and the new ones from then on."""
    if not old or not new or old == new:
        return old or new
    steps = [*(it for it in old if it[0] < now), (now, at(new, now)), *(it for it in new if it[0] > now)]
    return tuple(next(same) for _, same in groupby(steps, key=lambda it: it[1]))


def periods(
    prices: Prices, otherwise: Prices, start: float, end: float
) -> Iterator[tuple[float, float | None]]:
    """That time as so many seconds at each price. `otherwise` serves wherever `prices` has none."""
    changes = sorted({since for since, _ in (*prices, *otherwise) if start < since < end})
    for since, until in pairwise((start, *changes, end)):
        if until > since:
            price = at(prices, since)
            yield until - since, at(otherwise, since) if price is None else price


def at(prices: Prices, time: float) -> float | None:
    return next((price for since, price in reversed(prices) if since <= time), None)
