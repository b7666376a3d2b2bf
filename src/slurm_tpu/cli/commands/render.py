"""`slurm-tpu render`."""

import grp
import os
import pwd
from dataclasses import replace
from pathlib import Path

import click

from slurm_tpu.cli.options import FilePath, config_option, program_dir_option
from slurm_tpu.cli.output import say, warn
from slurm_tpu.config.load import load
from slurm_tpu.config.location import LOG_NAME, slurm_conf_path, source_path
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.site import (
    INCLUDE_NAME,
    JOB_SUBMIT,
    LUA_PLUGIN,
    OLDEST_SLURM,
    SCRIPTS,
    SHARED_FILES,
    TOPOLOGY_YAML,
    YAML_PLUGIN,
    Site,
    Version,
)
from slurm_tpu.core.text import listed
from slurm_tpu.render.blocks import without_blocks
from slurm_tpu.render.files import render
from slurm_tpu.render.notes import shortcomings
from slurm_tpu.render.service import logrotate, sync_unit
from slurm_tpu.slurm.conf import read_site_with_files
from slurm_tpu.slurm.files import EXECUTABLE, READABLE, decoded, encoded, replace_file
from slurm_tpu.slurm.plugins import with_plugins
from slurm_tpu.slurm.version import installed_version, parse_version, supported


@click.command()
@config_option
@click.option("--out", type=FilePath(file_okay=False), metavar="DIR", help="Write every file here.")
@click.option(
    "--slurm-conf",
    type=FilePath(exists=True, dir_okay=False),
    metavar="FILE",
    help="The site's settings, to keep. Default: $SLURM_CONF or /etc/slurm/slurm.conf, if it exists.",
)
@click.option(
    "--conf-dir",
    type=FilePath(),
    metavar="DIR",
    help="Where the controller has slurm.conf, if --slurm-conf names a copy.",
)
@click.option("--slurm-version", metavar="YY.MM", help="Default: the installed Slurm's, or else 22.05.")
@click.option(
    "--print",
    "printed",
    type=click.Choice(["service", "logrotate"]),
    help="Instead of Slurm's lines, print the systemd unit of `sync` or the log's logrotate file.",
)
@program_dir_option
def command(
    config_path: Path | None,
    out: Path | None,
    slurm_conf: Path | None,
    conf_dir: Path | None,
    slurm_version: str | None,
    printed: str | None,
    program_dir: Path,
) -> None:
    """Print the lines that slurm.conf includes.

    With --out, write them as slurm-tpu.conf, with the topology and whatever else Slurm needs.
    """
    if printed and out:
        raise UsageError("--print writes no file; leave out --out")
    environ = {**os.environ, "SLURM_CONF": str(slurm_conf)} if slurm_conf else os.environ
    config = load(source_path(config_path, environ))
    slurm_conf = slurm_conf_path(environ)
    site = read_site_with_files(slurm_conf) if slurm_conf.exists() else Site()
    slurm_conf = (conf_dir / slurm_conf.name if conf_dir else slurm_conf).absolute()
    site = replace(site, slurm_conf=slurm_conf)
    if printed == "service":
        click.echo(sync_unit(config, site.slurm_user, slurm_conf, program_dir), nl=False)
        return
    if printed == "logrotate":
        log = config.log_dir / LOG_NAME
        click.echo(logrotate(log, site.slurm_user, _group_of(site.slurm_user)), nl=False)
        return
    version = _chosen(slurm_version) if slurm_version else installed_version(config.slurm.bin_dir)
    site, version = with_plugins(site, config.slurm.bin_dir), supported(version or OLDEST_SLURM)
    files = render(config, site, version, program_dir)
    for problem in shortcomings(config, site, version):
        warn(f"warning: {problem}")
    if site.plugins is None:
        for name, plugin in ((JOB_SUBMIT, LUA_PLUGIN), (TOPOLOGY_YAML, YAML_PLUGIN)):
            if files.get(name):
                warn(f"warning: check that the controller has the plugin {plugin}, which {name} needs")
    if out is None:
        click.echo(encoded(files.pop(INCLUDE_NAME)), nl=False)
        if needed := [name for name, text in files.items() if text]:
            warn(f"Slurm also needs {listed(needed)}: write them all with --out DIR")
        return
    _refuse_to_overwrite(out, files, site)
    out.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        if text:
            replace_file(out / name, text, EXECUTABLE if name in SCRIPTS else READABLE)
            say(f"wrote {out / name}")
        elif (out / name).exists():  # It held only our lines, and Slurm refuses an empty topology.yaml.
            (out / name).unlink()
            say(f"removed {out / name}")


def _group_of(user: str) -> str:
    try:
        return grp.getgrgid(pwd.getpwnam(user).pw_gid).gr_name
    except KeyError:
        return user


def _chosen(text: str) -> Version:
    if version := parse_version(text):
        return version
    raise UsageError(f"--slurm-version: {text} is not a Slurm release; write one such as 24.11")


def _refuse_to_overwrite(out: Path, files: dict[str, str], site: Site) -> None:
    """A shared file in `out` may hold someone's own lines, which are kept only if we read them."""
    for name in files.keys() & SHARED_FILES:
        if (out / name).exists():
            there = without_blocks(decoded((out / name).read_bytes()))
            if there.strip() not in ("", without_blocks(site.files.get(name, "")).strip()):
                fix = "choose another --out, or name the slurm.conf beside it with --slurm-conf"
                raise UsageError(f"{out / name} has lines that would be lost; {fix}")
