"""Every file that Slurm needs for a config."""

from dataclasses import replace
from pathlib import Path

from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.site import INCLUDE_NAME, Site, Version
from slurm_tpu.render.blocks import without_blocks
from slurm_tpu.render.conflicts import conflicts
from slurm_tpu.render.epilog import epilog_files
from slurm_tpu.render.include import cluster_settings, include
from slurm_tpu.render.job_submit import job_submit_files
from slurm_tpu.render.topology import topology_files


def render(config: Config, site: Site, version: Version, program_dir: Path) -> dict[str, str]:
    """The text of each file that belongs beside slurm.conf, by name. `program_dir` holds the three hooks.

    A shared file that has additions we no longer need is returned without them, and so may be empty.
    """
    own = {name: without_blocks(text) for name, text in site.files.items()}
    restored = {name: text for name, text in own.items() if text != site.files[name]}
    site = replace(site, files=own)
    settings = cluster_settings(config, site, version, program_dir)
    if problems := list(conflicts(config, site, settings)):
        raise UsageError(*problems)
    return {
        INCLUDE_NAME: include(config, site, version, settings),
        **restored,
        **epilog_files(config, site, version),
        **topology_files(config, site),
        **job_submit_files(config, site),
    }
