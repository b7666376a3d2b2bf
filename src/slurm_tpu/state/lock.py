"""The lock under which one reconcile runs at a time. The kernel frees it when its holder dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from slurm_tpu.core.clock import Clock
from slurm_tpu.core.errors import Error
from slurm_tpu.core.text import span

LOCK_NAME = "reconcile.lock"
FORMAT_1_LOCK_NAME = "lock"
UNWRITABLE = "/proc/sys/kernel/ostype"
"""Not even root can open this for writing."""
TIMEOUT = 900


class Lock:
    def __init__(self, state_dir: Path, clock: Clock) -> None:
        self._dir, self._clock = state_dir, clock

    @contextmanager
    def held(self, timeout: float = TIMEOUT) -> Iterator[None]:
        descriptor = self._open()
        try:
            deadline = self._clock.time() + timeout
            while not _take(descriptor):
                if self._clock.time() >= deadline:
                    raise Error(
                        f"another slurm-tpu process has held the lock in {self._dir} for {span(timeout)}; "
                        f"find it with `fuser -v {self._dir}/{LOCK_NAME}` and end it"
                    )
                self._clock.sleep(0.02)
            yield
        finally:
            os.close(descriptor)

    def _open(self) -> int:
        try:
            self._dir.mkdir(mode=0o750, parents=True, exist_ok=True)
            self._shut_out_format_1()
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

    def _shut_out_format_1(self) -> None:
        """A process of release 0.1.0 that still runs would go on without the database, and undo our work.

        It does nothing while it cannot open its lock. We take that file over, and so wait for its holder.
        """
        old, barrier = self._dir / FORMAT_1_LOCK_NAME, self._dir / f".lock.{os.getpid()}"
        if old.exists() and not old.is_symlink():
            with suppress(OSError):
                os.link(old, self._dir / LOCK_NAME)
            with suppress(OSError):
                barrier.symlink_to(UNWRITABLE)
                barrier.replace(old)


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
