"""job_submit.lua, which gives a job whole slices' worth of nodes, or refuses it with what would work.

Under a tree it also limits a job of N slices to N leaf switches. Slurm drops that limit once the job has
waited for `max_switch_wait`, so where a switch joins slices we raise that, and cap other jobs at the old
value.
"""

import itertools
from importlib import resources

from slurm_tpu.config.schema import Config
from slurm_tpu.core.site import JOB_SUBMIT, Site, Version
from slurm_tpu.render.blocks import block, ended
from slurm_tpu.render.licenses import filter_lua
from slurm_tpu.render.scheduling import Scheduling, site_runs_lua

SWITCH_WAIT = 365 * 86400
_WAIT_KEY = "max_switch_wait="
_SLURMS_SWITCH_WAIT = 300
_SRUN_RECOUNTS_TASKS: Version = (24, 11)
"""By then srun applies --ntasks-per-node to the nodes that it got, and not to those that it asked for."""
_RECOUNTS_BATCH_TASKS: Version = (23, 11)
"""By then a script's SLURM_NTASKS is set when the job starts, and not when it is submitted."""


def scheduler_parameters(site: Site) -> str:
    kept = [each for each in site.values("SchedulerParameters") if not each.lower().startswith(_WAIT_KEY)]
    return ",".join([*kept, f"{_WAIT_KEY}{max(SWITCH_WAIT, _site_switch_wait(site))}"])


def job_submit_lua(config: Config, site: Site, version: Version, scheduling: Scheduling, theirs: str) -> str:
    template = (resources.files(__package__) / "templates" / JOB_SUBMIT).read_text(encoding="utf-8")
    ours = f"{_facts(config, site, version, scheduling)}\n{template}{filter_lua(config.fleet())}"
    if not theirs.strip():
        return ended(theirs) + block(ours, "--")
    if site_runs_lua(site):
        # Most scripts end with a `return`, which nothing may follow, so the site's becomes a function's body.
        opening, closing = "local function slurm_tpu_site_script(...)", "end\nslurm_tpu_site_script(...)"
    else:
        # Slurm does not run it now, so it may not even be Lua. It becomes a comment.
        level = next("=" * n for n in itertools.count(1) if f"]{'=' * n}]" not in theirs)
        opening, closing = f"--[{level}[", f"]{level}]"
    # Lua skips a `#!` only on the first line.
    lines = ended(theirs).splitlines(keepends=True)
    start = 1 if theirs.startswith("#") else 0
    return "".join(
        [*lines[:start], block(opening, "--"), *lines[start:], block(f"{closing}\n\n{ours}", "--")]
    )


def _facts(config: Config, site: Site, version: Version, scheduling: Scheduling) -> str:
    """What the template needs to know, as Lua."""
    pools = (
        f'  ["{name}"] = {{hosts = {pool.shape.hosts}, most = {pool.slices_per_job}, '
        f'cpus = {pool.declared_cpus}, generation = "{pool.shape.generation}", '
        f'chips = {pool.shape.chips_per_host}, type = "{pool.shape.type}"}},\n'
        for name, pool in config.pools.items()
    )
    flags = {
        "adds_tree": scheduling.adds_tree,
        "tree_is_optional": scheduling.tree_is_optional,
        "joins_slices": scheduling.joins_slices,
        "srun_recounts_tasks": version >= _SRUN_RECOUNTS_TASKS,
        "site_has_tpus": "tpu" in site.get("GresTypes").lower().split(","),
        "recounts_batch_tasks": version >= _RECOUNTS_BATCH_TASKS,
        "enforces_all_limits": site.get("EnforcePartLimits").upper() == "ALL",
    }
    return (
        f"local pools = {{\n{''.join(pools)}}}\n"
        + "".join(f"local {name} = {str(value).lower()}\n" for name, value in flags.items())
        + f"local our_wait, site_wait = {SWITCH_WAIT}, {_site_switch_wait(site)}\n"
    )


def _site_switch_wait(site: Site) -> int:
    waits = (each.lower().removeprefix(_WAIT_KEY) for each in site.values("SchedulerParameters"))
    return next((int(wait) for wait in waits if wait.isdecimal()), _SLURMS_SWITCH_WAIT)
