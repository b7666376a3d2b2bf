"""`slurm-tpu cleanup`."""

from pathlib import Path

import click

from slurm_tpu.admin.cleanup import survey
from slurm_tpu.cli import wiring
from slurm_tpu.cli.cleanup_dialog import carry_out
from slurm_tpu.cli.options import config_option, json_option
from slurm_tpu.cli.progress import progress
from slurm_tpu.cli.targets import insist_on_this_cluster, known_pool
from slurm_tpu.core.errors import UsageError


@click.command()
@config_option
@click.option("--pool", "pools", metavar="POOL", multiple=True, help="Tear down this pool. May be repeated.")
@click.option("--all", "everything", is_flag=True, help="Tear down every pool.")
@click.option("--force", is_flag=True, help="Also slices that run jobs, or that another controller made.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("--dry-run", is_flag=True, help="Only list.")
@json_option
def command(
    config_path: Path | None,
    pools: tuple[str, ...],
    everything: bool,
    force: bool,
    yes: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Delete orphaned slices, or tear pools down.

    It looks in every zone of the project, and exits 1 if anything remains or a zone cannot be read.
    """
    if pools and everything:
        raise UsageError("give --pool or --all, not both")
    insist_on_this_cluster(config_path)
    current = wiring.for_reading(config_path) if dry_run else wiring.for_acting(config_path, "cleanup")
    cluster = current()
    orphans_only = not (pools or everything)
    with progress("looking in every zone"):
        found = survey(
            cluster, lambda it: not pools or it.pool in pools, orphans_only=orphans_only, force=force
        )
    for name in pools:
        # A pool that has left the config is still a pool while it has slices.
        known_pool(name, {*cluster.store.state().pools, *(it.pool for it in found.known)})
    carry_out(current, found, ask=not yes, dry_run=dry_run, as_json=as_json)
