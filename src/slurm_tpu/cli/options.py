"""Options that several commands share."""

from pathlib import Path

import click

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The config file. Default: $SLURM_TPU_CONFIG, or slurm-tpu.yaml beside slurm.conf.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
