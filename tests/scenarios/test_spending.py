"""The month's spending counts each second once. A v6e-16 at 225 a chip-hour costs 1 a second."""

import pytest

from slurm_tpu.usage.report import report, total
from tests.support.usage import JANUARY
from tests.support.world import A

PAID = {"price_per_chip_hour": 225}


@pytest.fixture
def world(world_with):
    return world_with({"a": PAID}, budget={"monthly": 10**7})


def spent_after(world, seconds):
    world.tick(seconds)
    return world.sync().spent


def test_it_is_what_usage_reports_even_for_a_slice_that_is_found_late(world):
    world.slurm.end(world.running_job("a"))
    world.configure({"a": {"price_per_chip_hour": 100}})
    world.until(lambda: not world.slices(), every=20)
    world.google.plant(A, "lab-a-0", world.labels("a-0"), accelerator="v6e-16", age=100)
    world.sync()
    world.until(lambda: not world.slices(), every=60)
    found = report(world.cluster.store.database, world.config, JANUARY, "pool", world.clock.now)
    assert world.sync().spent == pytest.approx(total(found.rows).cost)


def test_creates_that_end_in_a_stockout_leave_nothing_spent(world_with):
    world = world_with({"a": PAID}, budget={"monthly": 1000}, emulator={"stockout_seconds": 30})
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.until(lambda: job.restarts and not world.slices())
    world.run(10)
    assert world.sync().spent == 0


def test_a_living_slice_counts_once_however_often_the_database_is_lost(world):
    world.running_job("a")
    start = spent_after(world, 1000)
    for losses in (1, 2):
        world.lose_state_database()
        world.run(100, 50)
        assert spent_after(world, 900) == pytest.approx(start + 1000 * losses)


def test_it_grows_even_if_no_database_outlasts_its_reconcile(world):
    world.running_job("a")
    start = spent_after(world, 1000)
    for _ in range(5):
        world.lose_state_database()
        spent_after(world, 100)
    assert world.sync().spent == pytest.approx(start + 500)


def test_a_month_starts_from_nothing_and_carries_nothing_of_a_database_lost_before(world):
    world.running_job("a")
    spent_after(world, 1000)
    world.lose_state_database()
    world.sync()
    assert spent_after(world, JANUARY.end - 10 - world.clock.now) > 10**6
    assert spent_after(world, 110) == pytest.approx(100)
    world.lose_state_database()
    world.sync()
    assert spent_after(world, 100) == pytest.approx(200)


def test_a_clock_that_steps_back_over_a_slices_life_neither_drops_nor_repeats_it(world):
    world.slurm.end(world.running_job("a"))
    world.until(lambda: not world.slices(), every=20)
    before = world.sync().spent
    world.step_clock_back(600)
    assert [spent_after(world, 100) for _ in range(8)] == [before] * 8


def test_a_living_slice_loses_no_more_than_the_clocks_step(world):
    world.running_job("a")
    before = spent_after(world, 1000)
    world.step_clock_back(60)
    assert spent_after(world, 100) == pytest.approx(before + 100 - 60)


def test_a_clock_that_strays_into_the_next_month_and_back_resets_nothing(world):
    world.slurm.end(world.running_job("a"))
    world.until(lambda: not world.slices(), every=20)
    before = world.sync().spent
    world.lose_state_database()
    assert spent_after(world, 30 * 86400) == 0
    world.step_clock_back(30 * 86400)
    assert world.sync().spent == before > 0


@pytest.mark.parametrize(("when_reached", "job_left"), [("requeue", 0), ("finish", 600)])
def test_the_overrun_is_what_jobs_may_still_run_and_then_the_deletion(world_of, when_reached, job_left):
    """The emulator takes 20 s to delete, and sync runs every 10 s."""
    world = world_of(idle_time="1d", **PAID)
    world.configure(world.pools, budget={"monthly": 200, "when_reached": when_reached})
    job = world.running_job("a")
    with world.outside_force():
        world.until(lambda: world.sync().spent >= 200, every=10)
        if job_left:
            world.run(job_left, 100)
            world.slurm.end(job)
        world.until(lambda: not world.slices(), every=10)
    assert 20 <= world.sync().spent - 200 - job_left <= 20 + 3 * 10
