"""Recording usage in each pass, and adding it up for a month."""

from dataclasses import dataclass

from slurm_tpu.core import metering
from slurm_tpu.core.planner import Plan
from slurm_tpu.core.snapshot import Snapshot
from slurm_tpu.core.usage import Month, Row, usage
from slurm_tpu.state.meter import Meter
from slurm_tpu.workflows.cluster import Cluster


def record_usage(cluster: Cluster, snapshot: Snapshot, plan: Plan) -> None:
    """The caller holds the lock. Slices are billed whether or not Slurm answers."""
    meter, now = Meter(cluster.ledger.database), cluster.clock.time()
    slices = plan.all_slices(snapshot, cluster.fleet)
    lives, uses = meter.between(metering.horizon(slices, now))
    meter.save(
        list(metering.changed_lives(lives, slices, snapshot, cluster.fleet, now)),
        [] if snapshot.hosts is None else list(metering.changed_uses(uses, slices, now)),
    )


@dataclass(frozen=True)
class Report:
    rows: list[Row]
    unpriced_pools: list[str]
    still_alive: int
    """How many slices are counted up to now, because no pass has seen them end."""


def report(cluster: Cluster, month: Month, by: str) -> Report:
    now = cluster.clock.time()
    lives, uses = Meter(cluster.ledger.database).between(month.start, month.end)
    billed = [life for life in lives if life.billed]
    prices = {
        name: pool.price_per_chip_hour
        for name, pool in cluster.config.pools.items()
        if pool.price_per_chip_hour is not None
    }
    return Report(
        usage(billed, uses, month.start, min(month.end, now), by, prices),
        sorted({life.slice.pool for life in billed} - prices.keys()),
        sum(life.ended == metering.NOT_YET for life in billed) if month.start <= now < month.end else 0,
    )
