"""Every file that Slurm needs for a config."""

from pathlib import Path

from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.site import (
    GRES_CONF,
    INCLUDE_NAME,
    JOB_SUBMIT,
    TOPOLOGY_CONF,
    TOPOLOGY_YAML,
    Site,
    Version,
)
from slurm_tpu.render.blocks import without_blocks
from slurm_tpu.render.conflicts import conflicts
from slurm_tpu.render.epilog import epilog_files
from slurm_tpu.render.gres import detects_everywhere, gres_conf
from slurm_tpu.render.include import cluster_settings, include
from slurm_tpu.render.job_submit import job_submit_lua
from slurm_tpu.render.prolog import prolog_files
from slurm_tpu.render.scheduling import Topology, choose
from slurm_tpu.render.topology import topology_conf
from slurm_tpu.render.topology_yaml import topology_yaml


def render(config: Config, site: Site, version: Version, program_dir: Path) -> dict[str, str]:
    """The text of each file that belongs beside slurm.conf, by name. `program_dir` holds the three hooks.

    A shared file that has additions we no longer need is returned without them, and so may be empty.
    """
    scheduling = choose(config, site, version)
    settings = cluster_settings(config, site, version, program_dir, scheduling)
    if problems := list(conflicts(config, site, version, scheduling, settings)):
        raise UsageError(*problems)
    theirs = {name: without_blocks(text) for name, text in site.files.items()}
    files = {
        INCLUDE_NAME: include(config, site, version, scheduling, settings),
        **{name: text for name, text in theirs.items() if text != site.files[name]},
        **prolog_files(config, site, version),
        **epilog_files(config, site, version),
    }
    if scheduling.topology is Topology.OWN:
        files[TOPOLOGY_YAML] = topology_yaml(config, site)
    if scheduling.topology is Topology.TREE:
        files[TOPOLOGY_CONF] = topology_conf(config, site, scheduling, theirs.get(TOPOLOGY_CONF, ""))
    if scheduling.submit_filter:
        files[JOB_SUBMIT] = job_submit_lua(config, site, version, scheduling, theirs.get(JOB_SUBMIT, ""))
    if detects_everywhere(site):
        files[GRES_CONF] = gres_conf(config, theirs[GRES_CONF])
    return files
