"""Which process holds the lock. It writes its id into the lock's file, and the kernel must agree."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_WIDTH = 40


class Holder(NamedTuple):
    pid: int
    since: float
    """On the monotonic clock, which all processes of a host share."""
    stopped: bool


def write_holder(descriptor: int, since: float) -> None:
    """On a full or read-only disk, the holder stays unknown."""
    with suppress(OSError):
        os.pwrite(descriptor, f"{os.getpid()} {since:.3f}".ljust(_WIDTH).encode(), 0)


def erase_holder(descriptor: int) -> None:
    """Otherwise a process that takes the lock again could seem to have held it all along."""
    with suppress(OSError):
        os.pwrite(descriptor, b" " * _WIDTH, 0)


def read_holder(path: Path) -> Holder | None:
    """None if nobody holds it, or a process on another host does, or one that is not ours."""
    with suppress(OSError, ValueError):
        pid, since = path.read_text().split()
        granted = rf"^\d+: FLOCK +\w+ +WRITE +{int(pid)} +\w+:\w+:{path.stat().st_ino} "
        if re.search(granted, Path("/proc/locks").read_text(), re.MULTILINE):
            state = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()[0]
            return Holder(int(pid), float(since), stopped=state in "Tt")
    return None
