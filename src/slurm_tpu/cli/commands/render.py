"""`slurm-tpu render`."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import click

from slurm_tpu.cli.options import config_option
from slurm_tpu.cli.output import say, warn
from slurm_tpu.config.load import load
from slurm_tpu.config.location import slurm_conf_path, source_path
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.site import INCLUDE_NAME, OLDEST_SLURM, Site, Version
from slurm_tpu.render.blocks import without_blocks
from slurm_tpu.render.files import render
from slurm_tpu.slurm.conf import read_site_with_files
from slurm_tpu.slurm.version import installed_version, parse_version


@click.command()
@config_option
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="Write every file here."
)
@click.option(
    "--slurm-conf",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="The site's settings, to keep. Default: $SLURM_CONF or /etc/slurm/slurm.conf, if it exists.",
)
@click.option("--slurm-version", metavar="YY.MM", help="Default: the installed Slurm's, or else 22.05.")
@click.option(
    "--program-dir",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where the controller has slurm-tpu-resume. Default: beside this program.",
)
def command(
    config_path: Path | None,
    out: Path | None,
    slurm_conf: Path | None,
    slurm_version: str | None,
    program_dir: Path | None,
) -> None:
    """Print the lines that slurm.conf includes.

    With --out, write them as slurm-tpu.conf, with the topology and whatever else Slurm needs.
    """
    environ = {**os.environ, "SLURM_CONF": str(slurm_conf)} if slurm_conf else os.environ
    config = load(source_path(config_path, environ))
    slurm_conf = slurm_conf_path(environ)
    site = read_site_with_files(slurm_conf) if slurm_conf.exists() else Site()
    version = (
        _chosen(slurm_version) if slurm_version else installed_version(config.slurm.bin_dir) or OLDEST_SLURM
    )
    if version < OLDEST_SLURM:
        raise UsageError(f"Slurm {version[0]}.{version[1]:02} is too old: 22.05 or later is needed")
    files = render(config, site, version, (program_dir or installed_program_dir()).absolute())
    if out is None:
        click.echo(_encoded(files.pop(INCLUDE_NAME)), nl=False)
        if files:
            warn(f"Slurm also needs {' and '.join(files)}: write them all with --out DIR")
        return
    _refuse_to_overwrite(out, files, site)
    out.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        _replace(out / name, _encoded(text))
        say(f"wrote {out / name}")


def installed_program_dir() -> Path:
    beside = Path(sys.argv[0]).resolve().parent
    return beside if (beside / "slurm-tpu-resume").exists() else Path(sysconfig.get_path("scripts"))


def _chosen(text: str) -> Version:
    if version := parse_version(text):
        return version
    raise UsageError(f"--slurm-version: {text} is not a Slurm release; write one such as 24.11")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _refuse_to_overwrite(out: Path, files: dict[str, str], site: Site) -> None:
    """A shared file in `out` may hold someone's own lines, which are kept only if we read them."""
    for name in files.keys() - {INCLUDE_NAME}:
        if (out / name).exists():
            there = without_blocks((out / name).read_bytes().decode(errors="surrogateescape"))
            if there.strip() not in ("", without_blocks(site.files.get(name, "")).strip()):
                raise UsageError(
                    f"{out / name} has lines that would be lost; choose another --out, "
                    "or name the slurm.conf beside it with --slurm-conf"
                )


def _replace(path: Path, content: bytes) -> None:
    """In one step: slurmctld rereads job_submit.lua whenever it changes."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_bytes(content)
        draft.chmod(0o644)
        if path.exists():
            shutil.copymode(path, draft)
            if os.geteuid() == 0:
                os.chown(draft, path.stat().st_uid, path.stat().st_gid)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
