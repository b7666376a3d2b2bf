"""The TPU chips, and the files that libtpu shares between all users."""

import os
import re
from contextlib import suppress

from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.machine import Machine

LOCK = "/tmp/libtpu_lockfile"
DEVICE = re.compile(r"/dev/(accel|vfio/)\d+")
_LOGS = "/tmp/tpu_logs"
_LOG_SPACE = 2**30


def check_chips(machine: Machine, expected: int) -> None:
    found = len([*machine.root.glob("dev/accel[0-9]*")] or [*machine.root.glob("dev/vfio/[0-9]*")])
    if found < expected:
        raise Failure(
            f"the host shows {found} of {expected} TPU devices; check that the pool's runtime suits its chips"
        )


def limit_logs(machine: Machine) -> None:
    """libtpu never removes a log, and a full boot disk would stop slurmd. So the logs get a file system."""
    share_logs(machine)
    if not os.path.ismount(machine.path(_LOGS)):
        machine.run(
            "mount", "-t", "tmpfs", "-o", f"size={_LOG_SPACE},mode=1777,nosuid,nodev", "tpu_logs", _LOGS
        )


def prune_logs(machine: Machine) -> None:
    """Leaves half the space for the next step's logs, by removing the oldest."""
    # By descriptor, and only plain files: users can put links there, and this runs as root.
    folder = os.open(machine.path(_LOGS), os.O_DIRECTORY | os.O_NOFOLLOW)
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
    logs = machine.path(_LOGS)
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
