"""Chip-hours. Each moment of a billed life goes to exactly one of a job, the boot and idleness."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from slurm_tpu.config.schema import Config
from slurm_tpu.core.limits import Month
from slurm_tpu.core.names import SliceId
from slurm_tpu.state.database import Database
from slurm_tpu.usage.metering import NOT_YET, Life, Use
from slurm_tpu.usage.store import Meter

GROUPS = ("user", "account", "pool")
NO_JOB, UNNAMED = "(no job)", "(none)"


@dataclass
class Row:
    name: str
    job: float = 0
    boot: float = 0
    idle: float = 0
    cost: float | None = None
    """Of those of its hours that have a price."""

    @property
    def total(self) -> float:
        return self.job + self.boot + self.idle


@dataclass(frozen=True)
class Report:
    rows: list[Row]
    unpriced_pools: list[str]
    still_alive: int
    """How many slices are counted up to now, because no reconcile has seen them end."""


def report(database: Database, config: Config, month: Month, by: str, now: float) -> Report:
    lives, uses = Meter(database).between(month.start, month.end)
    billed = [life for life in lives if life.billed]
    given = {name: pool.price_per_chip_hour for name, pool in config.pools.items()}
    prices = {name: price for name, price in given.items() if price is not None}
    return Report(
        usage(billed, uses, month.start, min(month.end, now), by, prices),
        sorted({life.slice.pool for life in billed} - prices.keys()),
        sum(life.ended == NOT_YET for life in billed) if month.start <= now < month.end else 0,
    )


def usage(
    lives: Iterable[Life], uses: Iterable[Use], start: float, end: float, by: str, prices: Mapping[str, float]
) -> list[Row]:
    """Between two times, the largest first. `by` is one of GROUPS, and `prices` are by pool."""
    on_slice: dict[SliceId, list[Use]] = defaultdict(list)
    for use in uses:
        if use.ran:
            on_slice[use.slice].append(use)
    rows: dict[str, Row] = {}
    taken: dict[SliceId, float] = {}
    for life in sorted((it for it in lives if it.billed), key=lambda it: it.began):
        # Where a slice exists in two zones at once, its jobs count once.
        jobs = on_slice[life.slice] if life.began >= taken.get(life.slice, 0) else []
        taken[life.slice] = max(life.ended, taken.get(life.slice, 0))
        for kind, run, seconds in _shares(life, jobs, start, end):
            pool, hours = life.slice.pool, seconds * life.chips / 3600
            name = pool if by == "pool" else (getattr(run, by) or UNNAMED) if run else NO_JOB
            row = rows.setdefault(name, Row(name))
            setattr(row, kind, getattr(row, kind) + hours)
            if pool in prices:
                row.cost = (row.cost or 0) + hours * prices[pool]
    return sorted(rows.values(), key=lambda row: (row.name == NO_JOB, -row.total, row.name))


def total(rows: Sequence[Row]) -> Row:
    costs = [row.cost for row in rows if row.cost is not None]
    job, boot, idle = (sum(getattr(row, kind) for row in rows) for kind in ("job", "boot", "idle"))
    return Row("(total)", job, boot, idle, sum(costs) if costs else None)


def _shares(
    life: Life, uses: Iterable[Use], start: float, end: float
) -> Iterator[tuple[str, Use | None, float]]:
    """Jobs that run at the same time share it equally."""
    during = [use for use in uses if use.began < life.ended and use.ended > max(life.began, use.began)]
    booted = min([life.booted, *(use.began for use in during)])
    at, end = max(start, life.began), min(end, life.ended)
    turns: dict[float, list[Use]] = defaultdict(list, {booted: [], end: []})
    for use in during:
        turns[use.began].append(use)
        turns[use.ended].append(use)
    running: set[Use] = set()
    for time in sorted(turns):
        if (seconds := min(time, end) - at) > 0:
            yield from (("job", use, seconds / len(running)) for use in running)
            if not running:
                yield "boot" if at < booted else "idle", None, seconds
            at = min(time, end)
        running.symmetric_difference_update(turns[time])
