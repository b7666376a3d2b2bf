import sqlite3
import time
from contextlib import closing
from dataclasses import replace

from slurm_tpu.core.cloud import Location
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.rate_limit import RateLimit
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import (
    AdminDrain,
    AffectedJob,
    Call,
    Dependent,
    Event,
    Failed,
    Launching,
    Orphaned,
    Placement,
    PoolRecord,
    Run,
    Running,
    SliceRecord,
    State,
    Terminating,
    Verb,
)
from slurm_tpu.state.store import StateStore

SLICE, ZONE, RUN = SliceId("a", 9), Location("tpu", "us-east5-b"), Run("7_2", 1, 0.5)
QUOTA, REASON = Fault(Cause.QUOTA, "Limit: 8", 2.5, 8), Reason(Code.PREEMPTED, "preempted")
LIFECYCLES = (Launching(1), Running(1), Failed(REASON), Terminating(REASON), Orphaned(1))
STATE = State(
    {
        SLICE: SliceRecord(
            ZONE,
            Call(Verb.CREATE, 7, 2, ("projects/p/locations/z/operations/o",), None, True),
            Launching(1, Placement(ZONE, 3, (("us-east5-a", QUOTA),), 5, 6), True, 2, 4, True, REASON, 8),
            runs=(RUN,),
            dependents=(Dependent(8, "afterok:7"),),
            affected_jobs=(AffectedJob(RUN, REASON, 11, True, 12),),
            admin_drains=(AdminDrain("a-9-1", "bad fan"),),
        ),
        **{SliceId("a", number): SliceRecord(lifecycle=it) for number, it in enumerate(LIFECYCLES)},
    },
    {"a": PoolRecord(14, "stockout", "denied", "abc", 2, ("us-east5-a",))},
    frozenset({ZONE}),
    RateLimit(((15, 90),), 90, 16, 1, 17),
)
EVENT = Event(18, SLICE, "failed", "failed: preempted")


def filled(directory):
    store = StateStore(directory, time)
    store.save(STATE.slices, STATE.pools, STATE.locations, STATE.rate_limit, [EVENT])
    return store


def test_all_that_is_saved_comes_back(tmp_path):
    filled(tmp_path)
    store = StateStore(tmp_path, time)
    assert (store.state(), store.history([SLICE])) == (STATE, [EVENT])


def test_an_empty_record_is_dropped_and_the_history_stays(tmp_path):
    store = filled(tmp_path)
    store.save({SLICE: SliceRecord()})
    assert (SLICE in store.state().slices, store.history([SLICE])) == (False, [EVENT])


def test_a_row_with_a_value_that_we_do_not_know_is_dropped_alone(tmp_path):
    store = filled(tmp_path)
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database:
        database.executescript("UPDATE slices SET record = replace(record, '\"create\"', '\"summon\"')")
    kept = {key: record for key, record in STATE.slices.items() if key != SLICE}
    assert (store.state(), store.history([SLICE])) == (replace(STATE, slices=kept), [EVENT])
    assert "record of a-9 cannot be read" in store.database.take_problem()
    assert (store.state().slices, store.database.take_problem()) == (kept, "")


def test_a_missing_table_sets_the_file_aside(tmp_path):
    store = filled(tmp_path)
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database:
        database.executescript("DROP TABLE pools")
    assert store.state() == State()
    assert "was corrupt" in store.database.take_problem()
    assert store.database.take_problem() == ""


def test_a_reader_neither_creates_nor_repairs_the_file(tmp_path):
    assert StateStore(tmp_path / "absent", time, writable=False).state() == State()
    (tmp_path / "ledger.db").write_text("rubbish" * 100)
    reader = StateStore(tmp_path, time, writable=False)
    assert reader.state() == State()
    assert "cannot read the state database" in reader.database.problem
    assert [path.name for path in tmp_path.iterdir()] == ["ledger.db"]


def test_with_nowhere_to_write_it_remembers_in_memory_and_keeps_saying_so(tmp_path):
    (tmp_path / "file").touch()
    store = filled(tmp_path / "file" / "state")
    assert store.state() == STATE
    assert all("Going on from memory" in store.database.take_problem() for _ in range(2))


def test_old_history_is_forgotten(tmp_path):
    store, newer = filled(tmp_path), Event(99, SLICE, "gone", "gone")
    store.save(events=[newer])
    store.forget_history(before=50)
    assert store.history([SLICE]) == [newer]
