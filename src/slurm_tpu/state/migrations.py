"""The formats of the state database. The step at index N takes it from format N to N + 1.

A released step is never edited, and uses none of today's classes.
"""

import json
from collections.abc import Callable
from sqlite3 import Connection
from typing import Any

_TABLES = """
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
    CREATE INDEX uses_by_end ON uses (ended)
"""

_MARK_AN_ADMINS_PAUSE = """
    UPDATE pools SET record = json_set(record, '$.paused_by_admin', json('true'))
    WHERE json_valid(record) AND json_extract(record, '$.paused') = 'torn down by cleanup'
"""

_ADD_COSTS = """
    ALTER TABLE lives ADD COLUMN prices TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE lives ADD COLUMN static INTEGER;
    ALTER TABLE uses ADD COLUMN preempted INTEGER NOT NULL DEFAULT 0;
    INSERT INTO notes VALUES ('id', hex(randomblob(16)))
"""

Json = dict[str, Any]


def _create_tables(db: Connection) -> None:
    for statement in _TABLES.split(";"):
        db.execute(statement)


def _to_format_2(db: Connection) -> None:
    _give_records_one_lifecycle(db)
    for statement in _ADD_COSTS.split(";"):
        db.execute(statement)


def _give_records_one_lifecycle(db: Connection) -> None:
    for rowid, text in db.execute("SELECT rowid, record FROM slices").fetchall():
        try:
            record = json.dumps(_record(json.loads(text)))
        except (ValueError, LookupError, TypeError, AttributeError):
            record = "null"  # The next read reports it, and drops this row alone.
        db.execute("UPDATE slices SET record = ? WHERE rowid = ?", (record, rowid))
    db.execute(_MARK_AN_ADMINS_PAUSE)
    db.execute("ALTER TABLE places RENAME TO locations")
    db.execute("UPDATE notes SET name = 'rate limit' WHERE name = 'throttle'")
    db.execute("UPDATE notes SET name = 'time of next scan' WHERE name = 'time of next sweep'")
    db.execute("DELETE FROM notes WHERE name = 'last pass'")


def _record(old: Json) -> Json:
    call = old.get("call")
    return _take(old, location="place", runs="runs") | {
        "last_call": call and call | _take(call, short="brief"),
        "lifecycle": _lifecycle(old),
        "affected_jobs": [
            _take(it, run="run", until="until", slice_lost="revive", notice_at="noticed_at")
            | {"reason": _reason(it["reason"])}
            for it in old.get("casualties", ())
        ],
        "admin_drains": [{"host": host, "reason": reason} for host, reason in old.get("drains", ())],
    }


def _lifecycle(old: Json) -> Json | None:
    attempt, failure, replace = old.get("attempt"), _reason(old.get("failed")), _reason(old.get("spoiled"))
    if old.get("released") or (replace and not (attempt or failure or "orphaned_at" in old)):
        reason = failure or replace or {"code": "idle", "text": "Slurm powered it down"}
        times = _take(old, quiet_at="quiet_at", deleting_since="ending_at")
        return {"kind": "terminating", "reason": reason, "failed": bool(failure)} | times
    if failure:
        return {"kind": "failed", "reason": failure, "was": _attempt(old)} | _take(old, quiet_at="quiet_at")
    if "orphaned_at" in old:
        return {"kind": "orphaned"} | _take(old, since="orphaned_at", silent_since="silent_at")
    return _attempt(old)


def _attempt(old: Json) -> Json | None:
    attempt, replace = old.get("attempt"), _reason(old.get("spoiled"))
    if not attempt:
        return None
    if attempt.get("up") or "repairing_at" in old:
        running = {"kind": "running", "requested_at": attempt["wanted_at"], "replace_reason": replace}
        return running | _take(old, repairing_since="repairing_at", outlived="outlived")
    placement = _take(
        attempt, location="place", since="placed_at", not_before="not_before", granted_at="granted_at"
    )
    placement["errors"] = [(it["zone"], it["fault"]) for it in attempt.get("refusals", ())]
    return {
        "kind": "launching",
        "placement": placement,
        "leftover": replace,
        "leftover_since": old.get("ending_at", attempt["wanted_at"]),
        **_take(attempt, requested_at="wanted_at", for_job="for_job", job_gone_at="abandoned_at"),
        **_take(attempt, creates_ended="orders", has_addresses="registered"),
    }


def _take(old: Json, /, **old_names: str) -> Json:
    """Fields under their new names. Format 1 left out any field that had its default."""
    return {name: old[old_name] for name, old_name in old_names.items() if old_name in old}


def _reason(text: str | None) -> Json | None:
    return {"code": "other", "text": text} if text else None


STEPS: tuple[Callable[[Connection], None], ...] = (_create_tables, _to_format_2)
