"""What neither Slurm nor the cloud remembers. Losing it harms no job and no slice."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from sqlite3 import Connection
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from slurm_tpu.core.clock import Clock
from slurm_tpu.core.cloud import Location
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.notices import Trouble
from slurm_tpu.core.rate_limit import RateLimit
from slurm_tpu.core.records import NO_RECORD, Event, PoolRecord, SliceRecord, State
from slurm_tpu.core.schedule import Summary
from slurm_tpu.state.database import Database

T = TypeVar("T")

DATABASE_NAME = "ledger.db"
CLOCK = "clock"
"""The name of the time that was saved as `clock_reads`."""


class StateStore:
    """Write only under the lock. One that is not `writable` never creates, repairs or replaces the file."""

    def __init__(self, state_dir: Path, clock: Clock, *, writable: bool = True) -> None:
        self.database = Database(state_dir / DATABASE_NAME, clock, writable=writable)
        self._writable = writable

    def state(self) -> State:
        def read(db: Connection) -> State:
            slices = self._records(db, "slices", "pool, number", SliceRecord)
            return State(
                {SliceId(*key): record for key, record in slices.items()},
                {name: record for (name,), record in self._records(db, "pools", "name", PoolRecord).items()},
                frozenset(Location(*row) for row in db.execute("SELECT api, zone FROM locations")),
                _note(db, "rate limit", RateLimit) or RateLimit(),
            )

        return self.database.transact(read)

    def _records(self, db: Connection, table: str, columns: str, kind: type[T]) -> dict[Any, T]:
        """A row that cannot be read is dropped, and the others are kept."""
        records = {}
        for *key, text in db.execute(f"SELECT {columns}, record FROM {table}").fetchall():
            try:
                records[tuple(key)] = _adapter(kind).validate_json(text)
            except ValidationError as error:
                name, why = "-".join(map(str, key)), error.errors()[0]["msg"]
                self.database.report(
                    f"the state database's record of {name} cannot be read ({why}), and is dropped"
                )
                if self._writable:
                    db.execute(f"DELETE FROM {table} WHERE record = ?", (text,))
        return records

    def save(
        self,
        slices: Mapping[SliceId, SliceRecord] | None = None,
        pools: Mapping[str, PoolRecord] | None = None,
        locations: Collection[Location] = (),
        rate_limit: RateLimit | None = None,
        events: Iterable[Event] = (),
        clock_reads: float | None = None,
    ) -> None:
        """All or nothing, and on disk when this returns. What is not named stays as it is."""
        history = [(event.time, *event.slice, event.kind, event.text) for event in events]

        def write(db: Connection) -> None:
            for slice_id, record in (slices or {}).items():
                if record == NO_RECORD:
                    db.execute("DELETE FROM slices WHERE pool = ? AND number = ?", slice_id)
                else:
                    db.execute("REPLACE INTO slices VALUES (?, ?, ?)", (*slice_id, _dump(record)))
            for name, pool in (pools or {}).items():
                db.execute("REPLACE INTO pools VALUES (?, ?)", (name, _dump(pool)))
            db.executemany("REPLACE INTO locations VALUES (?, ?)", locations)
            db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", history)
            if rate_limit is not None:
                _set_note(db, "rate limit", rate_limit)
            if clock_reads is not None:
                _set_note(db, f"time of {CLOCK}", float(clock_reads))

        if slices or pools or locations or rate_limit or history or clock_reads:
            self.database.transact(write, writes=True)

    def history(self, slices: Collection[SliceId], since: float = 0) -> list[Event]:
        query = (
            "SELECT time, kind, text FROM events WHERE (pool, number) = (?, ?) AND time >= ? ORDER BY time"
        )

        def read(db: Connection) -> list[Event]:
            return [Event(row[0], it, *row[1:]) for it in slices for row in db.execute(query, (*it, since))]

        return self.database.transact(read)

    def forget_history(self, before: float) -> None:
        """Usage is kept. Rows are in the order of time, so only those that go are read."""
        first_kept = "SELECT rowid FROM events WHERE time >= ? ORDER BY rowid LIMIT 1"
        self.database.transact(
            lambda db: db.execute(f"DELETE FROM events WHERE rowid < ({first_kept})", (before,)), writes=True
        )

    def last_summary(self) -> Summary:
        return self.database.transact(lambda db: _note(db, "last reconcile", Summary)) or Summary()

    def set_last_summary(self, last: Summary) -> None:
        self.database.transact(lambda db: _set_note(db, "last reconcile", last), writes=True)

    def announced(self) -> frozenset[Trouble]:
        """What the admin has been told of, and has not ended since."""
        return self.database.transact(lambda db: _note(db, "announced", frozenset[Trouble])) or frozenset()

    def set_announced(self, troubles: frozenset[Trouble]) -> None:
        self.database.transact(lambda db: _set_note(db, "announced", troubles), writes=True)

    def unanswered_zones(self) -> dict[str, float]:
        """Since when each has failed every all-zone scan, by `API/ZONE`."""
        return self.database.transact(lambda db: _note(db, "unanswered zones", dict[str, float])) or {}

    def set_unanswered_zones(self, zones: dict[str, float]) -> None:
        self.database.transact(lambda db: _set_note(db, "unanswered zones", zones), writes=True)

    def time_of(self, name: str) -> float | None:
        """A time that is kept by name, such as that of the last `sync`."""
        return self.database.transact(lambda db: _note(db, f"time of {name}", float))

    def set_time_of(self, name: str, time: float) -> None:
        self.database.transact(lambda db: _set_note(db, f"time of {name}", float(time)), writes=True)


def _note(db: Connection, name: str, kind: type[T]) -> T | None:
    row = db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
    with suppress(ValidationError):
        return _adapter(kind).validate_json(row[0]) if row else None
    return None


def _set_note(db: Connection, name: str, value: object) -> None:
    db.execute("REPLACE INTO notes VALUES (?, ?)", (name, _dump(value)))


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def _dump(value: object) -> str:
    return _adapter(type(value)).dump_json(value).decode()
