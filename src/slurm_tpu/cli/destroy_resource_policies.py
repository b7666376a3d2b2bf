"""`destroy_resource_policies.py`, which takes the flags of slurm-gcp's script of that name."""

import logging
import os
import time
from collections.abc import Mapping
from pathlib import Path

import click

from slurm_tpu.cli.main import run
from slurm_tpu.cli.options import config_option
from slurm_tpu.cli.output import fail_if_any, say
from slurm_tpu.cli.patience import Aloud
from slurm_tpu.cli.teardown_scripts import (
    cluster_argument,
    config_if_any,
    debug_option,
    dry_run_option,
    project_option,
)
from slurm_tpu.config.location import slurm_conf_path
from slurm_tpu.config.schema import CloudConfig
from slurm_tpu.core.cloud import Progress
from slurm_tpu.core.errors import Error, UsageError
from slurm_tpu.core.names import controller_mark
from slurm_tpu.gcp.cloud import connect
from slurm_tpu.slurm.conf import read_site
from slurm_tpu.workflows.policies import Selection, delete_leftovers, find_leftovers

LONGEST_WAIT = 600


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@cluster_argument
@click.option("-p", "--partition", metavar="NAME", help="Only those of this pool, or slurm-gcp nodeset.")
@project_option
@dry_run_option
@debug_option
@config_option
def command(
    cluster: str,
    partition: str | None,
    project_id: str | None,
    dry_run: bool,
    debug: bool,
    config_path: Path | None,
) -> None:
    """Delete CLUSTER's unused resource policies and instance templates in every region, without asking.

    They are those with its ownership mark, and the placement policies that slurm-gcp named for it.
    Exits 1 if any remains or a region cannot be listed.
    """
    if partition == "":
        raise UsageError("--partition is empty; is a variable unset?")
    if debug:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("slurm_tpu").setLevel(logging.DEBUG)
    config = config_if_any(project_id, config_path)
    project = project_id or (config.project if config else "")
    cloud = connect(project, config.cloud if config else CloudConfig(), retry=Aloud(), trace=debug)
    found = find_leftovers(cloud, Selection(cluster, partition, _controller()))
    remaining = dict(found.kept)
    if not dry_run:
        remaining |= delete_leftovers(cloud, found.unused, time.time() + LONGEST_WAIT, _show_progress)
    for link in found.unused:
        if link not in remaining:
            say(f"{'would delete' if dry_run else 'deleted'} {link}")
    problems = [f"{link} remains: {reason}" for link, reason in remaining.items()]
    problems += [f"could not list everything: {fault}" for fault in found.unreadable]
    fail_if_any(problems)
    if not found.unused:
        say(f"{cluster} has no resource policies or templates to delete")


def _controller() -> str | None:
    try:
        site = read_site(slurm_conf_path(os.environ))
    except Error:
        return None
    return controller_mark(site.cluster_name, site.controllers[0]) if site.controllers else None


def _show_progress(operations: Mapping[str, Progress]) -> None:
    if pending := sum(bool(progress.operations) for progress in operations.values()):
        click.echo(f"waiting for {pending} of {len(operations)} deletions", err=True)


def main() -> None:
    run(command, "destroy_resource_policies.py")
