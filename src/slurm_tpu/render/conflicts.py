"""Settings in a site's slurm.conf that conflict with our include file."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import Error, Problem
from slurm_tpu.core.hooks import Hook
from slurm_tpu.core.hostlist import expand
from slurm_tpu.core.site import INCLUDE_NAME, TOPOLOGY_CONF, TOPOLOGY_YAML, Site
from slurm_tpu.render import topology
from slurm_tpu.render.nodes import nodes_of


def conflicts(config: Config, site: Site, settings: Mapping[str, str]) -> Iterator[Problem]:
    """`settings` are those of the include."""
    if late := [key for key in settings if key.lower() in site.set_after_include]:
        what = f"slurm.conf sets {', '.join(late)} after including {INCLUDE_NAME}"
        yield Problem(what, "move the Include to the end")
    yield from _power_saving(config, site, settings)
    yield from _names(config, site)
    if topology.is_needed(config) and TOPOLOGY_YAML not in site.files:
        yield from _topology(site)


def _power_saving(config: Config, site: Site, settings: Mapping[str, str]) -> Iterator[Problem]:
    for hook in Hook:
        key, ours = hook.setting, hook.other_key
        if not (site.get(key) and key in settings) or getattr(config.slurm, ours):
            continue
        if Path(site.get(key)).name == hook.program:
            yield Problem(f"slurm.conf names another copy of {hook.program}", f"remove its {key} line")
        else:
            fix = f"to keep it working, set slurm.{ours}: {site.get(key)}"
            yield Problem(f"slurm.conf has its own {key}", fix)
    timed = any(line.get("suspendtime", "").isdecimal() for line in (site.settings, *site.partitions))
    if timed and not site.get("SuspendProgram") and not config.slurm.other_suspend_program:
        yield Problem(
            "slurm.conf has a SuspendTime but no SuspendProgram, so ours would have Slurm treat "
            "the site's idle nodes as powered down",
            "remove that SuspendTime",
        )


def _names(config: Config, site: Site) -> Iterator[Problem]:
    names = ",".join(line["nodename"] for line in site.nodes)
    for line in site.partitions:
        name = line["partitionname"]
        if name in config.pools:
            yield Problem(f"slurm.conf already has a partition {name}", f"rename pools.{name}")
        if line.get("nodes", "").upper() == "ALL":
            what = f"partition {name} has Nodes=ALL, so any job in it could start a TPU"
            yield Problem(what, f"write Nodes={names}")
    theirs = {name for line in site.nodes for name in _expanded(line["nodename"])}
    for name, pool in config.pools.items():
        if theirs and (taken := theirs.intersection(expand(nodes_of(name, pool, pool.slices)))):
            yield Problem(f"slurm.conf already has a node {min(taken)}", f"rename pools.{name}")


def _expanded(hostlist: str) -> list[str]:
    try:
        return expand(hostlist)
    except Error:
        return []  # Whether the site's own lines are valid is for Slurm to say.


def _topology(site: Site) -> Iterator[Problem]:
    plugin = topology.site_plugin(site)
    lines = site.files.get(TOPOLOGY_CONF, "").splitlines()
    if plugin not in (None, "tree"):
        yield Problem(
            f"slices of several hosts need {topology.TREE}, and slurm.conf has topology/{plugin}",
            f"from Slurm 25.05, move the site's topology to {TOPOLOGY_YAML}, which can hold both",
        )
    elif plugin is None and any(line.partition("#")[0].strip() for line in lines):
        what = f"Slurm ignores the site's {TOPOLOGY_CONF} now, and would obey it with our include"
        yield Problem(what, f"move it away, or set TopologyPlugin={topology.TREE} in slurm.conf")
