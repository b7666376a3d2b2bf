"""The TPU chips, and the files that libtpu shares between all users."""

import json
import os
import re
import struct
from contextlib import suppress

from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.machine import Machine

LOCK = "/tmp/libtpu_lockfile"
DEVICE = re.compile(r"/dev/(accel|vfio/)\d+")
LOGS = "/tmp/tpu_logs"
_LOG_SPACE = 2**30
_AT_BOOT = "/run/slurm-tpu/chips.json"
_PCI = "/sys/bus/pci/devices"
_GOOGLE = 0x1AE0
_TPU_MODELS = (0x27, 0x5E, 0x62, 0x63, 0x6F, 0x76)
"""v2 and v3, v4, v5p, v5e, v6e and TPU7x. The network card is Google's too."""


def check_chips(machine: Machine, expected: int) -> None:
    found = len(_device_files(machine))
    if found < expected:
        raise Failure(
            f"the host shows {found} of {expected} TPU devices; check that the pool's runtime suits its chips"
        )


def remember(machine: Machine) -> None:
    """What the host shows before its first job, for later checks to compare with."""
    machine.write(_AT_BOOT, json.dumps({"files": _device_files(machine), "pci": _on_the_bus(machine)}))


def what_is_missing(machine: Machine) -> str:
    """It opens no chip, and so cannot disturb a job."""
    had, files, pci = json.loads(machine.read(_AT_BOOT)), _device_files(machine), _on_the_bus(machine)
    missing = [f"{file} is gone" for file in had["files"] if file not in files]
    missing += [f"PCI device {address} does not answer" for address in had["pci"] if address not in pci]
    return ", ".join(missing)


def why_one_cannot_be_opened(machine: Machine) -> str:
    for file in _device_files(machine):
        try:
            os.close(os.open(machine.path(file), os.O_RDWR | os.O_NONBLOCK))
        except OSError as error:
            return f"{file} cannot be opened, though no process has it: {error.strerror}"
    return ""


def _device_files(machine: Machine) -> list[str]:
    files = [*machine.root.glob("dev/accel[0-9]*")] or [*machine.root.glob("dev/vfio/[0-9]*")]
    return sorted(f"/{file.relative_to(machine.root)}" for file in files)


def _on_the_bus(machine: Machine) -> list[str]:
    """`config` asks the device itself, and reads as all ones if that is dead. `vendor` is only a copy."""
    addresses = []
    for device in machine.path(_PCI).glob("*"):
        with suppress(OSError, struct.error), (device / "config").open("rb", buffering=0) as config:
            vendor, model = struct.unpack("<HH", config.read(4))
            if vendor == _GOOGLE and model in _TPU_MODELS:
                addresses.append(device.name)
    return sorted(addresses)


def limit_logs(machine: Machine) -> None:
    """libtpu never removes a log, and a full boot disk would stop slurmd. So the logs get a file system."""
    share_logs(machine)
    if not os.path.ismount(machine.path(LOGS)):
        machine.run(
            "mount", "-t", "tmpfs", "-o", f"size={_LOG_SPACE},mode=1777,nosuid,nodev", "tpu_logs", LOGS
        )


def prune_logs(machine: Machine) -> None:
    """Leaves half the space for the next step's logs, by removing the oldest."""
    # By descriptor, and only plain files: users can put links there, and this runs as root.
    folder = os.open(machine.path(LOGS), os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        files = {it.name: it.stat() for it in os.scandir(folder) if it.is_file(follow_symlinks=False)}
        used = 0
        for name in sorted(files, key=lambda name: -files[name].st_mtime):
            used += files[name].st_size
            if used > _LOG_SPACE // 2:
                os.unlink(name, dir_fd=folder)
    finally:
        os.close(folder)


def share_logs(machine: Machine) -> None:
    """Otherwise the folder belongs to the first job's user, and the next user's job cannot write there."""
    logs = machine.path(LOGS)
    if logs.is_symlink() or logs.is_file():
        logs.unlink()
    with suppress(FileExistsError):
        logs.mkdir()
    folder = os.open(logs, os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        os.fchown(folder, os.getuid(), os.getgid())
        os.fchmod(folder, 0o1777)
    finally:
        os.close(folder)
