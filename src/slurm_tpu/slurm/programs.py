"""Running Slurm's client programs."""

import logging
import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from slurm_tpu.core.errors import Error, Problem
from slurm_tpu.core.site import USUAL_BIN_DIRS

log = logging.getLogger(__name__)

TIMEOUT = 60
JOBS_AT_ONCE = 1000
"""The most to name in one command."""
# People set these to change what the commands show, and we must see everything.
_PREFERENCES = ("SINFO_", "SQUEUE_", "SCONTROL_", "SLURM_CLUSTERS")
_NO_ANSWER = ("Unable to contact slurm controller", "Socket timed out", "Zero Bytes were transmitted")


class SlurmError(Error):
    """A command could not be run, or Slurm refused it."""


class NoAnswer(SlurmError):
    """slurmctld is down or overloaded, so the next command would wait in vain too."""


class Programs:
    def __init__(self, bin_dir: Path | None, environ: Mapping[str, str]) -> None:
        self._bin_dir = bin_dir
        self._path = str(bin_dir or os.pathsep.join(filter(None, (environ.get("PATH"), *USUAL_BIN_DIRS))))
        self._environ = {key: value for key, value in environ.items() if not key.startswith(_PREFERENCES)}
        self._environ["SLURM_TIME_FORMAT"] = "%s"
        self._environ["SLURM_BITSTR_LEN"] = "0"  # Otherwise a long list of array tasks is cut short.

    def find(self, program: str) -> str:
        found = shutil.which(program, path=self._path)
        if found is None:
            where = f"in {self._bin_dir}" if self._bin_dir else "on PATH"
            fix = "set slurm.bin_dir to the directory of Slurm's commands"
            raise SlurmError(Problem(f"{program} is not {where}", fix))
        return found

    def run(self, program: str, *args: str, check: bool = True, timeout: float = TIMEOUT) -> str:
        """The program's output. No shell is involved, so each argument stays what it is."""
        log.debug("running %.500s", shlex.join((program, *args)))
        try:
            done = subprocess.run(
                (self.find(program), *args),
                env=self._environ,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise NoAnswer(f"{program} got no answer in {timeout:g}s; is slurmctld running?") from None
        except OSError as error:
            raise SlurmError(f"cannot run {program}: {error.strerror}") from None
        if check and done.returncode:
            said = " ".join((done.stderr or done.stdout).decode(errors="replace").split())
            kind = NoAnswer if any(words in said for words in _NO_ANSWER) else SlurmError
            raise kind(f"{program} failed: {said or f'exit status {done.returncode}'}")
        return done.stdout.decode(errors="replace")


class NoPrograms(Programs):
    """For where Slurm is known to be out of reach, and asking would only be slow."""

    def __init__(self, why: str) -> None:
        super().__init__(None, {})
        self._why = why

    def find(self, program: str) -> str:
        raise SlurmError(self._why)
