"""A pool's nodes as Slurm's files name them."""

from collections.abc import Collection

from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.core.names import FEATURE, HOSTS_FEATURE, SliceId


def numbered(prefix: str, count: int) -> str:
    return f"{prefix}-0" if count == 1 else f"{prefix}-[0-{count - 1}]"


def nodes_of(name: str, pool: PoolConfig, slices: int) -> str:
    """The hosts of the pool's first slices, as a hostlist whose length does not grow with them."""
    hosts = pool.shape.hosts
    return numbered(name, slices) if hosts == 1 else numbered(numbered(name, slices), hosts)


def slice_of_node(name: str, features: Collection[str]) -> SliceId | None:
    """Which slice a node of Slurm's belongs to, if it is one of ours."""
    if FEATURE not in features:
        return None
    return SliceId.parse(name if f"{HOSTS_FEATURE}1" in features else name.rpartition("-")[0])
