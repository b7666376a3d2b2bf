import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from slurm_tpu.core.cloud import Place
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.rate_limit import Throttle
from slurm_tpu.core.records import (
    Attempt,
    Call,
    Casualty,
    Event,
    Memory,
    PoolRecord,
    Record,
    Refusal,
    Run,
    Verb,
)
from slurm_tpu.state.store import Ledger

SLICE, PLACE, RUN = SliceId("a", 3), Place("tpu", "us-east5-b"), Run("7_2", 1)
QUOTA = Fault(Cause.QUOTA, "Limit: 8", 2.5, 8)
MEMORY = Memory(
    {
        SLICE: Record(
            PLACE,
            Attempt(1, True, 2, PLACE, 3, 4, 5, (Refusal("us-east5-a", QUOTA),), 6, True, True),
            Call(Verb.CREATE, 7, 2, ("projects/p/locations/z/operations/o",), None, True),
            spoiled="old",
            failed="preempted",
            quiet_at=8,
            released=True,
            orphaned_at=9,
            repairing_at=10,
            runs=(RUN,),
            casualties=(Casualty(RUN, "preempted", 11, True, 12),),
            drains=(("a-3-1", "bad fan"),),
        ),
        SliceId("a", 4): Record(PLACE, call=Call(Verb.DELETE, 13)),
    },
    {"a": PoolRecord(14, "stockout", "denied", "abc", 2, ("us-east5-a",))},
    frozenset({PLACE}),
    Throttle(((15, 90),), 90, 16, 1, 17),
)
EVENT = Event(18, SLICE, "failed", "failed: preempted")


def filled(directory):
    ledger = Ledger(directory, time)
    ledger.save(MEMORY.slices, MEMORY.pools, MEMORY.places, MEMORY.throttle, [EVENT])
    return ledger


def test_all_that_is_saved_comes_back(tmp_path):
    filled(tmp_path)
    ledger = Ledger(tmp_path, time)
    assert (ledger.memory(), ledger.history([SLICE])) == (MEMORY, [EVENT])


def test_a_ledger_of_format_1_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database:
        database.executescript((Path(__file__).parents[2] / "data" / "ledger-1.sql").read_text())
    ledger = Ledger(tmp_path, time)
    assert (ledger.memory(), ledger.history([SLICE]), ledger.database.problem) == (MEMORY, [EVENT], "")


def test_an_empty_record_is_dropped_and_the_history_stays(tmp_path):
    ledger = filled(tmp_path)
    ledger.save({SLICE: Record()})
    assert (SLICE in ledger.memory().slices, ledger.history([SLICE])) == (False, [EVENT])


@pytest.mark.parametrize("damage", ["UPDATE slices SET record = '{\"place\": 7}'", "DROP TABLE pools"])
def test_damage_inside_a_valid_file_sets_it_aside_too(tmp_path, damage):
    ledger = filled(tmp_path)
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database:
        database.executescript(damage)
    assert ledger.memory() == Memory()
    assert "was corrupt" in ledger.database.take_problem()
    assert ledger.database.take_problem() == ""


def test_a_reader_neither_creates_nor_repairs_the_file(tmp_path):
    assert Ledger(tmp_path / "absent", time, writable=False).memory() == Memory()
    (tmp_path / "ledger.db").write_text("rubbish" * 100)
    reader = Ledger(tmp_path, time, writable=False)
    assert reader.memory() == Memory()
    assert "cannot read the ledger" in reader.database.problem
    assert [path.name for path in tmp_path.iterdir()] == ["ledger.db"]


def test_with_nowhere_to_write_it_remembers_in_memory_and_keeps_saying_so(tmp_path):
    (tmp_path / "file").touch()
    ledger = filled(tmp_path / "file" / "state")
    assert ledger.memory() == MEMORY
    assert all("Going on from memory" in ledger.database.take_problem() for _ in range(2))


def test_old_history_is_forgotten(tmp_path):
    ledger, newer = filled(tmp_path), Event(99, SLICE, "gone", "gone")
    ledger.save(events=[newer])
    ledger.forget_history(before=50)
    assert ledger.history([SLICE]) == [newer]
