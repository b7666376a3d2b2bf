"""A job's processes on this host. They are found without the controller, which may not answer."""

import os
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from slurm_tpu.worker.node import Node
from slurm_tpu.worker.processes import peer_of, stat_of

_BATCH_STEP = 0xFFFFFFFB
_FIRST_SPECIAL_STEP = 0xFFFFFFF0
_LONGEST_SCRIPT = 4 * 2**20


class Process(NamedTuple):
    pid: int
    parent: int
    name: str
    began: float

    @classmethod
    def of(cls, pid: int) -> "Process | None":
        """None once it has exited."""
        with suppress(OSError):
            stat = stat_of(Path(f"/proc/{pid}"))
            return None if stat.has_exited else cls(pid, stat.parent, stat.name, stat.began)
        return None

    @property
    def alive(self) -> bool:
        now = Process.of(self.pid)
        return now is not None and now.began == self.began

    @property
    def environ(self) -> dict[str, str]:
        with suppress(OSError):
            entries = os.fsdecode(Path(f"/proc/{self.pid}/environ").read_bytes()).split("\0")
            return dict(entry.partition("=")[::2] for entry in entries)
        return {}

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            if self.alive:
                os.kill(self.pid, number)


def batch_jobs(node: Node) -> list[int]:
    """Those whose scripts run here."""
    return [job for job, step in _sockets(node) if step == _BATCH_STEP]


def of_script(node: Node, job: int) -> list[Process]:
    """The batch script, and then all that it has started on this host outside of steps."""
    return _below(path for key, path in _sockets(node).items() if key == (job, _BATCH_STEP))


def of_steps(node: Node, job: int) -> list[Process]:
    sockets = _sockets(node).items()
    return _below(path for (its, step), path in sockets if its == job and step < _FIRST_SPECIAL_STEP)


def script_text(node: Node, job: int) -> str:
    with (
        suppress(OSError),
        node.machine.path(f"{node.spool_dir}/job{job:05}/slurm_script").open("rb") as file,
    ):
        return os.fsdecode(file.read(_LONGEST_SCRIPT))
    return ""


def _sockets(node: Node) -> dict[tuple[int, int], Path]:
    """Each slurmstepd listens in the spool directory, under the numbers of its job and step."""
    name = re.compile(rf"{re.escape(node.name)}_(\d+)\.(\d+)(\.\d+)?")
    paths = node.machine.path(node.spool_dir).glob(f"{node.name}_*")
    return {(int(it[1]), int(it[2])): path for path in paths if (it := name.fullmatch(path.name))}


def _below(sockets: Iterable[Path]) -> list[Process]:
    """The descendants of these slurmstepds: parents before children, and the older before the younger."""
    parents = set(filter(None, map(_listener, sockets)))
    pids = (int(folder.name) for folder in Path("/proc").glob("[0-9]*"))
    everyone = sorted(filter(None, map(Process.of, pids)), key=lambda it: (it.began, it.pid))
    found = []
    while children := [it for it in everyone if it.parent in parents]:
        found += children
        parents = {it.pid for it in children}
    return [it for it in found if it.name != "slurmstepd"]


def _listener(path: Path) -> int | None:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(2)
        probe.connect(str(path))
        return peer_of(probe).pid
    return None
