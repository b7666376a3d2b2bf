"""Usage, as the reconciles record it. A v6e-16 has 16 chips, so each second is 16 chip-seconds."""

import csv
import io

import pytest

from slurm_tpu.core.limits import Month
from slurm_tpu.core.names import SliceId
from slurm_tpu.usage.metering import Use
from slurm_tpu.usage.report import report, total
from slurm_tpu.usage.store import Meter
from tests.support.admin import Admin
from tests.support.usage import BOOT, JANUARY, about
from tests.support.world import A


def seconds(world, month=JANUARY, chips=16):
    """Of a slice's time: in jobs, booting and idle."""
    row = total(report(world.cluster.store.database, world.config, month, "pool", world.clock.now).rows)
    return tuple(round(hours * 3600 / chips, 3) for hours in (row.job, row.boot, row.idle))


def test_a_slices_life_is_divided_into_boot_job_and_idle_time(world_of):
    world = world_of()
    asked_at = world.clock.now
    job = world.running_job("a")
    world.run(300, 50)
    world.slurm.end(job)
    world.until(lambda: not world.slices())
    gone_at = world.clock.now
    world.run(600, 200)

    jobs, boot, idle = seconds(world)
    assert jobs == job.ended_at - job.started_at
    assert boot == about(BOOT)
    assert idle == about(120 + 20)
    assert jobs + boot + idle == about(gone_at - asked_at - 10)


def test_a_job_between_two_passes_counts_and_a_quiet_pass_writes_nothing(world_of, monkeypatch):
    world = world_of(static_slices=1)
    world.until(lambda: all(node.up for node in world.slurm.nodes.values()))
    job = world.slurm.submit("a")
    world.tick(1)
    world.tick(3)
    world.slurm.end(job)
    world.run(10)
    assert seconds(world)[0] == 3

    world.running_job("a")
    saved = []
    monkeypatch.setattr(Meter, "save", lambda _, lives, uses: saved.extend([*lives, *uses]))
    world.run(400, 100)
    assert saved == []
    assert seconds(world)[0] == 403


def test_a_pass_reads_none_of_the_past(world_of, monkeypatch):
    world = world_of()
    past = [Use(SliceId("a", 0), n, n, "u", "", ended=n + 1) for n in range(1000)]
    Meter(world.cluster.store.database).save([], past)
    statements, connect = [], world.cluster.store.database._connect

    def traced():
        connection = connect()
        connection.set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(world.cluster.store.database, "_connect", traced)
    world.sync()
    (query,) = [it for it in statements if "FROM uses" in it]
    query = query.replace("Inf", "9e999")
    assert "USING INDEX uses_by_end" in str(connect().execute(f"EXPLAIN QUERY PLAN {query}").fetchall())
    assert connect().execute(query).fetchall() == []


def test_time_in_the_queue_is_free(world_of):
    world = world_of(wait_for_capacity="2h")
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.run(30, 5)
    world.run(1800, 300)
    assert sum(seconds(world)) == about(0)
    world.google.restock(A)
    world.until(lambda: job.state == "RUNNING")
    assert seconds(world) == (0, about(BOOT), 0)


def test_a_create_that_ends_in_a_stockout_is_free(world_of):
    world = world_of(accelerator="v6e-4", emulator={"stockout_seconds": 30})
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.until(lambda: job.restarts and not world.slices())
    world.run(10)
    assert seconds(world) == (0, 0, 0)


def test_a_stopped_slice_is_free_until_it_starts_again(world_with):
    world = world_with({"a": {"accelerator": "v6e-4", "when_idle": "stop"}})
    world.slurm.end(world.running_job("a"))
    world.until(lambda: world.slices() == {"a-0": "STOPPED"})
    before = sum(seconds(world, chips=4))
    world.run(3000, 1000)
    assert sum(seconds(world, chips=4)) == before
    world.running_job("a")
    world.run(100, 50)
    assert sum(seconds(world, chips=4)) == about(before + 110)


def test_both_runs_of_a_preempted_job_count(world_of):
    world = world_of(capacity="spot")
    job = world.running_job("a")
    world.run(200, 100)
    world.befall("preempt", "a-0")
    world.until(lambda: job.restarts and job.state == "RUNNING")
    world.run(100, 50)
    assert seconds(world) == (about(300), about(2 * BOOT), about(0))


def test_a_job_cancelled_during_the_boot_never_ran(world_of):
    world = world_of()
    job = world.slurm.submit("a")
    world.run(30, 5)
    world.slurm.end(job, "CANCELLED")
    world.until(lambda: not world.slices())
    jobs, boot, _ = seconds(world)
    assert (jobs, boot) == (0, about(40))


def test_a_living_slice_and_its_job_are_cut_at_the_end_of_the_month(world_of):
    world = world_of()
    world.clock.now = JANUARY.end - 1000
    job = world.running_job("a")
    world.run(3000, 1000)
    assert seconds(world)[0] == JANUARY.end - job.started_at
    assert seconds(world, Month(2027, 2)) == (world.clock.now - JANUARY.end, 0, 0)
    assert seconds(world, Month(2027, 3)) == (0, 0, 0)


def test_an_orphan_of_a_forgotten_pool_is_idle_from_its_creation_and_a_strangers_is_not_counted(
    world_of, api
):
    world = world_of()
    world.google.plant(
        A, "lab-gone-0", world.labels("a-0", pool="gone"), api=api, accelerator="v6e-8", age=1000
    )
    world.google.plant(A, "theirs", {}, api=api, age=1000)
    world.sync()
    assert seconds(world, chips=8) == (0, 0, 1000)


def test_a_zone_that_cannot_be_listed_ends_no_life(world_of):
    world = world_of()
    world.running_job("a")
    world.google.set_unreachable(A)
    world.run(200, 100)
    world.google.clear_faults()
    world.run(100, 100)
    assert seconds(world) == (300, about(BOOT), 0)


def test_the_hooks_alone_see_a_slices_whole_life(world_of):
    world = world_of()
    job = world.slurm.submit("a")
    world.tick()
    world.hook("a-0")
    world.tick(30)
    world.tick(500)
    world.slurm.end(job)
    world.tick(121)
    world.hook("a-0")
    world.tick(5000)
    assert seconds(world) == (about(job.ended_at - job.started_at), about(45), pytest.approx(160, abs=30))


def test_the_report_has_costs_and_its_csv_holds_no_formula(world_with, monkeypatch):
    world = world_with({"a": {"price_per_chip_hour": 2.5}, "b": {}})
    admin, jobs = Admin(world, monkeypatch), world.slurm._job_rows
    account = '=cmd|"x",\x1b[2J;@SUM(1)'
    monkeypatch.setattr(world.slurm, "_job_rows", lambda: (row | {"Account": account} for row in jobs()))
    job = world.running_job("a")
    world.run(900, 900)
    world.slurm.end(job)
    world.running_job("b")

    month = ("--month", "2027-01", "--by", "account")
    found = admin("usage", *month, "--json")
    assert found["rows"][0] == {
        "account": account,
        "job_chip_hours": 4,
        "boot_chip_hours": 0,
        "idle_chip_hours": 0,
        "total_chip_hours": 4,
        "cost": 10,
        "preempted_chip_hours": 0,
        "preempted_cost": 0,
    }
    assert found["unpriced_pools"] == ["b"]
    rows = list(csv.reader(io.StringIO(admin("usage", *month, "--csv"))))
    assert [row[0] for row in rows] == ["account", """'=cmd|"x", [2J;'@SUM(1)""", "(no job)"]
    table = admin("usage", *month)
    assert "\x1b" not in table
    assert "10.00" in table
    assert admin.attempt("usage", "--month", "2027-13")[0] == 2
