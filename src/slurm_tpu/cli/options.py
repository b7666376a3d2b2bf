"""Options, and kinds of value, that several commands share."""

import sys
import sysconfig
from pathlib import Path
from typing import Any

import click

from slurm_tpu.core.hooks import Hook

EMPTY = "it is empty; is a variable unset?"


class FilePath(click.Path):
    """Rejects an empty argument, which click would take to mean the working directory."""

    def __init__(self, **checks: Any) -> None:
        super().__init__(path_type=Path, **checks)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":
            self.fail(EMPTY, param, ctx)
        return super().convert(value, param, ctx)


_CONFIG_HELP = "The config file. Default: $SLURM_TPU_CONFIG, or slurm-tpu.yaml beside slurm.conf."
config_option = click.option("--config", "config_path", type=FilePath(), metavar="FILE", help=_CONFIG_HELP)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")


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
