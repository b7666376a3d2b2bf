"""Finding libtpu's start-up errors. This runs as the job's user, and so reads only what that user may."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from slurm_tpu.worker import chips
from slurm_tpu.worker.machine import Machine

_TAIL = 2**18
_MOST_LOGS = 64

_START_UP = re.compile(
    r"(TPU initialization failed|Failed to initialize TPU system|open\(/dev/(vfio|accel)"
    r"|Couldn't open (iommu group|device)).*"
)
_CANNOT_OPEN = re.compile(r"/dev/(vfio|accel)|iommu group|resource busy")
_NOT_THE_CHIPS = re.compile(
    r"already in use|lockfile"  # Another process has them.
    r"|INVALID_ARGUMENT|Invalid --|TPU_[A-Z]|No \w+ device found"  # The job's settings, or its libtpu.
    # Another host did not take part.
    r"|SliceBuilder|Mesh build|Failed to connect|GRPC|DEADLINE_EXCEEDED|UNAVAILABLE"
    r"|RESOURCE_EXHAUSTED|mmap|Permission denied|metadata"  # The job's limits and rights.
)
_ERROR_LEVEL = re.compile(r"[EF]\d{4} ")


def find(machine: Machine, since: float, outputs: Callable[[], Iterable[str]]) -> str:
    """An error from `since` on that may be the fault of a chip, or nothing.

    A script can print anything, so the files of `outputs` count only if libtpu itself has logged an error.
    """
    lines = [
        it for it in _last_lines(_logs(machine, since)) if _ERROR_LEVEL.match(it) or _START_UP.search(it)
    ]
    if lines and not any(map(_START_UP.search, lines)):
        lines += filter(_START_UP.search, _last_lines(map(machine.path, outputs())))
    errors = [match[0] for match in map(_START_UP.search, lines) if match]
    if cannot_open := next(filter(is_about_opening, errors), None):
        return cannot_open
    # One failure is often told in several lines, of which only one names the cause.
    return errors[0] if errors and not any(map(_NOT_THE_CHIPS.search, lines)) else ""


def is_about_opening(error: str) -> bool:
    """A sound chip gives such an error too, while another process has it."""
    return bool(_CANNOT_OPEN.search(error))


def _logs(machine: Machine, since: float) -> list[Path]:
    written = {}
    for file in machine.path(chips.LOGS).glob("*"):
        with suppress(OSError):
            status = file.lstat()
            if stat.S_ISREG(status.st_mode) and status.st_uid == os.getuid() and status.st_mtime >= since:
                written[file] = status.st_mtime
    return sorted(written, key=written.__getitem__)[-_MOST_LOGS:]


def _last_lines(files: Iterable[Path]) -> Iterator[str]:
    """Only plain files are read: a pipe would block, and lose what is read."""
    for file in files:
        with suppress(OSError):
            if file.is_file():
                with file.open("rb") as opened:
                    opened.seek(max(0, file.stat().st_size - _TAIL))
                    yield from opened.read(_TAIL).decode(errors="replace").splitlines()
