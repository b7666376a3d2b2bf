"""`destroy_nodes.py`, which takes the flags of slurm-gcp's script of that name."""

import logging
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click

from slurm_tpu.admin.cleanup import survey
from slurm_tpu.cli import logs, wiring
from slurm_tpu.cli.cleanup_dialog import carry_out
from slurm_tpu.cli.main import run
from slurm_tpu.cli.output import warn
from slurm_tpu.cli.progress import progress
from slurm_tpu.cli.slurm_gcp.arguments import Call, teardown_script
from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.hostlist import expand, fold
from slurm_tpu.core.names import SliceId, slices_named
from slurm_tpu.reconciler.cluster import Current
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.programs import NoPrograms

NAME = "destroy_nodes.py"


@teardown_script
@click.option("--target", metavar="A,B", multiple=True, help="Only these, by slice, node or cloud name.")
@click.option("--exclude", metavar="A,B", multiple=True, help="Not these, by slice, node or pool name.")
@click.option("--force", is_flag=True, help="Also slices that run jobs, or that another controller made.")
def command(call: Call, target: tuple[str, ...], exclude: tuple[str, ...], force: bool) -> None:
    """Delete CLUSTER's TPU slices in every zone, without asking.

    Exits 1 if any remains or a zone cannot be listed.
    """
    if not all(map(expand, target)):
        raise UsageError("--target is empty; is a variable unset?")
    cluster = call.cluster
    targets, exclusions = (expand(",".join(given).lower()) for given in (target, exclude))

    def destroy(current: Current) -> None:
        with progress("looking in every zone"):
            found = survey(current(), lambda _: True, orphans_only=False, force=force)
        # A name that could mean two slices excludes both, but targets only the likelier.
        targeted = {it[0] for it in _meanings(targets, cluster, found.known)} if targets else found.known
        chosen = targeted.difference(*_meanings(exclusions, cluster, found.known, pools=True))
        carry_out(current, found.only(lambda it: it in chosen), ask=False, dry_run=call.dry_run)

    logs.start(NAME, debug=call.debug, terminal=logging.ERROR)
    if call.is_local and call.dry_run:
        destroy(wiring.for_reading(call.config_path, trace=call.debug))
    elif call.is_local:
        destroy(wiring.for_acting(call.config_path, NAME, debug=call.debug, trace=call.debug))
    else:
        with tempfile.TemporaryDirectory() as state_dir:
            bare = Config.model_construct(
                cluster=cluster, project=call.project, state_dir=Path(state_dir), cloud=call.cloud, pools={}
            )
            no_slurm = Controller(NoPrograms(f"there is no config here for cluster {cluster}"))
            elsewhere = replace(wiring.build(bare, writes=True, trace=call.debug), slurm=no_slurm)
            destroy(lambda: elsewhere)


def _meanings(
    names: Sequence[str], cluster: str, slices: Collection[SliceId], *, pools: bool = False
) -> Iterator[list[SliceId]]:
    """For each name, the slices that it could mean. A match on a slice's name precedes one on a node's."""
    unknown = []
    for name in names:
        in_pool = [it for it in slices if pools and it.pool == name]
        if found := slices_named(name, slices, cluster) + in_pool:
            yield found
        else:
            unknown.append(name)
    if unknown:
        warn(f"{cluster} has no slice or node {fold(unknown)}")


def main() -> None:
    run(command, NAME)
