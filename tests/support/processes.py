"""Finding what a private cluster has left running."""

from contextlib import suppress
from pathlib import Path


def processes_in(directory):
    """The names of the processes that work in it, or whose arguments or environment name it."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            text = b"".join((process / part).read_bytes() for part in ("cmdline", "environ"))
            if bytes(directory) in text + bytes((process / "cwd").readlink()):
                found.append((process / "comm").read_text().strip())
    return found
