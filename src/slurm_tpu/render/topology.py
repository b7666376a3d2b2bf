"""Our switches in topology.conf, for a cluster that has one topology for all its partitions.

Each slice is a leaf switch, and Slurm never spreads a job over switches that nothing joins. Only a pool
whose jobs may take several slices gets a switch above its leaves; see `job_submit` for the rest.
"""

from collections.abc import Iterator

from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.schema import Config
from slurm_tpu.core.site import Site
from slurm_tpu.render.blocks import block, ended
from slurm_tpu.render.nodes import hosts_of, nodes_of, numbered
from slurm_tpu.render.scheduling import Scheduling

PREFIX = "slurm-tpu"
"""Of every switch and topology of ours."""
TREE = "topology/tree"


def topology_conf(config: Config, site: Site, scheduling: Scheduling, theirs: str) -> str:
    lines = [line for name, pool in config.pools.items() for line in _switches(name, pool)]
    if site.nodes and scheduling.adds_tree:
        lines.append(f"SwitchName={PREFIX}_site Nodes={','.join(line['nodename'] for line in site.nodes)}")
    return ended(theirs) + block("\n".join(lines))


def leaf_switch(name: str, pool: PoolConfig, number: int) -> str:
    return _pool_switch(name) if pool.shape.hosts == 1 else f"{PREFIX}-{name}-{number}"


def _pool_switch(name: str) -> str:
    return f"{PREFIX}_pool_{name}"


def _switches(name: str, pool: PoolConfig) -> Iterator[str]:
    if pool.shape.hosts == 1:
        yield f"SwitchName={_pool_switch(name)} Nodes={nodes_of(name, pool, pool.slices)}"
        return
    for number in range(pool.slices):
        yield f"SwitchName={leaf_switch(name, pool, number)} Nodes={hosts_of(name, pool, number)}"
    if pool.slices_per_job > 1:
        yield f"SwitchName={_pool_switch(name)} Switches={numbered(f'{PREFIX}-{name}', pool.slices)}"
