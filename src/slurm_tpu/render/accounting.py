"""What makes Slurm's accounting count chips. Without slurmdbd, slurmctld refuses to start with any of it."""

from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.schema import Config
from slurm_tpu.core.site import Site

CHIPS = "gres/tpu"
BILLING_PER_UNIT = 100
"""Slurm rounds a job's billing down to a whole number, so it is in hundredths of the price's unit."""
_WEIGHTS = "TRESBillingWeights"


def has_slurmdbd(site: Site) -> bool:
    return site.get("AccountingStorageType").lower().endswith("slurmdbd")


def tracked_resources(config: Config) -> list[str]:
    """For `AccountingStorageTRES`: all chips, and those of each generation."""
    return [CHIPS, *sorted({f"{CHIPS}:{pool.shape.generation}" for pool in config.pools.values()})]


def partition_options(pool: PoolConfig, site: Site) -> dict[str, object]:
    """A site whose `PartitionName=DEFAULT` gives chips a weight has chosen for itself."""
    weighed = CHIPS in site.partition_defaults.get(_WEIGHTS.lower(), "").lower()
    if not has_slurmdbd(site) or pool.price_per_chip_hour is None or weighed:
        return {}
    return {_WEIGHTS: f"GRES/tpu={pool.price_per_chip_hour * BILLING_PER_UNIT:.10g}"}
