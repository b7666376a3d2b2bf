"""Options, and kinds of value, that several commands share."""

from pathlib import Path
from typing import Any

import click

EMPTY = "it is empty; is a variable unset?"


class FilePath(click.Path):
    """click would take an empty word for the working directory."""

    def __init__(self, **checks: Any) -> None:
        super().__init__(path_type=Path, **checks)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":
            self.fail(EMPTY, param, ctx)
        return super().convert(value, param, ctx)


config_option = click.option(
    "--config",
    "config_path",
    type=FilePath(),
    metavar="FILE",
    help="The config file. Default: $SLURM_TPU_CONFIG, or slurm-tpu.yaml beside slurm.conf.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
