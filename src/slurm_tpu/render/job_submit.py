"""job_submit.lua, needed when the topology alone would let a job take parts of slices.

A job of N slices' worth of nodes that may use only N leaf switches has N whole slices. Slurm drops that
limit once the job has waited for `max_switch_wait`, so we raise that, and cap other jobs at the old value.
"""

from importlib import resources

from slurm_tpu.config.schema import Config
from slurm_tpu.core.site import JOB_SUBMIT, Site
from slurm_tpu.render import topology
from slurm_tpu.render.blocks import block, ended

SWITCH_WAIT = 365 * 86400
_WAIT_KEY = "max_switch_wait="
_SLURMS_SWITCH_WAIT = 300


def is_needed(config: Config, site: Site) -> bool:
    """With TopoOptional, Slurm ignores the topology for a job that names no number of switches."""
    optional = topology.is_needed(config) and "topooptional" in site.get("TopologyParam").lower()
    return optional or any(pool.slices_per_job > 1 for pool in config.pools.values())


def site_runs_lua(site: Site) -> bool:
    return any(name.removeprefix("job_submit/") == "lua" for name in site.values("JobSubmitPlugins"))


def scheduler_parameters(site: Site) -> str:
    kept = [each for each in site.values("SchedulerParameters") if not each.lower().startswith(_WAIT_KEY)]
    return ",".join([*kept, f"{_WAIT_KEY}{max(SWITCH_WAIT, _site_switch_wait(site))}"])


def job_submit_files(config: Config, site: Site) -> dict[str, str]:
    if not is_needed(config, site):
        return {}
    pools = "".join(
        f'  ["{name}"] = {{hosts = {pool.shape.hosts}, most = {pool.slices_per_job}, '
        f"cpus = {pool.declared_cpus}}},\n"
        for name, pool in config.pools.items()
    )
    ours = (
        f"local pools = {{\n{pools}}}\n"
        f"local our_wait, site_wait = {SWITCH_WAIT}, {_site_switch_wait(site)}\n\n"
        + (resources.files(__package__) / "templates" / JOB_SUBMIT).read_text(encoding="utf-8")
    )
    theirs = site.files.get(JOB_SUBMIT, "")
    if not theirs.strip():
        return {JOB_SUBMIT: theirs + block(ours, "--")}
    # Most scripts end with a `return`, which nothing may follow, so the site's becomes a function's body.
    # Lua skips a `#!` only on the first line.
    lines = ended(theirs).splitlines(keepends=True)
    start = 1 if theirs.startswith("#") else 0
    opening = block("local function slurm_tpu_site_script(...)", "--")
    call = "slurm_tpu_site_script(...)\n" if site_runs_lua(site) else ""
    closing = block(f"end\n{call}\n{ours}", "--")
    return {JOB_SUBMIT: "".join([*lines[:start], opening, *lines[start:], closing])}


def _site_switch_wait(site: Site) -> int:
    waits = (each.lower().removeprefix(_WAIT_KEY) for each in site.values("SchedulerParameters"))
    return next((int(wait) for wait in waits if wait.isdecimal()), _SLURMS_SWITCH_WAIT)
