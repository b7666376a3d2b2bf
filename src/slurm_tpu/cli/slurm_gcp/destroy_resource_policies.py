"""`destroy_resource_policies.py`, which takes the flags of slurm-gcp's script of that name."""

import time
from collections.abc import Mapping

import click

from slurm_tpu.admin.policies import Selection, delete_leftovers, find_leftovers
from slurm_tpu.cli import logs
from slurm_tpu.cli.main import run
from slurm_tpu.cli.output import fail_if_any, say
from slurm_tpu.cli.progress import progress
from slurm_tpu.cli.retries import ReportingRetry
from slurm_tpu.cli.slurm_gcp.arguments import Call, plain_name, teardown_script
from slurm_tpu.cli.wiring import site_and_slurm
from slurm_tpu.core.cloud import Progress
from slurm_tpu.core.names import controller_label
from slurm_tpu.gcp.cloud import connect

NAME = "destroy_resource_policies.py"
LONGEST_WAIT = 600


@teardown_script
@click.option(
    "-p",
    "--partition",
    type=plain_name,
    metavar="NAME",
    help="Only those of this pool, or slurm-gcp nodeset.",
)
def command(call: Call, partition: str | None) -> None:
    """Delete CLUSTER's unused resource policies and instance templates in every region, without asking.

    They are those with its ownership labels, and the placement policies that slurm-gcp named for it.
    Exits 1 if any remains or a region cannot be listed.
    """
    if call.debug:
        logs.start(NAME, debug=True)
    cloud = connect(call.project, call.cloud, retry=ReportingRetry(), trace=call.debug)
    site, _ = site_and_slurm(None)
    controller = controller_label(site.cluster_name, site.controllers[0]) if site.controllers else None
    with progress("looking in every region"):
        found = find_leftovers(cloud, Selection(call.cluster, partition, controller))
    remaining = dict(found.kept)
    if not call.dry_run:
        with progress("deleting"):
            remaining |= delete_leftovers(cloud, found.unused, time.time() + LONGEST_WAIT, _show_progress)
    for link in found.unused:
        if link not in remaining:
            say(f"{'would delete' if call.dry_run else 'deleted'} {link}")
    problems = [f"{link} remains: {reason}" for link, reason in remaining.items()]
    problems += [f"could not list everything: {fault}" for fault in found.unreadable]
    fail_if_any(problems)
    if not found.unused:
        say(f"{call.cluster} has no resource policies or templates to delete")


def _show_progress(operations: Mapping[str, Progress]) -> None:
    if pending := sum(bool(it.operations) for it in operations.values()):
        click.echo(f"waiting for {pending} of {len(operations)} deletions", err=True)


def main() -> None:
    run(command, NAME)
