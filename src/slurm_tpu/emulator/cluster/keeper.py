"""Runs a command, and kills all that descends from it when it exits or when standard input closes.

Slurm's daemons detach their children, so no process group holds them. Standard input is a pipe from the
owner, which closes however the owner ends. SIGTERM is passed on. This file is run as a script.
"""

import contextlib
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Iterator

PR_SET_CHILD_SUBREAPER = 36


def children() -> Iterator[int]:
    for pid in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208 (pathlib doubles the start-up time)
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(pid)


def kill_descendants() -> None:
    """Parents die first, so none can report a child's death. Their orphans then become our children."""
    while pids := list(children()):
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        for pid in pids:
            os.waitpid(pid, 0)


def main(command: list[str]) -> int:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    no_input = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
    defaults = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGTERM)
    child = os.posix_spawn(command[0], command, os.environ, file_actions=no_input, setsigdef=defaults)

    def send(number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, number)

    def kill_when_abandoned() -> None:
        os.read(0, 1)
        send(signal.SIGKILL)

    signal.signal(signal.SIGTERM, lambda number, frame: send(number))
    threading.Thread(target=kill_when_abandoned, daemon=True).start()
    while (ended := os.wait())[0] != child:
        pass
    kill_descendants()
    return os.waitstatus_to_exitcode(ended[1])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
