"""The lock under which one pass runs at a time. The kernel frees it when its holder dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from slurm_tpu.core.clock import Clock
from slurm_tpu.core.errors import Error
from slurm_tpu.core.text import span

LOCK_NAME = "lock"
PATIENCE = 900


class Lock:
    def __init__(self, state_dir: Path, clock: Clock) -> None:
        self._dir, self._clock = state_dir, clock

    @contextmanager
    def held(self, patience: float = PATIENCE) -> Iterator[None]:
        descriptor = self._open()
        try:
            deadline = self._clock.time() + patience
            while not _take(descriptor):
                if self._clock.time() >= deadline:
                    raise Error(
                        f"another slurm-tpu process has held the lock in {self._dir} for {span(patience)}; "
                        f"find it with `fuser -v {self._dir}/{LOCK_NAME}` and end it"
                    )
                self._clock.sleep(0.02)
            yield
        finally:
            os.close(descriptor)

    def _open(self) -> int:
        try:
            self._dir.mkdir(mode=0o750, parents=True, exist_ok=True)
            # NFS grants the lock only to a writer.
            return os.open(self._dir / LOCK_NAME, os.O_RDWR | os.O_CREAT, 0o600)
        except PermissionError as error:
            if os.path.lexists(self._dir / LOCK_NAME):
                raise Error(f"cannot open {error.filename}; run this as SlurmUser or root") from None
        except OSError:
            pass
        # A disk with no room for the file must not stop slices from being deleted.
        for directory in (self._dir, *self._dir.parents):
            with suppress(OSError):
                return os.open(directory, os.O_RDONLY)
        raise Error(f"cannot take a lock in {self._dir}; give it to SlurmUser, or change state_dir")


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
