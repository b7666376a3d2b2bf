"""Whether slurmctld would give a job whole slices, and still place the site's own jobs."""

from collections.abc import Iterator

from slurm_tpu.admin.doctor.check import Check
from slurm_tpu.admin.doctor.slurm import APPLY, TAKE, Installation, nodes_in
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.site import JOB_SUBMIT, LUA_PLUGIN, TOPOLOGY_YAML, YAML_PLUGIN
from slurm_tpu.render.blocks import has_block
from slurm_tpu.render.notes import shortcomings
from slurm_tpu.render.scheduling import Topology, site_runs_lua
from slurm_tpu.render.topology_yaml import topology_name
from slurm_tpu.slurm import live_config
from slurm_tpu.slurm.controller import Controller


def check_plugins(it: Installation) -> Iterator[Check]:
    """An upgrade of Slurm may have taken away a plugin that was there when our files were written."""
    needed = {
        LUA_PLUGIN: site_runs_lua(it.include),
        YAML_PLUGIN: has_block(it.site.files.get(TOPOLOGY_YAML, "")),
    }
    for plugin, is_needed in needed.items():
        if is_needed and it.site.plugins is not None and plugin not in it.site.plugins:
            detail = f"our files need {plugin}, which this Slurm cannot load, so slurmctld will not start"
            fix = f"install it, or run `slurm-tpu render --out {it.conf.path}` and restart slurmctld"
            yield Check("plugins", "fail", detail, fix)
    for problem in shortcomings(it.config, it.site, it.version):
        yield Check("scheduling", "warn", problem.what, problem.fix)


def check_filter(it: Installation) -> Iterator[Check]:
    """The site's configuration management may have put its own script back."""
    script = it.site.files.get(JOB_SUBMIT)
    if it.scheduling.submit_filter and script is not None and not has_block(script):
        detail = f"{JOB_SUBMIT} lacks our part, so a job may be refused or get parts of several slices"
        yield Check("submit filter", "fail", detail, APPLY)


def check_topology(it: Installation, slurm: Controller) -> Iterator[Check]:
    if it.scheduling.topology is Topology.NONE:
        return iter([Check("topology", "ok", "none is needed: each slice is one host")])
    return _own_topologies(it, slurm) if it.scheduling.topology is Topology.OWN else _tree(it, slurm)


def _own_topologies(it: Installation, slurm: Controller) -> Iterator[Check]:
    in_use = {line["partitionname"]: line.get("topology") for line in live_config.partitions(slurm.programs)}
    if astray := [name for name in it.config.pools if in_use.get(name) != topology_name(name)]:
        detail = f"slurmctld has no topology of their own for {', '.join(astray)}"
        yield Check("topology", "fail", f"{detail}, so a job may get parts of several slices", TAKE)
        return
    shown = (live_config.blocks(slurm.programs, topology_name(name)) for name in it.config.pools)
    yield _each_slice_is_one(it, "block", {nodes_in(line) for lines in shown for line in lines})


def _tree(it: Installation, slurm: Controller) -> Iterator[Check]:
    leaves = {nodes_in(line) for line in live_config.leaf_switches(slurm.programs)}
    yield (whole := _each_slice_is_one(it, "switch", leaves))
    if whole.status != "ok":
        return
    stranded = slurm.hosts().keys() - frozenset().union(*leaves)
    if not it.scheduling.tree_binds_the_site:
        stranded &= it.config.fleet().slices_by_host.keys()
    if stranded:
        detail = f"no switch holds {fold(sorted(stranded))}, so no job runs there"
        yield Check("topology", "fail", detail, TAKE)


def _each_slice_is_one(it: Installation, unit: str, units: set[frozenset[str]]) -> Check:
    pools = (pool for pool in it.config.fleet().pools.values() if pool.shape.hosts > 1)
    hosts = {each: each.host_names(pool.shape.hosts) for pool in pools for each in pool.slice_ids()}
    if broken := [str(slice_id) for slice_id, names in hosts.items() if frozenset(names) not in units]:
        detail = f"no {unit} holds exactly {fold(broken)}, so a job may get parts of several slices"
        return Check("topology", "fail", detail, TAKE)
    return Check("topology", "ok", f"each slice of several hosts is a {unit} of its own")
