"""The state database's file. Whatever is wrong with it, work goes on: it is replaced, or kept in memory."""

import logging
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from math import inf
from pathlib import Path
from typing import TypeVar

from slurm_tpu.core.clock import Clock
from slurm_tpu.state.migrations import STEPS

log = logging.getLogger(__name__)

T = TypeVar("T")

RETRY_DISK_AFTER = 60
STALE_AFTER = 60
"""A process that has not written for this long cannot know whether others have tried and failed."""


class _TooNew(sqlite3.OperationalError):
    pass


class Database:
    """The file is opened for each transaction, so one that is deleted or replaced is noticed at once."""

    def __init__(self, path: Path, clock: Clock, *, writable: bool) -> None:
        self.path, self._clock, self._writable = path, clock, writable
        self._spare: sqlite3.Connection | None = None
        self._spare_until, self._written_at = 0.0, -inf
        self.problem = ""
        """What is wrong with the file, or was in the latest transaction that found anything wrong."""

    def transact(self, work: Callable[[sqlite3.Connection], T], *, writes: bool = False) -> T:
        """Whoever writes holds the lock, and so only a write migrates the file."""
        if self._spare is None or self._may_try_the_disk_again(writes):
            try:
                if writes and (self._spare or self._may_be_stale):
                    # A full disk can still be read, and may even take a small write.
                    self._on_disk_or_afresh(_try_a_write, writes)
                if writes and self._spare:
                    self._on_disk_or_afresh(_forget_what_is_stale, writes)
                result = self._on_disk_or_afresh(work, writes)
            except (sqlite3.Error, OSError) as error:
                self._fall_back(error)
            else:
                self._spare, self._written_at = None, self._clock.monotonic() if writes else self._written_at
                return result
        assert self._spare is not None
        with self._spare:
            return work(self._spare)

    def take_problem(self) -> str:
        """The problem, which is forgotten unless it lasts."""
        problem = self.problem
        if self._spare is None:
            self.problem = ""
        return problem

    def _may_try_the_disk_again(self, writes: bool) -> bool:
        """For a writer only a write can show that the disk is back."""
        return (writes or not self._writable) and self._clock.monotonic() >= self._spare_until

    @property
    def _may_be_stale(self) -> bool:
        return self._clock.monotonic() > self._written_at + STALE_AFTER

    def _on_disk_or_afresh(self, work: Callable[[sqlite3.Connection], T], writes: bool) -> T:
        try:
            return self._on_disk(work, writes)
        except sqlite3.DatabaseError as error:
            if not (self._writable and _is_damage(error)):
                raise
            aside = self.path.with_name(f"{self.path.name}.corrupt-{int(self._clock.time())}")
            self.path.rename(aside)
            self.path.with_name(f"{self.path.name}-journal").unlink(missing_ok=True)
            self.report(
                f"the state database was corrupt ({error}) and is now {aside}. A new one has been started: "
                "history, cooldowns and pauses are lost, but no slice or job is harmed"
            )
            return self._on_disk(work, writes)

    def _on_disk(self, work: Callable[[sqlite3.Connection], T], writes: bool) -> T:
        if self._writable:
            self.path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
        with closing(self._connect() if self._writable or self.path.exists() else _in_memory()) as disk:
            version = _format(disk)
            outdated = version < len(STEPS) and not (self._writable and (writes or version == 0))
            with closing(_in_memory(disk)) if outdated else nullcontext(disk) as connection:
                _migrate(connection)
                with connection:
                    return work(connection)

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, timeout=30)

    def _fall_back(self, error: Exception) -> None:
        self._spare_until = self._clock.monotonic() + RETRY_DISK_AFTER
        if self._spare is None:
            self._spare = _in_memory()
            with suppress(sqlite3.Error, OSError):
                if self.path.exists():
                    with closing(self._connect()) as disk:
                        copy = _in_memory() if _is_damage(error) else _in_memory(disk)
                    if self._writable and self._may_be_stale:
                        with copy:
                            _forget_what_is_stale(copy)
                    self._spare = copy
        fix = "upgrade slurm-tpu" if isinstance(error, _TooNew) else "check its disk for room and its owner"
        if self._writable:
            what = f"cannot write the state database {self.path} ({error})"
            self.report(f"{what}; {fix}. Going on from memory")
        else:
            fix = fix if os.access(self.path, os.R_OK) else "run this as SlurmUser or root"
            self.report(f"cannot read the state database {self.path} ({error}); {fix}")

    def report(self, problem: str) -> None:
        self.problem = problem
        log.error("%s", problem)


def _try_a_write(connection: sqlite3.Connection) -> None:
    connection.execute("REPLACE INTO notes VALUES ('room', hex(randomblob(32768)))")


def _forget_what_is_stale(connection: sqlite3.Connection) -> None:
    """While the file could not be written, slices came and went. Its old deadlines would fail sound ones."""
    where = "json_object('location', json_extract(record, '$.location'))"
    connection.execute(f"UPDATE slices SET record = {where} WHERE json_valid(record)")
    connection.execute("DELETE FROM locations")


def _is_damage(error: Exception) -> bool:
    return type(error) is sqlite3.DatabaseError or "no such" in str(error)


def _in_memory(original: sqlite3.Connection | None = None) -> sqlite3.Connection:
    connection = sqlite3.connect(":memory:")
    if original:
        original.backup(connection)
    _migrate(connection)
    return connection


def _format(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _migrate(connection: sqlite3.Connection) -> None:
    if (version := _format(connection)) > len(STEPS):
        raise _TooNew(f"its format is version {version}, and this release knows {len(STEPS)}")
    if version < len(STEPS):
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            # Another process may have been first.
            for step in STEPS[_format(connection) :]:
                step(connection)
            connection.execute(f"PRAGMA user_version = {len(STEPS)}")
