"""What our files change for the site, and what its Slurm cannot do, in words for `plan` and `doctor`."""

from collections.abc import Iterator

from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import Problem
from slurm_tpu.core.site import (
    EPILOG_NAME,
    GRES_CONF,
    JOB_SUBMIT,
    PROLOG_NAME,
    TOPOLOGY_CONF,
    TOPOLOGY_YAML,
    Site,
    Version,
)
from slurm_tpu.render import accounting, epilog, quota_notes
from slurm_tpu.render.gres import detects_everywhere
from slurm_tpu.render.include import limits_not_propagated, max_node_count
from slurm_tpu.render.scheduling import Scheduling, Topology, choose, site_plugin, site_runs_lua
from slurm_tpu.render.topology_yaml import holds_the_default

INSTALL_LUA = "install Slurm's job_submit/lua plugin (it is built if Lua's headers are there) and apply again"
_ASKS_FOR_ONE_NODE: Version = (23, 2)
"""Since then a job with no -N reaches slurmctld as a request for one node."""
_CHECKS_A_STEPS_TASKS: Version = (24, 11)
"""The first release that is known to refuse such a step."""


def changes_for_the_site(config: Config, site: Site, version: Version) -> Iterator[str]:
    scheduling = choose(config, site, version)
    if scheduling.topology is Topology.OWN:
        yield _own_topology(site)
    if scheduling.topology is Topology.TREE:
        yield _tree(scheduling)
    if scheduling.submit_filter:
        after = ", after the site's own script" if site_runs_lua(site) else ""
        yield f"every job passes through our part of {JOB_SUBMIT}{after}; it acts on those for TPUs"
    if "cloud_dns" in site.get("SlurmctldParameters").lower():
        yield (
            "cloud_dns is switched off, since TPU hosts are not in DNS; "
            "Slurm then tells srun the addresses of the site's cloud nodes too"
        )
    if most := max_node_count(config, site):
        yield f"MaxNodeCount rises from {site.get('MaxNodeCount')} to {most}, to make room for the TPU hosts"
    if detects_everywhere(site):
        yield f"AutoDetect in {GRES_CONF} is switched off for the TPU hosts only"
    if limits_not_propagated(site):
        yield "every job takes its limit on locked memory from its node, not the login node"
    if config.slurm.other_resume_program or config.slurm.other_suspend_program:
        yield "ResumeRate and SuspendRate become 0, so the site's nodes too power up and down with no limit"
    if epilog.is_needed(config, version) and not site.get("EpilogSlurmctld"):
        yield (
            f"{EPILOG_NAME} runs after every job, the site's too, so a waiting job may start up to "
            "batch_sched_delay (3s by default) later; from Slurm 24.11 it is not needed"
        )
    if config.slurm.fast_start and not site.get("PrologSlurmctld"):
        yield (
            f"{PROLOG_NAME} runs before every job, the site's too, so an srun or salloc may start "
            "half a second later (an salloc on Slurm 22.05, 3s); without slurm.fast_start it does not"
        )
    yield from quota_notes.changes_for_the_site(config, site, scheduling)
    if accounting.has_slurmdbd(site):
        yield f"Slurm's accounting counts chips as {accounting.CHIPS}; the site's partitions bill as before"


def shortcomings(config: Config, site: Site, version: Version) -> Iterator[Problem]:
    scheduling = choose(config, site, version)
    several_hosts = {name: pool for name, pool in config.pools.items() if pool.shape.hosts > 1}
    if several_hosts and not scheduling.submit_filter:
        yield _without_filter(site, version, scheduling)
    yield from quota_notes.shortcomings(config, site, scheduling, _why_no_filter(site)[1])
    for name, pool in several_hosts.items():
        if pool.partition.get("LLN", "NO").upper() not in ("NO", "FALSE", "0"):
            what = f"LLN is ignored in {name}, where it would give a job parts of several slices"
            yield Problem(what, f"remove pools.{name}.partition.LLN")
    if any(name.endswith("all_partitions") for name in site.values("JobSubmitPlugins")):
        what = "the all_partitions plugin sends a job with no -p to the pools too, so it may start a TPU"
        yield Problem(what, "limit who may use each pool, as with `partition: {AllowGroups: tpu}`")


def _own_topology(site: Site) -> str:
    ours = f"each pool gets a topology of its own in {TOPOLOGY_YAML}"
    if not (site_plugin(site) and holds_the_default(site)):
        return f"{ours}; the site's jobs are placed as before"
    return (
        f"{ours}. Slurm then ignores {TOPOLOGY_CONF}, so the site's topology is copied there and its jobs "
        f"are placed as before; after editing {TOPOLOGY_CONF}, run `slurm-tpu apply`"
    )


def _tree(scheduling: Scheduling) -> str:
    if not scheduling.adds_tree:
        return f"the TPU hosts get switches of their own in {TOPOLOGY_CONF}; the site's switches are kept"
    switched_on = "topology/tree is switched on for the whole cluster"
    if scheduling.tree_is_optional:
        return f"{switched_on}, but with TopoOptional, so the site's jobs ignore it and are placed as before"
    return (
        f"{switched_on}, with the site's nodes on one switch. Slurm may choose other nodes for the site's "
        "jobs than before, and a node that is added later runs no job until the next `slurm-tpu apply`"
    )


def _without_filter(site: Site, version: Version, scheduling: Scheduling) -> Problem:
    enforced = site.get("EnforcePartLimits", "NO").upper() not in ("NO", "0", "FALSE")
    lost = ["--nodes=1 does not mean one slice", "a wrong node count gets no advice"]
    if enforced and version >= _ASKS_FOR_ONE_NODE:
        lost.append("EnforcePartLimits refuses a TPU job that has no -N")
    if version < _CHECKS_A_STEPS_TASKS:
        lost.append("an srun with fewer tasks than a slice has hosts can crash slurmctld")
    options = "--spread-job or --contiguous" if scheduling.topology is Topology.TREE else "--segment"
    lost.append(f"a job with {options} may be given parts of slices, and then does not start")
    cause, fix = _why_no_filter(site)
    return Problem(f"{cause}, so there is no submit filter: {', '.join(lost[:-1])}, and {lost[-1]}", fix)


def _why_no_filter(site: Site) -> tuple[str, str]:
    if site.plugins is None:
        return "Slurm's plugins were not found here", "name their directory as PluginDir in slurm.conf"
    return "this Slurm cannot load Lua", INSTALL_LUA
