"""Settings in a site's slurm.conf that conflict with our include file."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import Problem
from slurm_tpu.core.hooks import Hook
from slurm_tpu.core.hostlist import expand, expand_if_valid
from slurm_tpu.core.site import INCLUDE_NAME, MOST_NODES, PROLOG_NAME, TOPOLOGY_CONF, Site, Version
from slurm_tpu.render.blocks import without_blocks
from slurm_tpu.render.nodes import node_count, nodes_of
from slurm_tpu.render.notes import INSTALL_LUA
from slurm_tpu.render.scheduling import Scheduling, Topology, site_plugin
from slurm_tpu.render.topology import TREE

_NEWER_SLURM = "use Slurm 25.05 or later with its serializer/yaml plugin"
_LINEAR_IGNORES_TOPOLOGY: Version = (24, 5)
"""Since then slurmctld does not even start with select/linear and topology/tree."""


def conflicts(
    config: Config, site: Site, version: Version, scheduling: Scheduling, settings: Mapping[str, str]
) -> Iterator[Problem]:
    """`settings` are those of the include."""
    if late := [key for key in settings if key.lower() in site.set_after_include]:
        what = f"slurm.conf sets {', '.join(late)} after including {INCLUDE_NAME}"
        yield Problem(what, "move the Include to the end")
    if Path(site.get("PrologSlurmctld")).name == PROLOG_NAME:
        fix = "remove that line; slurm.fast_start adds it"
        yield Problem(f"slurm.conf names {PROLOG_NAME} as its PrologSlurmctld", fix)
    yield from _power_saving(config, site, settings)
    yield from _names(config, site)
    yield from _selection(config, site, version)
    if scheduling.topology is Topology.TREE:
        yield from _tree_for_the_site(site, scheduling)
        yield from _tree_for_slices(config, site, scheduling)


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
    lines = (site.settings, *site.partitions, *site.nodes)
    timed = any(line.get("suspendtime", "").isdecimal() for line in lines)
    if timed and not site.get("SuspendProgram") and not config.slurm.other_suspend_program:
        yield Problem(
            "slurm.conf has a SuspendTime but no SuspendProgram, so ours would have Slurm treat "
            "the site's idle nodes as powered down",
            "remove that SuspendTime, which does nothing now",
        )


def _names(config: Config, site: Site) -> Iterator[Problem]:
    for line in site.partitions:
        name = line["partitionname"]
        if name in config.pools:
            yield Problem(f"slurm.conf already has a partition {name}", f"rename pools.{name}")
        if line.get("nodes", "").upper() == "ALL":
            what = f"partition {name} has Nodes=ALL, so any job in it could start a TPU"
            yield Problem(what, _instead_of_all(site))
    theirs = _node_names(site)
    if (total := len(theirs) + node_count(config)) > MOST_NODES:
        fix = f"lower the pools' slices by {total - MOST_NODES} hosts"
        yield Problem(f"the cluster would have {total} nodes, and Slurm takes {MOST_NODES}", fix)
    for name, pool in config.pools.items():
        if theirs and (taken := theirs.intersection(expand(nodes_of(name, pool, pool.slices)))):
            yield Problem(f"slurm.conf already has a node {min(taken)}", f"rename pools.{name}")


def _selection(config: Config, site: Site, version: Version) -> Iterator[Problem]:
    several_hosts = any(pool.shape.hosts > 1 for pool in config.pools.values())
    if several_hosts and version >= _LINEAR_IGNORES_TOPOLOGY and site.get("SelectType").endswith("linear"):
        memory = "_Memory" if "cr_memory" in site.get("SelectTypeParameters").lower() else ""
        yield Problem(
            "with select/linear Slurm ignores the topology, and would give a job parts of several slices",
            "keep to pools of one host, or write SelectType=select/cons_tres and "
            f"SelectTypeParameters=CR_Core{memory}, and add the line "
            "`PartitionName=DEFAULT OverSubscribe=EXCLUSIVE` above the site's partitions, so that their jobs "
            "still get whole nodes; that change drops every job, so restart Slurm on an empty queue",
        )


def _instead_of_all(site: Site) -> str:
    names = [line["nodename"] for line in site.nodes]
    if not _takes_dynamic_nodes(site):
        return f"write Nodes={','.join(names)}" if names else 'write Nodes=""'
    return (
        f"write Nodes={','.join([*names, 'dynamic'])}, add the line `NodeSet=dynamic Feature=dynamic` above "
        "it, and give the dynamic nodes that feature, as with `slurmd -Z --conf Feature=dynamic`"
    )


def _takes_dynamic_nodes(site: Site) -> bool:
    most = site.get("MaxNodeCount")
    return most.isdecimal() and int(most) > len(_node_names(site))


def _node_names(site: Site) -> set[str]:
    return {name for line in site.nodes for name in expand_if_valid(line["nodename"])}


def _tree_for_the_site(site: Site, scheduling: Scheduling) -> Iterator[Problem]:
    """Where the cluster's one topology cannot be a tree without harm to the site's jobs."""
    if (plugin := site_plugin(site)) not in (None, "tree"):
        what = f"slices of several hosts need {TREE}, and slurm.conf has topology/{plugin}"
        yield Problem(what, f"{_NEWER_SLURM}, which can have both, or keep to pools of one host")
    lines = without_blocks(site.files.get(TOPOLOGY_CONF, "")).splitlines()
    if scheduling.adds_tree and any(line.partition("#")[0].strip() for line in lines):
        what = f"Slurm ignores the site's {TOPOLOGY_CONF} now, and would obey it with our include"
        path = site.slurm_conf.with_name(TOPOLOGY_CONF)
        yield Problem(what, f"move it away with `mv {path} {path}.unused`, or set TopologyPlugin={TREE}")
    if scheduling.tree_binds_the_site and _takes_dynamic_nodes(site):
        what = f"MaxNodeCount allows dynamic nodes, and without Lua they would run no job under our {TREE}"
        yield Problem(what, f"remove MaxNodeCount if there are none; otherwise {INSTALL_LUA}")


def _tree_for_slices(config: Config, site: Site, scheduling: Scheduling) -> Iterator[Problem]:
    """Where a tree would not keep slices whole."""
    several_hosts = {name: pool for name, pool in config.pools.items() if pool.shape.hosts > 1}
    parameters = site.values("SelectTypeParameters")
    others = [it for it in parameters if it.upper() != "CR_LLN"]
    if several_hosts and others != parameters:
        instead = (
            f"write SelectTypeParameters={','.join(others)}" if others else "remove SelectTypeParameters"
        )
        yield Problem(
            "with CR_LLN Slurm ignores the topology, and would give a job parts of several slices",
            f"{instead}, and add the line `PartitionName=DEFAULT LLN=YES` above the site's partitions, "
            "which does the same for them alone",
        )
    if scheduling.submit_filter:
        return
    if scheduling.tree_is_optional:
        what = "with TopoOptional only a submit filter keeps slices whole, and this Slurm cannot load Lua"
        yield Problem(what, f"take TopoOptional out of TopologyParam, or {INSTALL_LUA}")
    for name, pool in several_hosts.items():
        if pool.slices_per_job > 1:
            what = "a job of several slices needs a submit filter, and this Slurm cannot load Lua"
            yield Problem(what, f"set pools.{name}.slices_per_job to 1, or {INSTALL_LUA}")
