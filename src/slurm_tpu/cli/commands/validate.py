"""`slurm-tpu validate`."""

import os
from pathlib import Path

import click

from slurm_tpu.cli.options import FilePath, config_option
from slurm_tpu.cli.output import say, warn
from slurm_tpu.config.load import load
from slurm_tpu.config.location import named_path, source_path
from slurm_tpu.config.rules import warnings
from slurm_tpu.core.text import count


@click.command()
@click.argument("file", required=False, type=FilePath())
@config_option
def command(file: Path | None, config_path: Path | None) -> None:
    """Check the config, and list its errors.

    This reads the file that you edit, never the copy that `apply` keeps, and contacts nothing.
    """
    path = source_path(named_path(file, config_path), os.environ)
    config = load(path)
    for warning in warnings(config):
        warn(f"{path}: warning: {warning}")
    pools = config.pools.values()
    slices, nodes = sum(pool.slices for pool in pools), sum(pool.slices * pool.shape.hosts for pool in pools)
    say(f"{path} is valid: {count(len(pools), 'pool')}, {count(slices, 'slice')}, {count(nodes, 'node')}")
