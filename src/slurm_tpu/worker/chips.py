"""The TPU chips, and the files that libtpu shares between all users."""

import os
import re
from contextlib import suppress

from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.machine import Machine

LOCK = "/tmp/libtpu_lockfile"
DEVICE = re.compile(r"/dev/(accel|vfio/)\d+")
_LOGS = "/tmp/tpu_logs"


def check_chips(machine: Machine, expected: int) -> None:
    found = len([*machine.root.glob("dev/accel[0-9]*")] or [*machine.root.glob("dev/vfio/[0-9]*")])
    if found < expected:
        raise Failure(f"the host shows {found} of {expected} chips; check that the pool's runtime suits them")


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
