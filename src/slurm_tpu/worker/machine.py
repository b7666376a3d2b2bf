"""The host's files and programs. All are found under one root, which tests replace."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from slurm_tpu.worker.errors import Failure

_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")


@dataclass(frozen=True)
class Machine:
    root: Path

    def path(self, path: str) -> Path:
        return self.root / path.lstrip("/")

    def read(self, path: str) -> str:
        """Nothing, if the file is missing."""
        try:
            return self.path(path).read_text(errors="surrogateescape")
        except FileNotFoundError:
            return ""

    def write(self, path: str, content: str | bytes, mode: int = 0o644) -> None:
        """Replaces a file atomically. Only its owner can read it until `mode` is set."""
        target = self.path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=target.parent, delete=False) as draft:
            draft.write(content if isinstance(content, bytes) else os.fsencode(content))
            os.fchmod(draft.fileno(), mode)
        Path(draft.name).replace(target)

    def accounts(self) -> dict[str, int]:
        """The uid of each user in /etc/passwd."""
        rows = (line.split(":") for line in self.read("/etc/passwd").splitlines())
        return {row[0]: int(row[2]) for row in rows if len(row) > 2 and row[2].isdecimal()}

    def has_unit(self, unit: str) -> bool:
        return any(self.path(f"{top}/systemd/system/{unit}").exists() for top in ("/lib", "/usr/lib"))

    def which(self, program: str) -> str | None:
        candidates = [program] if "/" in program else [f"{folder}/{program}" for folder in _PATH]
        return next((found for found in candidates if shutil.which(self.path(found))), None)

    def run(self, program: str, *args: str, timeout: float = 60, env: Mapping[str, str] | None = None) -> str:
        """What the program printed."""
        found = self.which(program)
        if not found:
            raise Failure(f"{program} is not installed")
        # Not a pipe: a daemon that the program starts would hold it open.
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            try:
                status = subprocess.call(
                    [self.path(found), *args],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    timeout=timeout,
                    env={**os.environ, "PATH": ":".join(_PATH), "LC_ALL": "C.UTF-8", **(env or {})},
                )
            except subprocess.TimeoutExpired:
                raise Failure(f"{program} did not finish within {timeout:g}s") from None
            output.seek(0)
            text = output.read().strip()
        if status:
            raise Failure(f"{program} exited with {status}: {last_lines(text)}")
        return text


def last_lines(text: str) -> str:
    return "; ".join(text.strip().splitlines()[-3:])[-400:] or "no message"
