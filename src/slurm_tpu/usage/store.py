"""Usage in the state database. Rows are indexed by when they ended, so a reconcile reads no old ones."""

import json
from collections.abc import Collection, Sequence
from functools import lru_cache
from sqlite3 import Connection
from typing import Any

from slurm_tpu.core.cloud import Location
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.names import SliceId
from slurm_tpu.planner.slice import Slice
from slurm_tpu.planner.snapshot import Snapshot
from slurm_tpu.state.database import Database
from slurm_tpu.usage.metering import NOT_YET, Life, Use, changed_lives, changed_uses, horizon
from slurm_tpu.usage.prices import Prices


class Meter:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, fleet: Fleet, snapshot: Snapshot, slices: Sequence[Slice], now: float) -> None:
        """The caller holds the lock. Slices are billed whether or not Slurm answers."""
        lives, uses = self.between(horizon(slices, now))
        uses = [] if snapshot.hosts is None else list(changed_uses(uses, slices, now))
        self.save(list(changed_lives(lives, slices, snapshot, fleet, now)), uses)

    def between(self, start: float, end: float = NOT_YET) -> tuple[list[Life], list[Use]]:
        """Here and below, whatever overlaps that time."""
        return self._database.transact(lambda db: (_lives(db, start, end), _uses(db, start, end)))

    def lives(self, start: float, end: float) -> list[Life]:
        return self._database.transact(lambda db: _lives(db, start, end))

    def uses(self, start: float, end: float) -> list[Use]:
        return self._database.transact(lambda db: _uses(db, start, end))

    def database_id(self) -> str:
        """A database that replaces a lost one has another."""
        query = "SELECT max(value) FROM notes WHERE name = 'id'"
        return str(self._database.transact(lambda db: db.execute(query).fetchone()[0]))

    def cost_and_other_lives(self, start: float, end: float) -> tuple[float, list[Life]]:
        """The cost of the billed lives that ended at their first price, and the other billed ones.

        Every reconcile needs a month of them, and nearly all are of the first kind, so SQLite adds those up.
        """
        price, changed = "json_extract(prices, '$[0][1]')", "json_extract(prices, '$[1][0]')"
        simple = f"{price} IS NOT NULL AND ended < coalesce({changed}, 9e999)"
        cost = f"total((min(ended, :end) - max(began, :start)) * chips * {price}) / 3600"
        billed = "FROM lives WHERE ended >= :start AND began < :end AND billed"

        def read(db: Connection) -> tuple[float, list[Life]]:
            times = {"start": start, "end": end}
            db.execute("BEGIN")  # A life may end between the two queries.
            others = [_life(*row) for row in db.execute(f"SELECT * {billed} AND NOT ({simple})", times)]
            return db.execute(f"SELECT {cost} {billed} AND {simple}", times).fetchone()[0], others

        return self._database.transact(read)

    def save(self, lives: Collection[Life], uses: Collection[Use]) -> None:
        def write(db: Connection) -> None:
            db.executemany("REPLACE INTO lives VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)", map(_life_row, lives))
            db.executemany("REPLACE INTO uses VALUES (?,?,?,?,?,?,?,?,?)", map(_use_row, uses))

        if lives or uses:
            self._database.transact(write, writes=True)


def _lives(db: Connection, start: float, end: float) -> list[Life]:
    rows = db.execute("SELECT * FROM lives WHERE ended >= ? AND began < ?", (start, end))
    return [_life(*row) for row in rows]


def _life(pool: str, number: int, api: str, zone: str, *rest: Any) -> Life:
    columns: tuple[Any, ...] = (*rest[:-2], _prices(rest[-2]), rest[-1])
    return Life(SliceId(pool, number), Location(api, zone), *columns)


@lru_cache
def _prices(text: str) -> Prices:
    return tuple((since, price) for since, price in json.loads(text))


def _uses(db: Connection, start: float, end: float) -> list[Use]:
    rows = db.execute("SELECT * FROM uses WHERE ended >= ? AND began < ?", (start, end))
    return [Use(SliceId(*row[:2]), *row[2:]) for row in rows]


def _life_row(it: Life) -> tuple[object, ...]:
    key, times = (*it.slice, *it.location, it.began, it.billed), (it.powered, it.booted, it.ended)
    return *key, it.created, it.chips, *times, json.dumps(it.prices), it.static


def _use_row(it: Use) -> tuple[object, ...]:
    return *it.slice, it.job, it.began, it.user, it.account, it.ran, it.ended, it.preempted
