"""`slurm-tpu init`."""

import os
from pathlib import Path
from typing import Any

import click

from slurm_tpu.admin.surroundings import settings_seen
from slurm_tpu.cli.options import FilePath
from slurm_tpu.cli.output import say, warn
from slurm_tpu.config.importing.convert import convert
from slurm_tpu.config.location import named_path, slurm_conf_path, source_path
from slurm_tpu.config.starter import starter
from slurm_tpu.core.errors import Error, UsageError
from slurm_tpu.slurm.conf import read_site


@click.command()
@click.argument("file", required=False, type=FilePath())
@click.option("--config", "config_path", type=FilePath(), metavar="FILE", help="The same as FILE.")
@click.option(
    "--from",
    "source",
    type=FilePath(),
    metavar="FILE",
    help="Convert slurm-gcp's config.yaml or a Cluster Toolkit blueprint.",
)
@click.option("--grant", is_flag=True, help="Start from a research grant: free chips, and a budget of 0.")
def command(file: Path | None, config_path: Path | None, source: Path | None, grant: bool) -> None:
    """Write a starter config, or convert one from slurm-gcp.

    The config is printed, or written to FILE, which must not exist yet. On a controller it gets the
    cluster's name, the site's own hooks, the restart command and the controller's address.

    A conversion names each setting that it left behind, and exits 1 if the result is not valid until you
    fill something in.
    """
    if grant and source:
        raise UsageError("--grant writes a starter and --from converts a config; choose one")
    target, seen = named_path(file, config_path), _seen_here()
    if not source:
        _deliver(starter(seen, grant=grant), target)
        return
    conversion = convert(source, seen)
    _deliver(conversion.text, target)
    for note in conversion.notes:
        warn(note)
    if not conversion.valid:
        raise Error("the new config is not valid yet; mend what is marked 'to do'")


def _seen_here() -> dict[str, Any]:
    slurm_conf = slurm_conf_path(os.environ)
    if not os.path.lexists(slurm_conf):
        return {}
    try:
        return settings_seen(read_site(slurm_conf), os.environ)
    except Error as error:
        warn(f"warning: nothing is filled in from slurm.conf: {error}")
        return {}


def _deliver(text: str, target: Path | None) -> None:
    if not target:
        click.echo(text, nl=False)
        return
    try:
        with target.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise UsageError(f"{target} exists, and is left as it is; name another file") from None
    except OSError as error:
        raise Error(f"{target}: cannot write it: {error.strerror}") from None
    say(f"Wrote {target}. Edit it, then check it with `slurm-tpu validate`.")
    if target.resolve() != (usual := source_path(None, os.environ)).resolve():
        say(f"Commands read {usual}, so move it there, or name it with --config.")
