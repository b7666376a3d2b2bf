"""The lock under which one reconcile runs at a time. The kernel frees it when its holder dies."""

import fcntl
import logging
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from slurm_tpu.core.clock import Clock
from slurm_tpu.core.errors import Error
from slurm_tpu.core.text import span
from slurm_tpu.state.holder import Holder, erase_holder, read_holder, write_holder

log = logging.getLogger(__name__)

LOCK_NAME = "reconcile.lock"
FORMAT_1_LOCK_NAME = "lock"
UNWRITABLE = "/proc/sys/kernel/ostype"
"""Not even root can open this for writing."""
TIMEOUT = 900
LONGEST_HOLD, LONGEST_STOP = 600, 60
"""Our processes are safe to kill anywhere. One is, if it has held the lock for longer and others wait."""
LOOK_EVERY = 0.5


class Lock:
    def __init__(self, state_dir: Path, clock: Clock) -> None:
        self._dir, self._clock = state_dir, clock

    @contextmanager
    def held(self, timeout: float = TIMEOUT) -> Iterator[None]:
        descriptor = self._open()
        try:
            self._wait_for(descriptor, timeout)
            with _ctrl_z_put_off():
                try:
                    write_holder(descriptor, self._clock.monotonic())
                    yield
                finally:
                    erase_holder(descriptor)
                    fcntl.flock(descriptor, fcntl.LOCK_UN)
        finally:
            os.close(descriptor)

    def problem(self) -> str:
        """Why nothing can be created or deleted now, if so."""
        holder = read_holder(self._dir / LOCK_NAME)
        if holder is None or not (holder.stopped or self._has_overstayed(holder)):
            return ""
        state = "is stopped" if holder.stopped else "is still at work"
        held = span(self._clock.monotonic() - holder.since)
        return f"process {holder.pid} has held the lock for {held} and {state}, so no slice can come or go"

    def _wait_for(self, descriptor: int, timeout: float) -> None:
        began = looked_at = self._clock.monotonic()
        reported: set[Holder] = set()
        while not _take(descriptor):
            now = self._clock.monotonic()
            if now >= began + timeout:
                raise Error(
                    f"another slurm-tpu process has held the lock in {self._dir} for {span(timeout)}; "
                    f"find it with `fuser -v {self._dir}/{LOCK_NAME}` and end it"
                )
            if now >= looked_at + LOOK_EVERY:
                looked_at = now
                self._deal_with(read_holder(self._dir / LOCK_NAME), reported)
            self._clock.sleep(0.02)

    def _deal_with(self, holder: Holder | None, reported: set[Holder]) -> None:
        if holder is None:
            return
        if holder not in reported and (problem := self.problem()):
            reported.add(holder)
            limit = span(LONGEST_STOP if holder.stopped else LONGEST_HOLD)
            log.error("%s; it is killed at %s, unless it belongs to another user", problem, limit)
        if self._has_overstayed(holder):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(holder.pid, signal.SIGKILL)

    def _has_overstayed(self, holder: Holder) -> bool:
        return self._clock.monotonic() >= holder.since + (LONGEST_STOP if holder.stopped else LONGEST_HOLD)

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


@contextmanager
def _ctrl_z_put_off() -> Iterator[None]:
    """The process stops once the block has ended. SlurmUser could not kill a stopped command of root's."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTSTP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
