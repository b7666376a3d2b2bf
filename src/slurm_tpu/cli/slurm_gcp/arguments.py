"""What the two `destroy_*.py` scripts share: slurm-gcp's flags, and doing without a config file."""

import functools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from slurm_tpu.cli.options import EMPTY, config_option
from slurm_tpu.cli.targets import insist_on_this_cluster
from slurm_tpu.config.load import load
from slurm_tpu.config.location import active_path
from slurm_tpu.config.schema import CloudConfig, Config
from slurm_tpu.core.errors import UsageError


@dataclass(frozen=True)
class Call:
    """The shared arguments, with what this host's config adds to them."""

    cluster: str
    project: str
    cloud: CloudConfig
    is_local: bool
    """Whether this host's config, and so its Slurm and its state database, are that cluster's."""
    config_path: Path | None
    dry_run: bool
    debug: bool


def plain_name(text: str) -> str:
    """An impossible name would match nothing, and so look like a teardown that worked."""
    if not re.fullmatch(r"[a-z][a-z0-9-]*", text):
        advice = f"{text!r} is not one name of lower-case letters, digits and hyphens"
        raise click.BadParameter(advice if text else EMPTY)
    return text


def teardown_script(body: Callable[..., None]) -> click.Command:
    """The command that gives `body` a `Call`, and then its own options."""

    @click.command(context_settings={"help_option_names": ["-h", "--help"]})
    @click.argument("cluster", type=plain_name)
    @click.option("--project_id", "--project-id", metavar="PROJECT", help="Default: the config's.")
    @click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
    @click.option("-d", "--debug", is_flag=True, help="Log each request and reply.")
    @config_option
    @functools.wraps(body)
    def command(
        cluster: str, project_id: str | None, dry_run: bool, debug: bool, config_path: Path | None, **own: Any
    ) -> None:
        config = _config_if_any(project_id, config_path)
        project = project_id or (config.project if config else "")
        is_local = config is not None and (config.cluster, config.project) == (cluster, project)
        cloud = config.cloud if config else CloudConfig()
        body(Call(cluster, project, cloud, is_local, config_path, dry_run, debug), **own)

    return command


def _config_if_any(project: str | None, option: Path | None) -> Config | None:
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
