"""A database that release 0.1.0 wrote, and a process of that release that is still running."""

import fcntl
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import Error
from slurm_tpu.core.faults import Cause
from slurm_tpu.core.limits import Month
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Code
from slurm_tpu.core.records import AdminDrain, Failed, Launching, Orphaned, Run, Running, Terminating
from slurm_tpu.state.database import Database
from slurm_tpu.state.lock import Lock
from slurm_tpu.state.store import StateStore
from slurm_tpu.usage.report import report
from slurm_tpu.usage.store import Meter

DUMP = Path(__file__).parents[2] / "data" / "state-1.sql"


def query(folder, text):
    with closing(sqlite3.connect(folder / "ledger.db")) as database, database:
        return database.execute(text).fetchall()


@pytest.fixture
def folder(tmp_path):
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database:
        database.executescript(DUMP.read_text())
    return tmp_path


@pytest.fixture
def store(folder):
    store = StateStore(folder, time)
    store.set_time_of("a write", 1)
    assert (query(folder, "PRAGMA user_version"), store.database.problem) == ([(2,)], "")
    return store


@pytest.fixture
def records(store):
    return {slice_id.pool: record for slice_id, record in store.state().slices.items()}


def test_each_phase_becomes_its_lifecycle(records):
    assert {name: type(record.lifecycle) for name, record in records.items()} == {
        **dict.fromkeys(["queued", "creating", "grouped", "fallback", "booting", "leftover"], Launching),
        **dict.fromkeys(["running", "reimaged", "repairing"], Running),
        **dict.fromkeys(["deleting", "lost"], Terminating),
        "failed": Failed,
        "orphan": Orphaned,
        "stopped": type(None),
    }
    assert all(record.location for record in records.values())


def test_a_launch_keeps_its_clocks_its_errors_and_its_request(records):
    launch, call = records["fallback"].launch, records["fallback"].last_call
    assert (launch.for_job, launch.creates_ended, launch.placement.location.zone) == (True, 1, "us-east5-b")
    assert launch.requested_at < launch.placement.since == call.sent_at < launch.placement.granted_at
    assert [(zone, it.cause) for zone, it in launch.placement.errors] == [("europe-west4-a", Cause.STOCKOUT)]
    assert (len(call.operations), call.short, records["grouped"].last_call.short) == (1, False, True)
    assert (launch.has_addresses, records["booting"].launch.has_addresses) == (False, True)


def test_only_what_was_to_be_replaced_is_to_be_replaced(records):
    replaced = {name for name, record in records.items() if record.replace_reason}
    assert replaced == {"reimaged", "leftover", "failed", "lost"}
    assert records["deleting"].terminating.reason.code is Code.IDLE
    assert records["repairing"].running.repairing_since


def test_a_failure_keeps_its_reason_its_jobs_and_the_admins_drain(records):
    failed = records["failed"]
    assert failed.failure.text == "failed-0 was preempted in us-east5-a"
    assert [(it.run, it.slice_lost) for it in failed.affected_jobs] == [(Run("7", 0), True)]
    assert failed.admin_drains == (AdminDrain("failed-0-1", "bad fan"),)
    assert records["lost"].failure and records["lost"].terminating.quiet_at


def test_pools_zones_history_and_usage_are_all_kept(folder):
    before = [len(query(folder, f"SELECT * FROM {it}")) for it in ("events", "lives", "uses", "places")]
    store = StateStore(folder, time)
    store.set_time_of("a write", 1)
    state = store.state()
    history = store.history([SliceId(name, 0) for name in state.pools])
    assert list(map(len, (history, *Meter(store.database).between(0), state.locations))) == before
    assert all(before) and state.rate_limit.accepted and store.time_of("sync") and store.time_of("next scan")
    assert "stockout in europe-west4-a" in state.pools["cooling"].closed.text


def test_usage_from_before_prices_were_recorded_costs_what_the_config_says(store):
    lives, uses = Meter(store.database).between(0)
    start = min(life.began for life in lives)
    pool = {"accelerator": "v6e-16", "zones": ["us-east5-a"], "price_per_chip_hour": 2}
    config = Config.model_validate({"cluster": "lab", "project": "my-project", "pools": {"running": pool}})
    found = report(store.database, config, Month.of(start), "pool", start + 86400, charge_overhead=True)
    (priced,) = (row for row in found.rows if row.cost is not None)
    assert (priced.name, priced.cost) == ("running", pytest.approx(2 * priced.total))
    assert priced.total and found.unpriced_pools and not any(use.preempted for use in uses)


@pytest.mark.parametrize("writable", [False, True])
def test_reading_shows_it_all_and_leaves_the_file_as_it_is(folder, writable):
    before = (folder / "ledger.db").read_bytes()
    assert len(StateStore(folder, time, writable=writable).state().slices) == 14
    assert (folder / "ledger.db").read_bytes() == before


def test_a_damaged_record_costs_only_itself(folder):
    query(folder, "UPDATE slices SET record = '[' WHERE pool = 'lost'")
    store = StateStore(folder, time)
    store.set_time_of("a write", 1)
    assert len(store.state().slices) == 13
    assert "record of lost-0 cannot be read" in store.database.take_problem()
    assert Meter(store.database).between(0)[0] and not list(folder.glob("*.corrupt-*"))


def test_only_a_pause_that_an_admin_set_still_waits_for_one(folder):
    for name, why in (("running", "torn down by cleanup"), ("failed", "3 boots failed in a row")):
        query(folder, f"""UPDATE pools SET record = '{{"paused": "{why}"}}' WHERE name = '{name}'""")
    pools = StateStore(folder, time).state().pools
    assert [name for name, record in pools.items() if record.paused_by_admin] == ["running"]


def test_an_old_process_is_waited_for_and_cannot_take_its_lock_again(tmp_path):
    with (tmp_path / "lock").open("w") as old:
        fcntl.flock(old, fcntl.LOCK_EX)
        with pytest.raises(Error, match="has held the lock"), Lock(tmp_path, time).held(timeout=0):
            pass
    with Lock(tmp_path, time).held(timeout=0), pytest.raises(PermissionError):
        os.open(tmp_path / "lock", os.O_RDWR | os.O_CREAT)


def test_what_is_kept_in_memory_lasts_for_as_long_as_the_file_cannot_be_migrated(folder, monkeypatch):
    clock = SimpleNamespace(now=0, time=lambda: clock.now, monotonic=lambda: clock.now)
    read_only = f"file:{folder}/ledger.db?mode=ro"
    monkeypatch.setattr(Database, "_connect", lambda _: sqlite3.connect(read_only, uri=True))
    store = StateStore(folder, clock)
    store.set_time_of("a write", 1)
    clock.now += 1000
    assert (store.time_of("a write"), len(store.state().slices)) == (1, 14)
