"""From a bare host to a Slurm node, stage by stage. Every stage may run again."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from slurm_tpu.worker import (
    admins,
    bundle,
    chips,
    commands,
    identity,
    inherited,
    key,
    mounts,
    names,
    packages,
    services,
    stepd,
    upgrades,
    users,
)
from slurm_tpu.worker.errors import Failure, PermanentFailure
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.metadata import Metadata
from slurm_tpu.worker.node import Node
from slurm_tpu.worker.settings import HOME, METADATA_KEY, Settings

T = TypeVar("T")

_LONGEST_PAUSE = 15
_SLOW = 60
_REPORT_TIMEOUT = 75
_SCRIPT = f"{HOME}/site-script"
_JOINED = "/run/slurm-tpu/joined"
_NO_NAMES = "there is neither libnss_slurm nor libnss_systemd, so jobs' users and groups have no names"


@dataclass
class Stages:
    """Runs each stage until it works or `timeout` seconds have passed."""

    timeout: float = 120
    now: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep

    def run(self, name: str, stage: Callable[..., T], *args: object) -> T:
        logging.info("stage %s", name)
        deadline, pause = self.now() + self.timeout, 1.0
        while True:
            try:
                return stage(*args)
            except Exception as error:  # Whatever it is, the controller must hear of it.
                message = f"{name}: {error if isinstance(error, Failure | OSError) else repr(error)}"
                if isinstance(error, PermanentFailure) or self.now() + pause > deadline:
                    raise Failure(message) from error
                logging.warning("%s (trying again)", message)
            self.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)


def boot(machine: Machine, metadata: Metadata, stages: Stages) -> None:
    if machine.path(_JOINED).exists():
        logging.info("this host has already joined since it booted")
        return
    try:
        warnings = _join(machine, metadata, stages)
    except Failure as error:
        _report(metadata, stages, "failed", " ".join(str(error).split())[:1000])
        raise
    for warning in warnings:
        logging.warning("%s", warning)
    _report(metadata, stages, "warning", "; ".join(warnings))
    _report(metadata, stages, "failed", "")
    machine.write(_JOINED, "")


def _report(metadata: Metadata, stages: Stages, kind: str, text: str) -> None:
    """The metadata server can be briefly unavailable, and it limits writes by the minute."""
    try:
        replace(stages, timeout=_REPORT_TIMEOUT).run("report", metadata.report, kind, text)
    except Failure as error:
        logging.warning("the controller will not hear of this: %s", error)


@contextmanager
def _reported_if_slow(metadata: Metadata, stage: str) -> Iterator[None]:
    """Reports a slow stage while it runs: one that hangs never fails, and its log goes with the slice."""
    reported = threading.Event()

    def report(text: str) -> None:
        reported.set()
        with suppress(Failure):
            metadata.report("slow", text)

    timer = threading.Timer(_SLOW, report, [stage])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        if reported.is_set():
            report("")


def _join(machine: Machine, metadata: Metadata, stages: Stages) -> list[str]:
    def run(name: str, stage: Callable[..., T], *args: object) -> T:
        with _reported_if_slow(metadata, name):
            return stages.run(name, stage, *args)

    run("upgrades", upgrades.stop_unattended_upgrades, machine)
    settings = run("settings", _read_settings, metadata)
    stages.timeout = settings.timeout
    me = run("identity", identity.identify, metadata, settings)
    run("names", names.publish, machine, "slice", dict(settings.addresses) | me.addresses)
    if settings.renumber_admins:  # Before the mounts, which may hide their homes.
        run("admins", admins.renumber_admins, machine)
    if settings.bundle and settings.bundle.url.startswith("gs://"):  # It may bring gcsfuse.
        run("slurm", bundle.unpack, machine, metadata, settings.bundle)
    mount = partial(mounts.mount, offline=bool(settings.bundle))
    warnings = [me.warning, *(run("mounts", mount, machine, each) for each in settings.mounts)]
    provide_slurm = partial(run, "slurm", packages.provide_slurm, machine, metadata, settings)
    prefix = settings.slurm_prefix or provide_slurm()
    run("key", key.install_key, machine, metadata, settings)
    run("users", users.add_slurm_user, machine, settings)
    spool_dir = services.for_node(settings.spool_dir, me.name)
    has_nss = run("users", users.enable_nss_slurm, machine, prefix, me.name, spool_dir)
    has_userdb = not has_nss and run("users", users.enable_nss_systemd, machine)
    run("chips", chips.check_chips, machine, settings.chips)
    run("chips", chips.limit_logs, machine)
    for script in filter(None, (settings.script, settings.pool_script)):
        run("script", _run_script, machine, script, me.name)
    if settings.slurm_prefix:  # Only now, since the script may have installed libraries that it needs.
        provide_slurm()
    if settings.skip_node_scripts:
        run("inherited", inherited.skip_scripts, machine, settings.needs)
    warnings.append(run("inherited", inherited.check, machine, settings.needs, prefix))
    warnings.append(run("commands", commands.install, machine, prefix))
    run("chips", chips.remember, machine)  # Only now, since the script may have set the chips up.
    zone = run("identity", identity.zone, metadata)
    warnings.append(run("slurmd", stepd.install, machine, settings, prefix, zone))
    controller = run("controller", services.choose_controller, settings)
    slurm_conf = settings.slurm_conf or services.FETCHED_CONF
    node = Node(machine, me.name, prefix, slurm_conf, settings.multislice, settings.clear_leftovers)
    run("slurmd", services.start, node, settings, controller, metadata.host, has_userdb)
    logging.info("%s has joined the cluster", me.name)
    return [warning for warning in (*warnings, "" if has_nss or has_userdb else _NO_NAMES) if warning]


def _read_settings(metadata: Metadata) -> Settings:
    text = metadata.get(f"attributes/{METADATA_KEY}")
    if not text:
        raise Failure(f"the metadata has no {METADATA_KEY}")
    return Settings.from_json(text)


def _run_script(machine: Machine, script: str, node: str) -> None:
    machine.write(_SCRIPT, script if script.startswith("#!") else f"#!/bin/bash -e\n{script}", 0o700)
    # systemd gives root's services no HOME, which git and many installers insist on.
    output = machine.run(_SCRIPT, timeout=1800, env={"SLURM_TPU_NODE": node, "HOME": "/root"})
    for line in output.splitlines():
        logging.info("script: %s", line)
