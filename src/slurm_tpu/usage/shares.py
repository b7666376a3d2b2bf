"""Dividing the lives of slices. Each billed moment goes to exactly one of a job, the boot and idleness."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.names import SliceId
from slurm_tpu.usage import prices
from slurm_tpu.usage.metering import Life, Use

Kind = Literal["job", "boot", "idle"]


class Share(NamedTuple):
    pool: str
    kind: Kind
    run: Use | None
    """The one that ran then, or that caused the boot or the idle time."""
    chip_hours: float
    price: float | None


def shares(
    lives: Iterable[Life], uses: Iterable[Use], start: float, end: float, fleet: Fleet
) -> Iterator[Share]:
    on_slice: dict[SliceId, list[Use]] = defaultdict(list)
    for use in sorted(uses, key=lambda it: it.began):
        on_slice[use.slice].append(use)
    taken: dict[SliceId, float] = {}
    for life in sorted((it for it in lives if it.billed), key=lambda it: it.began):
        # Where a slice exists in two zones at once, its jobs count once.
        runs = on_slice[life.slice] if life.began >= taken.get(life.slice, 0) else []
        runs = [it for it in runs if it.began < life.ended and it.ended > life.began]
        taken[life.slice] = max(life.ended, taken.get(life.slice, 0))
        pool, causes = life.slice.pool, [] if is_static(life, fleet) else runs
        today = prices.configured(fleet, pool, life.location.zone)
        for kind, running, since, until in _periods(life, runs, start, end):
            payers: Sequence[Use | None] = running or [_cause(kind, causes, since)]
            for seconds, price in prices.periods(life.prices, today, since, until):
                hours = seconds * life.chips / 3600 / len(payers)
                yield from (Share(pool, kind, run, hours, price) for run in payers)


def is_static(life: Life, fleet: Fleet) -> bool:
    if life.static is None and (pool := fleet.pools.get(life.slice.pool)):
        return life.slice.number < pool.static_slices
    return bool(life.static)


def _cause(kind: Kind, runs: Sequence[Use], time: float) -> Use | None:
    """A slice boots for its first job, and stays up because of its latest."""
    ended = (it for it in runs if kind == "idle" and it.ended <= time)
    return max(ended, key=lambda it: it.ended, default=runs[0] if runs else None)


def _periods(
    life: Life, runs: Iterable[Use], start: float, end: float
) -> Iterator[tuple[Kind, list[Use], float, float]]:
    """Each has the jobs that ran throughout it, its beginning and its end."""
    during = [use for use in runs if use.ran and use.ended > use.began]
    booted = min([life.booted, *(use.began for use in during)])
    at, end = max(start, life.began), min(end, life.ended)
    turns: dict[float, list[Use]] = defaultdict(list, {booted: [], end: []})
    for use in during:
        turns[use.began].append(use)
        turns[use.ended].append(use)
    running: set[Use] = set()
    for time in sorted(turns):
        if (until := min(time, end)) > at:
            yield "job" if running else "boot" if at < booted else "idle", list(running), at, until
            at = until
        running.symmetric_difference_update(turns[time])
