"""Usage in the state database. Rows are indexed by when they ended, so a reconcile reads no old ones."""

from collections.abc import Collection, Sequence
from sqlite3 import Connection

from slurm_tpu.core.cloud import Location
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.names import SliceId
from slurm_tpu.planner.slice import Slice
from slurm_tpu.planner.snapshot import Snapshot
from slurm_tpu.state.database import Database
from slurm_tpu.usage.metering import NOT_YET, Life, Use, changed_lives, changed_uses, horizon


class Meter:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, fleet: Fleet, snapshot: Snapshot, slices: Sequence[Slice], now: float) -> None:
        """The caller holds the lock. Slices are billed whether or not Slurm answers."""
        lives, uses = self.between(horizon(slices, now))
        uses = [] if snapshot.hosts is None else list(changed_uses(uses, slices, now))
        self.save(list(changed_lives(lives, slices, snapshot, fleet, now)), uses)

    def between(self, start: float, end: float = NOT_YET) -> tuple[list[Life], list[Use]]:
        """Whatever overlaps that time."""

        def read(db: Connection) -> tuple[list[Life], list[Use]]:
            lives = db.execute("SELECT * FROM lives WHERE ended >= ? AND began < ?", (start, end))
            uses = db.execute("SELECT * FROM uses WHERE ended >= ? AND began < ?", (start, end))
            return (
                [Life(SliceId(*row[:2]), Location(*row[2:4]), *row[4:]) for row in lives],
                [Use(SliceId(*row[:2]), *row[2:]) for row in uses],
            )

        return self._database.transact(read)

    def save(self, lives: Collection[Life], uses: Collection[Use]) -> None:
        def write(db: Connection) -> None:
            db.executemany("REPLACE INTO lives VALUES (?,?,?,?,?,?,?,?,?,?,?)", map(_life_row, lives))
            db.executemany("REPLACE INTO uses VALUES (?, ?, ?, ?, ?, ?, ?, ?)", map(_use_row, uses))

        if lives or uses:
            self._database.transact(write, writes=True)


def _life_row(it: Life) -> tuple[object, ...]:
    return *it.slice, *it.location, it.began, it.billed, it.created, it.chips, it.powered, it.booted, it.ended


def _use_row(it: Use) -> tuple[object, ...]:
    return *it.slice, it.job, it.began, it.user, it.account, it.ran, it.ended
