"""The topology that keeps slices whole.

Each slice is a leaf switch, and Slurm never spreads a job over switches that nothing joins. Only a pool
whose jobs may take several slices gets a switch above its leaves; see `job_submit` for the rest.
"""

from collections.abc import Iterator
from typing import NamedTuple

from slurm_tpu.config.schema import Config
from slurm_tpu.core.site import TOPOLOGY_CONF, TOPOLOGY_YAML, Site
from slurm_tpu.render.blocks import block, ended
from slurm_tpu.render.nodes import nodes_of, numbered

NAME = "slurm-tpu"
TREE = "topology/tree"


class Switch(NamedTuple):
    name: str
    nodes: str = ""
    children: str = ""


def is_needed(config: Config) -> bool:
    return any(pool.shape.hosts > 1 for pool in config.pools.values())


def site_plugin(site: Site) -> str | None:
    """The kind of topology that the site's topology.conf describes, if it has one."""
    plugin = site.get("TopologyPlugin").lower().removeprefix("topology/")
    return None if plugin in ("", "none", "default", "flat") else plugin


def topology_files(config: Config, site: Site) -> dict[str, str]:
    if not is_needed(config):
        return {}
    switches = list(_switches(config))
    if TOPOLOGY_YAML in site.files:
        return {TOPOLOGY_YAML: ended(site.files[TOPOLOGY_YAML]) + block(_yaml(switches))}
    if site.nodes and not site_plugin(site):
        # Under a tree, a node that is on no switch runs no jobs.
        switches.append(Switch(f"{NAME}_site", nodes=",".join(line["nodename"] for line in site.nodes)))
    return {TOPOLOGY_CONF: ended(site.files.get(TOPOLOGY_CONF, "")) + block(_conf(switches))}


def _switches(config: Config) -> Iterator[Switch]:
    for name, pool in config.pools.items():
        top = f"{NAME}_pool_{name}"
        if pool.shape.hosts == 1:
            yield Switch(top, nodes=nodes_of(name, pool, pool.slices))
            continue
        for number in range(pool.slices):
            yield Switch(f"{NAME}-{name}-{number}", nodes=numbered(f"{name}-{number}", pool.shape.hosts))
        if pool.slices_per_job > 1:
            yield Switch(top, children=numbered(f"{NAME}-{name}", pool.slices))


def _conf(switches: list[Switch]) -> str:
    return "\n".join(
        f"SwitchName={name} " + (f"Nodes={nodes}" if nodes else f"Switches={children}")
        for name, nodes, children in switches
    )


def _yaml(switches: list[Switch]) -> str:
    lines = [f"- topology: {NAME}", "  cluster_default: false", "  tree:", "    switches:"]
    for name, nodes, children in switches:
        lines.append(f"      - switch: {name}")
        lines.append(f"        {'nodes' if nodes else 'children'}: {nodes or children}")
    return "\n".join(lines)
