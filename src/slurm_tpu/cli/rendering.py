"""What `render`, `plan` and `apply` must know of the installation."""

import sys
import sysconfig
from pathlib import Path

import click

from slurm_tpu.cli.options import FilePath
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.hooks import Hook
from slurm_tpu.core.site import OLDEST_SLURM, Version, written_version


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


def supported(version: Version) -> Version:
    if version < OLDEST_SLURM:
        raise UsageError(f"Slurm {written_version(version)} is too old: 22.05 or later is needed")
    return version
