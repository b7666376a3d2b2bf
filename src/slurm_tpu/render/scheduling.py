"""How Slurm is made to give a job whole slices. `render`, `plan` and `doctor` all go by this choice."""

from dataclasses import dataclass
from enum import Enum

from slurm_tpu.config.schema import Config
from slurm_tpu.core.site import LUA_PLUGIN, TOPOLOGY_YAML, YAML_PLUGIN, Site, Version
from slurm_tpu.render.blocks import without_blocks

TOPOLOGY_PER_PARTITION: Version = (25, 5)


class Topology(Enum):
    NONE = "none"
    """Each slice is one host, and no topology of the site's is in the way."""
    OWN = "own"
    """Each pool has one of its own in topology.yaml, where a slice is a block."""
    TREE = "tree"
    """The cluster's one topology is a tree, where a slice is a leaf switch."""


@dataclass(frozen=True)
class Scheduling:
    topology: Topology
    submit_filter: bool
    """Whether job_submit.lua is used."""
    adds_tree: bool = False
    """The site has no topology, and we switch a tree on."""
    tree_is_optional: bool = False
    """Slurm looks at the tree only for a job with a limit on switches, which the filter gives to ours."""
    joins_slices: bool = False
    """Some pool has a switch above its slices, so only a lasting limit on switches keeps them whole."""

    @property
    def tree_binds_the_site(self) -> bool:
        """Whether the site's jobs come under a tree that they did not have."""
        return self.adds_tree and not self.tree_is_optional


def choose(config: Config, site: Site, version: Version) -> Scheduling:
    several_hosts = [pool for pool in config.pools.values() if pool.shape.hosts > 1]
    # Where the plugins are unknown, only a config that cannot do without the filter gets it.
    has_lua = site_runs_lua(site) or LUA_PLUGIN in (site.plugins or ())
    per_partition = version >= TOPOLOGY_PER_PARTITION
    site_has_yaml = per_partition and bool(without_blocks(site.files.get(TOPOLOGY_YAML, "")).strip())
    # A tree runs no job on a node that it lacks. The other plugins leave such a node alone.
    if not (several_hosts or site_has_yaml or site_plugin(site) == "tree"):
        return Scheduling(Topology.NONE, has_lua)
    if site_has_yaml or (per_partition and (site.plugins is None or YAML_PLUGIN in site.plugins)):
        return Scheduling(Topology.OWN, has_lua)
    adds_tree = site_plugin(site) is None
    joins_slices = any(pool.slices_per_job > 1 for pool in several_hosts)
    was_optional = bool(several_hosts) and "topooptional" in site.get("TopologyParam").lower()
    submit_filter = has_lua or (site.plugins is None and (joins_slices or was_optional))
    optional = was_optional or (adds_tree and submit_filter)
    return Scheduling(Topology.TREE, submit_filter, adds_tree, optional, joins_slices)


def site_plugin(site: Site) -> str | None:
    """The kind of topology that the site's topology.conf describes, if it has one."""
    plugin = site.get("TopologyPlugin").lower().removeprefix("topology/")
    return None if plugin in ("", "none", "default", "flat") else plugin


def site_runs_lua(site: Site) -> bool:
    return any(name.removeprefix("job_submit/") == "lua" for name in site.values("JobSubmitPlugins"))
