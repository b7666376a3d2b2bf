"""`slurm-tpu reimage`."""

from pathlib import Path

import click

from slurm_tpu.admin.repair import reimage
from slurm_tpu.cli import wiring
from slurm_tpu.cli.options import config_option
from slurm_tpu.cli.output import fail_if_any, say
from slurm_tpu.cli.progress import progress
from slurm_tpu.cli.targets import insist_on_this_cluster, named_slices


@click.command()
@click.argument("names", metavar="SLICE|POOL...", nargs=-1, required=True)
@config_option
def command(names: tuple[str, ...], config_path: Path | None) -> None:
    """Replace slices, once idle, with ones on the configured runtime.

    Running jobs finish first. A static slice comes back at once, and any other with its next job.
    """
    insist_on_this_cluster(config_path)
    current = wiring.for_acting(config_path, "reimage")
    with progress("reconciling"):
        chosen, done = reimage(current, {it for name in names for it in named_slices(name, current().fleet)})
    for s in chosen:
        jobs = ", ".join(s.job_ids)
        say(f"{s.id} will be deleted when job {jobs} has ended" if jobs else f"{s.id} is being deleted")
    fail_if_any(done.unreadable)
    if not chosen:
        say("nothing to replace: no such slice is up, and the next will have the configured runtime")
