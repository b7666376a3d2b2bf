"""A pool's nodes as Slurm's files name them."""

from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.schema import Config


def numbered(prefix: str, count: int) -> str:
    return f"{prefix}-0" if count == 1 else f"{prefix}-[0-{count - 1}]"


def nodes_of(name: str, pool: PoolConfig, slices: int) -> str:
    """The hosts of the pool's first slices, as a hostlist whose length does not grow with them."""
    hosts = pool.shape.hosts
    return numbered(name, slices) if hosts == 1 else numbered(numbered(name, slices), hosts)


def hosts_of(name: str, pool: PoolConfig, number: int) -> str:
    """The hosts of one slice."""
    hosts = pool.shape.hosts
    return f"{name}-{number}" if hosts == 1 else numbered(f"{name}-{number}", hosts)


def node_count(config: Config) -> int:
    return sum(pool.slices * pool.shape.hosts for pool in config.pools.values())
