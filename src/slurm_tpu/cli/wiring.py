"""From a config file to a `Cluster`, with real adapters."""

import logging
import os
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from slurm_tpu.cli import logs
from slurm_tpu.cli.privileges import become_slurm_user
from slurm_tpu.cli.targets import cluster_mismatch
from slurm_tpu.config.load import load
from slurm_tpu.config.location import active_path, slurm_conf_path
from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import Error
from slurm_tpu.core.site import Site
from slurm_tpu.core.text import printable
from slurm_tpu.gcp.cloud import connect
from slurm_tpu.gcp.retry import ONCE, Retry
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.slurm.conf import read_site
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.probe import answering
from slurm_tpu.slurm.programs import NoPrograms, Programs
from slurm_tpu.state.lock import Lock
from slurm_tpu.state.store import StateStore

log = logging.getLogger(__name__)


def site_and_slurm(bin_dir: Path | None) -> tuple[Site, Controller]:
    """Without slurm.conf we cannot tell this controller from its clone, so Slurm counts as unreadable."""
    try:
        site = read_site(slurm_conf_path(os.environ))
    except Error as error:
        return Site(), Controller(NoPrograms(str(error)))
    return site, Controller(Programs(bin_dir, os.environ))


def build(config: Config, *, writes: bool, retry: Retry = ONCE, trace: bool = False) -> Cluster:
    site, slurm = site_and_slurm(config.slurm.bin_dir)
    cloud = connect(config.project, config.cloud, retry=retry, trace=trace)
    store = StateStore(config.state_dir, time, writable=writes)
    return Cluster(config, site, slurm, cloud, store, Lock(config.state_dir, time), time, answering)


class Live:
    """Each call returns the cluster as its files describe it now, or with the last valid config."""

    def __init__(
        self, option: Path | None, *, writes: bool, retry: Retry = ONCE, trace: bool = False
    ) -> None:
        self._option = option
        self._wire = partial(build, writes=writes, retry=retry, trace=trace)
        self._stamp = self._stamps()
        self._cluster = self._build()

    def __call__(self) -> Cluster:
        if (stamp := self._stamps()) != self._stamp:
            self._stamp = stamp
            try:
                self._cluster = self._build()
            except Error as error:
                log.error("keeping the config as it was: %s", error)
        elif not self._cluster.site.settings:
            # Read slurm.conf again: the unreadable file may be one that it includes, which we do not watch.
            site, slurm = site_and_slurm(self._cluster.config.slurm.bin_dir)
            self._cluster = replace(self._cluster, site=site, slurm=slurm) if site.settings else self._cluster
        return self._cluster

    def _build(self) -> Cluster:
        return self._wire(load(active_path(self._option, os.environ)))

    def _stamps(self) -> list[object]:
        return [_stamp(active_path(self._option, os.environ)), _stamp(slurm_conf_path(os.environ))]


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return path, status.st_ino, status.st_size, status.st_ctime_ns


def for_reading(option: Path | None, *, retry: Retry = ONCE, trace: bool = False) -> Live:
    """For a command that only looks: it takes no lock, and writes neither the state database nor the log."""
    live = Live(option, writes=False, retry=retry, trace=trace)
    _warn_of_another_cluster(option)
    logs.discard()
    become_slurm_user(live().site, ())
    return live


def for_acting(
    option: Path | None,
    program: str,
    *,
    debug: bool = False,
    trace: bool = False,
    terminal: int = logging.ERROR,
) -> Live:
    """For a command that reconciles. What is logged at the level `terminal` or above is also printed."""
    live = Live(option, writes=True, trace=trace)
    _warn_of_another_cluster(option)
    config = live().config
    become_slurm_user(live().site, (config.state_dir, config.log_dir))
    logs.start("slurm-tpu", debug=debug, terminal=terminal)
    logs.to_file(program, config.log_dir)
    return live


def _warn_of_another_cluster(option: Path | None) -> None:
    """Not through `cli.output`: the hooks import this module, and have no use for rich."""
    if mismatch := cluster_mismatch(option):
        print(f"slurm-tpu: warning: going by the applied config: {printable(mismatch)}", file=sys.stderr)
