"""A month's chip-hours and their cost, added up by user, account, pool or job."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from slurm_tpu.config.schema import Config
from slurm_tpu.core.limits import Month
from slurm_tpu.state.database import Database
from slurm_tpu.usage.metering import NOT_YET
from slurm_tpu.usage.shares import Share, is_static, shares
from slurm_tpu.usage.store import Meter

GROUPS = ("user", "account", "pool", "job")
NO_JOB, UNNAMED = "(no job)", "(none)"


@dataclass
class Row:
    name: str
    user: str | None = None
    account: str | None = None
    """Only the row of a job has these two."""
    job: float = 0
    boot: float = 0
    idle: float = 0
    preempted: float = 0
    """The part of `job` that went to runs which a preemption ended."""
    cost: float | None = None
    preempted_cost: float | None = None
    """These two are of those of its hours that have a price."""

    @property
    def total(self) -> float:
        return self.job + self.boot + self.idle

    def add(self, share: Share) -> None:
        lost = share.chip_hours if share.kind == "job" and share.run and share.run.preempted else 0
        setattr(self, share.kind, getattr(self, share.kind) + share.chip_hours)
        self.preempted += lost
        if share.price is not None:
            self.cost = (self.cost or 0) + share.chip_hours * share.price
            self.preempted_cost = (self.preempted_cost or 0) + lost * share.price


@dataclass(frozen=True)
class Report:
    rows: list[Row]
    unpriced_pools: list[str]
    still_alive: int
    """How many slices are counted up to now, because no reconcile has seen them end."""


def report(
    database: Database,
    config: Config,
    month: Month,
    by: str,
    now: float,
    *,
    users: Collection[str] = (),
    accounts: Collection[str] = (),
    charge_overhead: bool = False,
) -> Report:
    """`by` is one of GROUPS. With `charge_overhead`, boot and idle time go to the job that caused them."""
    meter, fleet = Meter(database), config.fleet(None)
    lives = [life for life in meter.lives(month.start, month.end) if life.billed]
    # The job that caused them may have run in another month.
    caused = [life for life in lives if charge_overhead and not is_static(life, fleet)]
    uses = meter.uses(
        min([month.start, *(it.began for it in caused)]), max([month.end, *(it.ended for it in caused)])
    )
    found = shares(lives, uses, month.start, min(month.end, now), fleet)
    charged = (it if charge_overhead or it.kind == "job" else it._replace(run=None) for it in found)
    chosen = [it for it in charged if _is_among(it, "user", users) and _is_among(it, "account", accounts)]
    return Report(
        rows(chosen, by),
        sorted({it.pool for it in chosen if it.price is None}),
        sum(life.ended == NOT_YET for life in lives) if month.start <= now < month.end else 0,
    )


def rows(chosen: Iterable[Share], by: str) -> list[Row]:
    """The largest first."""
    found: dict[str, Row] = {}
    for share in chosen:
        if (name := _name(share, by)) not in found:
            owner = (_name(share, "user"), _name(share, "account")) if by == "job" and share.run else ()
            found[name] = Row(name, *owner)
        found[name].add(share)
    return sorted(found.values(), key=lambda row: (row.name == NO_JOB, -row.total, row.name))


def total(parts: Sequence[Row]) -> Row:
    whole = Row("(total)")
    for figure in ("job", "boot", "idle", "preempted", "cost", "preempted_cost"):
        if known := [value for row in parts if (value := getattr(row, figure)) is not None]:
            setattr(whole, figure, sum(known))
    return whole


def _name(share: Share, group: str) -> str:
    if group == "pool":
        return share.pool
    return str(getattr(share.run, group) or UNNAMED) if share.run else NO_JOB


def _is_among(share: Share, group: str, names: Collection[str]) -> bool:
    return not names or _name(share, group) in names
