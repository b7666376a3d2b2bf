"""Opening the state database and its journal for each transaction is much of a scenario's time."""

import sqlite3
from contextlib import ExitStack, contextmanager

from slurm_tpu.state.database import Database


class _Kept(sqlite3.Connection):
    def close(self):
        self.rollback()


@contextmanager
def kept_connections(monkeypatch):
    """A connection lasts until another `Database` asks, or the file is deleted, replaced or protected."""
    owner = connection = None

    def connect(database):
        nonlocal owner, connection
        if owner != (database, _identity(database.path)):
            opened = sqlite3.connect(database.path, factory=_Kept)
            owner = None
            closing.close()
            closing.callback(sqlite3.Connection.close, opened)
            opened.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
            owner, connection = (database, _identity(database.path)), opened
        return connection

    monkeypatch.setattr(Database, "_connect", connect)
    with ExitStack() as closing:
        yield


def _identity(path):
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_mode
