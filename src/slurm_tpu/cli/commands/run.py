"""`slurm-tpu run`."""

import os

import click

from slurm_tpu.core.errors import Error, UsageError
from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.launch import Misuse, launch


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND [ARG]...")
def command(words: tuple[str, ...]) -> None:
    """Run a command once on each host of a job's slices.

    Use it in an sbatch script or under salloc, in place of srun. Each task gets the MEGASCALE_* variables
    that join the slices. If one task fails, the others are ended.
    """
    try:
        launch(words, os.environ)
    except Misuse as error:
        raise UsageError(str(error)) from None
    except Failure as error:
        raise Error(str(error)) from None
