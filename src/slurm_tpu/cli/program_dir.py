"""Where the hooks are installed."""

import sys
import sysconfig
from pathlib import Path

import click

from slurm_tpu.cli.options import FilePath
from slurm_tpu.core.hooks import Hook


def installed_program_dir() -> Path:
    beside = Path(sys.argv[0]).resolve().parent
    return beside if (beside / Hook.RESUME.program).exists() else Path(sysconfig.get_path("scripts"))


program_dir_option = click.option(
    "--program-dir",
    type=FilePath(),
    callback=lambda _context, _option, given: (given or installed_program_dir()).absolute(),
    metavar="DIR",
    help="Where the controller has slurm-tpu-resume. Default: beside this program.",
)
