"""The ledger's file. Whatever is wrong with it, work goes on: it is replaced, or kept in memory."""

import logging
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from slurm_tpu.core.clock import Clock

log = logging.getLogger(__name__)

T = TypeVar("T")

MIGRATIONS = (
    """
    CREATE TABLE slices (pool TEXT, number INTEGER, record TEXT NOT NULL, PRIMARY KEY (pool, number));
    CREATE TABLE pools (name TEXT PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE places (api TEXT, zone TEXT, PRIMARY KEY (api, zone));
    CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE events (time REAL NOT NULL, pool TEXT, number INTEGER, kind TEXT, text TEXT);
    CREATE INDEX events_by_slice ON events (pool, number, time);
    CREATE TABLE lives (
        pool TEXT, number INTEGER, api TEXT, zone TEXT, began REAL, billed INTEGER, created REAL,
        chips INTEGER, powered REAL, booted REAL, ended REAL,
        PRIMARY KEY (pool, number, api, zone, began, billed)
    );
    CREATE INDEX lives_by_end ON lives (ended);
    CREATE TABLE uses (
        pool TEXT, number INTEGER, job INTEGER, began REAL, user TEXT, account TEXT, ran INTEGER, ended REAL,
        PRIMARY KEY (pool, number, job, began)
    );
    CREATE INDEX uses_by_end ON uses (ended);
    """,
)
"""The script at index N takes the schema from version N to N + 1. A released one is never edited."""

RETRY_DISK_AFTER = 300


class Corrupt(sqlite3.DatabaseError):
    """A row does not hold what we wrote."""


class _TooNew(sqlite3.OperationalError):
    pass


class Database:
    """The file is opened for each transaction, so one that is deleted or replaced is noticed at once."""

    def __init__(self, path: Path, clock: Clock, *, writable: bool) -> None:
        self.path, self._clock, self._writable = path, clock, writable
        self._spare: sqlite3.Connection | None = None
        self._spare_until = 0.0
        self.problem = ""
        """What is wrong with the file, or was in the latest transaction that found anything wrong."""

    def transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        if self._spare is None or self._clock.time() >= self._spare_until:
            try:
                if self._spare and self._writable:
                    # A full disk can still be read, and what it holds is out of date by now.
                    self._on_disk_or_afresh(_try_a_write)
                result = self._on_disk_or_afresh(work)
            except (sqlite3.Error, OSError) as error:
                self._fall_back(error)
            else:
                self._spare = None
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

    def _on_disk_or_afresh(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return self._on_disk(work)
        except sqlite3.DatabaseError as error:
            if not (self._writable and _is_damage(error)):
                raise
            aside = self.path.with_name(f"{self.path.name}.corrupt-{int(self._clock.time())}")
            self.path.rename(aside)
            self.path.with_name(f"{self.path.name}-journal").unlink(missing_ok=True)
            self._report(
                f"the ledger was corrupt ({error}) and is now {aside}. A new one has been started: "
                "history, cooldowns and pauses are lost, but no slice or job is harmed"
            )
            return self._on_disk(work)

    def _on_disk(self, work: Callable[[sqlite3.Connection], T]) -> T:
        if self._writable:
            self.path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
        with closing(self._connect() if self._writable or self.path.exists() else _in_memory()) as connection:
            _migrate(connection)
            with connection:
                return work(connection)

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, timeout=30)

    def _fall_back(self, error: Exception) -> None:
        self._spare_until = self._clock.time() + RETRY_DISK_AFTER
        if self._spare is None:
            self._spare = _in_memory()
            if not _is_damage(error) and not isinstance(error, _TooNew):
                self._copy_all_but_history(self._spare)
        fix = "upgrade slurm-tpu" if isinstance(error, _TooNew) else "check its disk for room and its owner"
        if self._writable:
            self._report(f"cannot write the ledger {self.path} ({error}); {fix}. Going on from memory")
        else:
            fix = fix if os.access(self.path, os.R_OK) else "run this as SlurmUser or root"
            self._report(f"cannot read the ledger {self.path} ({error}); {fix}")

    def _copy_all_but_history(self, spare: sqlite3.Connection) -> None:
        with suppress(sqlite3.Error, OSError), spare:
            if self.path.exists():
                with closing(self._connect()) as disk:
                    for table in ("slices", "pools", "places", "notes"):
                        for row in disk.execute(f"SELECT * FROM {table}"):
                            spare.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)

    def _report(self, problem: str) -> None:
        self.problem = problem
        log.error("%s", problem)


def _try_a_write(connection: sqlite3.Connection) -> None:
    connection.execute("REPLACE INTO notes VALUES ('room', hex(randomblob(32768)))")


def _is_damage(error: Exception) -> bool:
    return type(error) in (sqlite3.DatabaseError, Corrupt) or "no such" in str(error)


def _in_memory() -> sqlite3.Connection:
    connection = sqlite3.connect(":memory:")
    _migrate(connection)
    return connection


def _migrate(connection: sqlite3.Connection) -> None:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise _TooNew(f"its format is version {version}, and this release knows {len(MIGRATIONS)}")
    for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
        connection.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT")
