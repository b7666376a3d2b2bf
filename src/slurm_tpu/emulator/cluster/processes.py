"""Slurm's programs, and daemons that cannot outlive their owner."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

KEEPER = Path(__file__).with_name("keeper.py")
PACKAGES = "slurmctld slurmd slurm-client munge"
SLURM_TPU = (sys.executable, "-m", "slurm_tpu")


class ClusterError(OSError):
    """The private cluster cannot run."""


def program(name: str) -> str:
    """Daemons are in sbin, which an ordinary user's PATH lacks."""
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/local/sbin", "/usr/sbin"])
    if found := shutil.which(name, path=path):
        return found
    raise ClusterError(f"{name} is not installed; install Slurm and munge (Debian: apt install {PACKAGES})")


class Daemon:
    def __init__(self, command: Sequence[str | Path], log: Path, environ: Mapping[str, str]) -> None:
        self.name, self.log = Path(command[0]).name, log
        with log.open("ab") as output:
            self._keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", KEEPER, *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environ,
                cwd=log.parent,
                start_new_session=True,
            )

    @property
    def running(self) -> bool:
        return self._keeper.poll() is None

    def wait_until(self, ready: Callable[[], object], timeout: float = 60) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            if not self.running or time.monotonic() > deadline:
                last = self.log.read_text(errors="replace").splitlines()[-10:]
                raise ClusterError("\n".join([f"{self.name} did not start; its log ends:", *last]))
            time.sleep(0.02)

    def stop(self, timeout: float = 15) -> None:
        """Lets it save its state first."""
        self._keeper.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._keeper.wait(timeout)
        self.kill()

    def kill(self) -> None:
        """Returns when it and all that it started are gone."""
        assert self._keeper.stdin
        self._keeper.stdin.close()
        self._keeper.wait(60)
