"""`slurm-tpu bundle`."""

import os
from contextlib import nullcontext, suppress
from pathlib import Path

import click

from slurm_tpu.admin.bundle import archive, publishing
from slurm_tpu.admin.bundle.contents import find_contents
from slurm_tpu.admin.bundle.suitability import misfits
from slurm_tpu.cli.options import FilePath, config_option
from slurm_tpu.cli.output import say, warn
from slurm_tpu.cli.privileges import as_slurm_user
from slurm_tpu.cli.progress import progress
from slurm_tpu.config.load import load
from slurm_tpu.config.location import applied_path, slurm_conf_path, source_path
from slurm_tpu.config.partial import load_partially
from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import Error, Problem, UsageError
from slurm_tpu.core.site import Site
from slurm_tpu.gcp.cloud import connect
from slurm_tpu.gcp.retry import Retry
from slurm_tpu.slurm.bundle_record import BundleRecord, read_record, write_record
from slurm_tpu.slurm.conf import read_site
from slurm_tpu.slurm.inherited import read_needs
from slurm_tpu.slurm.version import parse_version, version_printed_by
from slurm_tpu.worker.bundle import Manifest
from slurm_tpu.worker.services import FETCHED_CONF
from slurm_tpu.worker.versions import version_in

DEFAULT_OUT = Path("slurm-tpu-bundle.tar.gz")


@click.command()
@config_option
@click.option(
    "--out",
    type=FilePath(dir_okay=False),
    metavar="FILE",
    help=f"Write the archive here. Default, without --upload: {DEFAULT_OUT}.",
)
@click.option("--upload", is_flag=True, help="Store it in worker.bundle, and give it to each new slice.")
@click.option(
    "--from",
    "made",
    type=FilePath(exists=True, dir_okay=False),
    metavar="FILE",
    help="Upload this archive, made on another node, instead of packing one.",
)
def command(config_path: Path | None, out: Path | None, upload: bool, made: Path | None) -> None:
    """Pack this machine's Slurm and munge for the workers.

    Packing works on the controller or on a compute node, and needs no config. Uploading is for the
    controller. Run it again whenever Slurm is upgraded.
    """
    if made and (out or not upload):
        raise UsageError("--from goes with --upload, and without --out")
    path = _config_file(config_path)
    config, site = load(path) if upload or config_path else None, _site(needed=upload)
    folder = _folder(config, site) if config and upload else None
    content = archive.read_archive(made) if made else _pack(site, load_partially(path).slurm.bin_dir)
    manifest = archive.manifest_of(content, str(made))
    say(f"Slurm {manifest.version}, {len(manifest.plugins)} plugins, {len(content) / 1e6:.1f} MB")
    for need in read_needs(site, parse_version(manifest.version) or (0, 0), configless=False):
        if need.kind == "plugin" and need.path not in manifest.plugins:
            warn(f"warning: the bundle lacks {need}; {need.fix}")
    if out or not upload:
        publishing.save(out or DEFAULT_OUT, content)
        say(f"wrote {out or DEFAULT_OUT}")
    if config and folder:
        _upload(config, site, folder, content, manifest)


def _config_file(option: Path | None) -> Path:
    """The file that people edit, if there is one, since the upload comes before its `apply`."""
    source, applied = source_path(option, os.environ), applied_path(os.environ)
    return applied if not (option or source.exists()) and applied.exists() else source


def _site(*, needed: bool) -> Site:
    """A configless node has its slurm.conf in another place."""
    conf = slurm_conf_path(os.environ)
    if needed or conf.exists():
        return read_site(conf)
    return read_site(Path(FETCHED_CONF)) if Path(FETCHED_CONF).exists() else Site()


def _folder(config: Config, site: Site) -> str:
    folder = config.worker.bundle_folder(config.project)
    if not folder:
        key = "slurm_prefix" if config.worker.slurm_prefix else "packages"
        raise UsageError(f"workers get their Slurm from worker.{key}; remove that to use a bundle")
    if not os.access(site.slurm_conf.parent, os.W_OK):
        raise Error(f"cannot write in {site.slurm_conf.parent}; run this as root, on the controller")
    return folder


def _pack(site: Site, bin_dir: Path | None) -> bytes:
    with progress("packing Slurm and its libraries"):
        contents = find_contents(site, bin_dir)
        for note in contents.notes:
            warn(f"warning: {note}")
        return archive.pack(contents)


def _upload(config: Config, site: Site, folder: str, content: bytes, manifest: Manifest) -> None:
    controller = version_in(version_printed_by("sinfo", config.slurm.bin_dir)) or manifest.version
    found = list(misfits(manifest, config, site, controller))
    if unfit := [check.detail for check in found if check.status == "fail"]:
        raise Error(*(Problem(it, "make the bundle on a node of this cluster") for it in unfit))
    for check in found:
        warn(f"warning: {check.detail}")
    record = BundleRecord(publishing.place_in(folder, content, manifest), manifest)
    # The bucket's roles belong to the credentials that the hooks have.
    with (
        as_slurm_user(site, ()) if folder.startswith("gs://") else nullcontext(),
        progress(f"uploading to {folder}"),
    ):
        project = connect(config.project, config.cloud, retry=Retry(within=30)).project
        changed = publishing.store(project, record.file, content)
    previous = None
    with suppress(Error):  # A damaged record is replaced.
        previous = read_record(site.slurm_conf)
    if record != previous:
        write_record(site.slurm_conf, record)
    if changed or record != previous:
        say(f"uploaded {record.file.url}; each slice created from now on gets it")
    else:
        say(f"unchanged: workers already get {record.file.url}")
