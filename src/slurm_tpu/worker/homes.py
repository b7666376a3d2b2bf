"""Mounting the site's /home without hiding Google's runtime folder, which libtpu's services read."""

import os
import time
from collections.abc import Callable

from slurm_tpu.worker.machine import Machine

HOMES = "/home"
_RUNTIME = "/home/tpu-runtime"
_KEPT = "/run/slurm-tpu/tpu-runtime"
_BESIDE = "/mnt/slurm-tpu-home"
_CLOUD_INIT = "cloud-final.service"
_CLOUD_INIT_TIME = 60
_LINKED = (
    "the share for /home has no folder tpu-runtime, and root may not make one, so it is mounted on "
    f"{_BESIDE} and the homes are links; make that empty folder in the share"
)


def mount_homes(machine: Machine, mount: Callable[[], None]) -> str:
    """`mount` mounts the share on /home. Returns a warning, or nothing."""
    if os.path.ismount(machine.path(_BESIDE)):
        return _link_homes(machine)
    if not os.path.ismount(machine.path(HOMES)):
        _await_cloud_init(machine)
        if machine.path(_RUNTIME).is_dir():
            _bind(machine, _RUNTIME, _KEPT)
        mount()
    if not machine.path(_KEPT).exists():
        return ""
    try:
        machine.path(_RUNTIME).mkdir(exist_ok=True)
    except OSError:
        _bind(machine, HOMES, _BESIDE)
        machine.run("umount", "--lazy", HOMES)
        return _link_homes(machine)
    _bind(machine, _KEPT, _RUNTIME)
    return ""


def _await_cloud_init(machine: Machine) -> None:
    """It writes in the image's own /home. Ubuntu orders the startup script after it, but not our own unit."""
    deadline = time.monotonic() + _CLOUD_INIT_TIME
    while machine.has_unit(_CLOUD_INIT) and time.monotonic() < deadline:
        if _CLOUD_INIT not in machine.run("systemctl", "list-jobs", "--no-legend", _CLOUD_INIT):
            return
        time.sleep(0.5)


def _link_homes(machine: Machine) -> str:
    for home in machine.path(_BESIDE).iterdir():
        local = machine.path(HOMES) / home.name
        if not os.path.lexists(local):
            local.symlink_to(home)
        elif home.is_dir():
            _bind(machine, f"{_BESIDE}/{home.name}", f"{HOMES}/{home.name}")
    return _LINKED


def _bind(machine: Machine, source: str, target: str) -> None:
    machine.path(target).mkdir(parents=True, exist_ok=True)
    if not machine.path(target).samefile(machine.path(source)):
        # Private, or a later mount on the one would appear on the other too.
        machine.run("mount", "--bind", "--make-private", source, target)
