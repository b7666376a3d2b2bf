"""The `slurm-tpu` command."""

import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from slurm_tpu.cli.examples import with_examples
from slurm_tpu.core.errors import Error, UsageError
from slurm_tpu.core.text import printable

SECTIONS = {
    "Trying it": ("demo", "emulator"),
    "Setting up": ("init", "validate", "setup", "bundle", "render", "plan", "apply", "doctor", "smoke-test"),
    "Running": ("sync",),
    "Looking": ("status", "list", "describe", "wait", "usage"),
    "Repairing": ("reimage", "unpause", "cleanup"),
    "Researchers": ("pools", "why", "run", "tensorboard"),
}


class Commands(click.Group):
    """`slurm-tpu NAME` is `command` in the module `cli.commands.NAME`, imported only when it is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in SECTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"slurm_tpu.cli.commands.{cmd_name.replace('-', '_')}")
        return with_examples(module.command, f"slurm-tpu {cmd_name}")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            commands = ((name, self.get_command(ctx, name)) for name in names)
            with formatter.section(title):
                formatter.write_dl([(name, cmd.get_short_help_str(70)) for name, cmd in commands if cmd])


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="slurm-tpu")
@click.option("--config", metavar="FILE", help="The config file; each command takes this too.")
def slurm_tpu(config: str | None) -> None:
    """Cloud TPU slices as ordinary nodes of a Slurm cluster."""
    if config == "":
        raise UsageError("--config is empty; is a variable unset?")
    if config:
        os.environ["SLURM_TPU_CONFIG"] = config


def run(command: click.Command, name: str, args: Sequence[str] | None = None) -> None:
    """The one place where an error becomes `prog: message` and an exit status."""
    # Python has None for a stream that was closed when we started, as by `>&-`.
    sys.stdout, sys.stderr = (it or Path(os.devnull).open("w") for it in (sys.stdout, sys.stderr))  # noqa: SIM115
    try:
        with_examples(command, name).main(args, prog_name=name)
    except (Error, OSError) as error:
        for line in str(error).splitlines():
            click.echo(f"{name}: {printable(line)}", err=True)
        sys.exit(error.exit_status if isinstance(error, Error) else 1)


def main() -> None:
    run(slurm_tpu, "slurm-tpu")
