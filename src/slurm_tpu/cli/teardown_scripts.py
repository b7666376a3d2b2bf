"""What the two `destroy_*.py` scripts share: slurm-gcp's flags, and doing without a config file."""

import os
import re
from pathlib import Path

import click

from slurm_tpu.cli.choosing import insist_on_this_cluster
from slurm_tpu.config.load import load
from slurm_tpu.config.location import active_path
from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import UsageError


def _cluster_name(text: str) -> str:
    """An impossible name would match nothing, and so look like a teardown that worked."""
    if not re.fullmatch(r"[a-z][a-z0-9-]*", text):
        advice = "it has lower-case letters, digits and hyphens" if text else "is a variable unset?"
        raise UsageError(f"{text!r} is not a cluster's name; {advice}")
    return text


cluster_argument = click.argument("cluster", type=_cluster_name)
project_option = click.option(
    "--project_id", "--project-id", metavar="PROJECT", help="The project. Default: the config's."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
debug_option = click.option("-d", "--debug", is_flag=True, help="Log each request and reply.")


def config_if_any(project: str | None, option: Path | None) -> Config | None:
    """A config that was named must load. With a project, there need not be one."""
    if project is not None and not re.fullmatch(r"[a-z0-9][a-z0-9.:-]*", project):
        raise UsageError(f"--project_id: {project!r} is not a project's id")
    insist_on_this_cluster(option)
    path = active_path(option, os.environ)
    if option or os.environ.get("SLURM_TPU_CONFIG") or path.exists():
        return load(path)
    if project is None:
        raise UsageError(f"there is no {path}; give --project_id, or name a config with --config")
    return None
