"""`slurm-tpu unpause`."""

from pathlib import Path

import click

from slurm_tpu.admin.repair import unpause
from slurm_tpu.cli import wiring
from slurm_tpu.cli.options import config_option
from slurm_tpu.cli.output import fail_if_any, say
from slurm_tpu.cli.progress import progress
from slurm_tpu.cli.targets import known_pool


@click.command()
@click.argument("pools", metavar="[POOL]...", nargs=-1)
@config_option
def command(pools: tuple[str, ...], config_path: Path | None) -> None:
    """Let paused or cooling pools create slices again.

    With no POOL, all of them.
    """
    current = wiring.for_acting(config_path, "unpause")
    configured = current().fleet.pools
    with progress("reconciling"):
        closed, done = unpause(current, [known_pool(name, configured) for name in pools] or list(configured))
    for name, why in closed.items():
        if why or pools:
            say(f"{name} is open again; it was {why}" if why else f"{name} was not paused")
    if not pools and not any(closed.values()):
        say("no pool was paused")
    fail_if_any(done.unreadable)
