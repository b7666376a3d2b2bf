"""Recording usage in each reconcile."""

from collections.abc import Sequence

from slurm_tpu.core.fleet import Fleet
from slurm_tpu.planner.slice import Slice
from slurm_tpu.planner.snapshot import Snapshot
from slurm_tpu.state.database import Database
from slurm_tpu.usage import metering
from slurm_tpu.usage.store import Meter


def record_usage(
    database: Database, fleet: Fleet, snapshot: Snapshot, slices: Sequence[Slice], now: float
) -> None:
    """The caller holds the lock. Slices are billed whether or not Slurm answers."""
    meter = Meter(database)
    lives, uses = meter.between(metering.horizon(slices, now))
    meter.save(
        list(metering.changed_lives(lives, slices, snapshot, fleet, now)),
        [] if snapshot.hosts is None else list(metering.changed_uses(uses, slices, now)),
    )
