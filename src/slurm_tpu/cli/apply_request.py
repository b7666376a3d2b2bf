"""What `plan` and `apply` are asked to do, from the command line and the files that it names."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from slurm_tpu.admin.apply.proposal import Request
from slurm_tpu.cli import logs
from slurm_tpu.cli.privileges import as_slurm_user, make_public_directory
from slurm_tpu.cli.targets import insist_on_this_cluster
from slurm_tpu.cli.wiring import build
from slurm_tpu.config.load import load, load_with_content
from slurm_tpu.config.location import active_path, slurm_conf_path, source_path
from slurm_tpu.core.errors import Error
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.slurm.conf_dir import ConfDir
from slurm_tpu.slurm.daemon import Slurmctld
from slurm_tpu.slurm.version import installed_version, supported

_UNINSTALL_HELP = "Take slurm-tpu out of Slurm's files, and give the site's back as they were."
uninstall_option = click.option("--uninstall", is_flag=True, help=_UNINSTALL_HELP)


def read_request(option: Path | None, program_dir: Path, *, uninstall: bool, writes: bool) -> Request:
    if uninstall:
        insist_on_this_cluster(option)
    config, content = load_with_content((active_path if uninstall else source_path)(option, os.environ))
    conf = ConfDir(slurm_conf_path(os.environ).absolute())
    if not conf.slurm_conf.exists():
        raise Error(f"there is no {conf.slurm_conf}; run this on the controller, or set SLURM_CONF")
    version = installed_version(config.slurm.bin_dir)
    if version is None:
        raise Error("cannot run sinfo; set slurm.bin_dir to the directory of Slurm's commands")

    @contextmanager
    def in_force() -> Iterator[Cluster]:
        cluster = build(load(active_path(option, os.environ)), writes=writes)
        directories = (cluster.config.state_dir, cluster.config.log_dir) if writes else ()
        if writes and (metrics := cluster.config.sync.metrics_file):  # The sandboxed service cannot make it.
            make_public_directory(cluster.site, metrics.parent)
        with (
            as_slurm_user(cluster.site, directories),
            _logging_to(cluster.config.log_dir if writes else None),
        ):
            yield cluster

    slurmctld = Slurmctld(config.slurm.bin_dir, config.slurm.restart_command, dict(os.environ))
    kept = None if uninstall else content
    return Request(config, kept, conf, slurmctld, supported(version), program_dir, in_force)


@contextmanager
def _logging_to(log_dir: Path | None) -> Iterator[None]:
    """Close the log before becoming root again, or after a rotation root could create the new file."""
    logger = logging.getLogger("slurm_tpu")
    if log_dir:
        logs.start("slurm-tpu", terminal=logging.ERROR)
        logs.to_file("apply", log_dir)
    try:
        yield
    finally:
        for handler in logger.handlers:
            handler.close()
        logger.handlers = [logging.NullHandler()]
