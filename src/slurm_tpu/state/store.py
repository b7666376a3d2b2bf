"""What neither Slurm nor the cloud remembers. Losing it harms no job and no slice."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from pathlib import Path
from sqlite3 import Connection
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from slurm_tpu.core.clock import Clock
from slurm_tpu.core.cloud import Location
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.rate_limit import RateLimit
from slurm_tpu.core.records import NO_RECORD, Event, PoolRecord, SliceRecord, State
from slurm_tpu.core.schedule import Summary
from slurm_tpu.state.database import Corrupt, Database

T = TypeVar("T")

DATABASE_NAME = "ledger.db"


class StateStore:
    """Write only under the lock. One that is not `writable` never creates, repairs or replaces the file."""

    def __init__(self, state_dir: Path, clock: Clock, *, writable: bool = True) -> None:
        self.database = Database(state_dir / DATABASE_NAME, clock, writable=writable)

    def state(self) -> State:
        def read(db: Connection) -> State:
            slices = db.execute("SELECT pool, number, record FROM slices")
            pools = db.execute("SELECT name, record FROM pools")
            return State(
                {SliceId(pool, number): _load(SliceRecord, record) for pool, number, record in slices},
                {name: _load(PoolRecord, record) for name, record in pools},
                frozenset(Location(*row) for row in db.execute("SELECT api, zone FROM locations")),
                _note(db, "rate limit", RateLimit) or RateLimit(),
            )

        return self.database.transact(read)

    def save(
        self,
        slices: Mapping[SliceId, SliceRecord] | None = None,
        pools: Mapping[str, PoolRecord] | None = None,
        locations: Collection[Location] = (),
        rate_limit: RateLimit | None = None,
        events: Iterable[Event] = (),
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

        if slices or pools or locations or rate_limit or history:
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

    def time_of(self, name: str) -> float | None:
        """A time that is kept by name, such as that of the last `sync`."""
        return self.database.transact(lambda db: _note(db, f"time of {name}", float))

    def set_time_of(self, name: str, time: float) -> None:
        self.database.transact(lambda db: _set_note(db, f"time of {name}", float(time)), writes=True)


def _note(db: Connection, name: str, kind: type[T]) -> T | None:
    row = db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
    return _load(kind, row[0]) if row else None


def _set_note(db: Connection, name: str, value: object) -> None:
    db.execute("REPLACE INTO notes VALUES (?, ?)", (name, _dump(value)))


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def _dump(value: object) -> str:
    return _adapter(type(value)).dump_json(value).decode()


def _load(kind: type[T], text: str) -> T:
    try:
        value: T = _adapter(kind).validate_json(text)
    except ValidationError as error:
        raise Corrupt(f"a {kind.__name__} cannot be read: {error.errors()[0]['msg']}") from None
    return value
