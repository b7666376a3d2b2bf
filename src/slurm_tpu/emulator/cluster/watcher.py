"""A worker's real preemption watcher, as a process beside an emulated host's slurmd.

Its standard input stands in for the metadata server: a line is the notice. It ends when that closes.
"""

import logging
import os
import subprocess
import sys
import threading
from pathlib import Path

from slurm_tpu.emulator.cluster.processes import program
from slurm_tpu.worker import preemption
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.metadata import Metadata
from slurm_tpu.worker.node import Node

_preempted, _waiting = threading.Event(), b"waiting\n"


class Watcher:
    def __init__(
        self, slurm_conf: Path, name: str, spool: Path, address: tuple[str, int], notice: int
    ) -> None:
        arguments = (slurm_conf, name, spool, *address, notice)
        with (slurm_conf.parent / "log" / f"watcher-{name}.log").open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, *map(str, arguments)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={key: value for key, value in os.environ.items() if key.startswith(("PATH", "PYTHON"))},
                start_new_session=True,
            )
        self._listens = False

    def wait_until_it_listens(self) -> None:
        assert self._process.stdout
        self._listens = self._listens or self._process.stdout.readline() == _waiting

    def give_notice(self) -> None:
        assert self._process.stdin
        if self._process.poll() is None:
            self._process.stdin.write(b"\n")

    def shut_down(self) -> None:
        """As systemd does first."""
        self._process.terminate()

    def kill(self) -> None:
        with self._process:
            self._process.kill()


class _Metadata(Metadata):
    def get(self, path: str) -> str:
        """An emulated host shuts down only after a notice."""
        return "TRUE"

    def wait_for(self, path: str, wanted: str) -> None:
        os.write(1, _waiting)
        _preempted.wait()


def _read_notices() -> None:
    while os.read(0, 1):
        _preempted.set()
    os._exit(0)


def main(slurm_conf: str, name: str, spool: str, address: str, port: str, notice: str) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    threading.Thread(target=_read_notices, daemon=True).start()
    prefix = str(Path(program("scontrol")).parent.parent)
    node = Node(Machine(Path("/")), name, prefix, slurm_conf, spool_dir=spool, notice=int(notice))
    preemption.watch(_Metadata("", ""), node, (address, int(port)))


if __name__ == "__main__":
    main(*sys.argv[1:])
