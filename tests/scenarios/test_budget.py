"""Nothing is bought past the month's budget."""

import pytest

from tests.support.why import why
from tests.support.world import A, B

PAID = {"price_per_chip_hour": 1, "idle_time": "1d"}
"""A slice costs 16 an hour."""


def test_boot_and_idle_time_count_and_the_pool_reopens_with_the_month(world_with):
    world = world_with({"a": PAID}, budget={"monthly": 16})
    world.slurm.end(world.running_job("a"))
    assert 3400 < world.until(world.google.deletions, within=4000, every=100) <= 3700
    job = world.slurm.submit("a")
    world.run(600, every=100)
    assert "closed: the budget of 16 is spent until 2027-02-01" in why(world, job)
    assert world.calls("create") == 1
    world.tick(17 * 86400)
    world.until(lambda: job.state == "RUNNING")


@pytest.mark.parametrize(("when_reached", "state"), [("finish", "RUNNING"), ("requeue", "PENDING")])
def test_a_running_job_finishes_or_is_requeued_and_a_static_slice_goes(world_with, when_reached, state):
    pools = {"a": PAID, "b": PAID | {"static_slices": 1}}
    world = world_with(pools, budget={"monthly": 16, "when_reached": when_reached})
    job = world.running_job("a")
    world.tick(1800)
    with world.outside_force():
        world.run(300, every=30)
    assert (job.state, list(world.slices())) == (state, ["a-0"] if state == "RUNNING" else [])


SPOT_GRANT = {"generation": "v6e", "zones": [A], "capacity": "spot", "chips": 64, "free": True}
LEAVINGS = {
    "pool removed": lambda pool: {"b": PAID},
    "slice removed": lambda pool: {"a": pool | {"slices": 1}},
    "capacity changed": lambda pool: {
        "a": pool | {"capacity": "on-demand" if pool["capacity"] == "spot" else "spot"}
    },
}


def job_that_the_config_has_left(world_with, leaving, capacity, **top):
    pool = PAID | {"slices": 2, "capacity": capacity}
    world = world_with({"a": pool}, **top)
    first, job = world.running_job("a"), world.running_job("a")
    world.slurm.end(first)
    world.configure(LEAVINGS[leaving](pool))
    world.run(60, every=30)
    assert job.state == "RUNNING"
    return world, job


@pytest.mark.parametrize("leaving", LEAVINGS)
@pytest.mark.parametrize(("capacity", "billed"), [("on-demand", True), ("spot", False)])
def test_a_job_whose_slice_has_left_the_config_is_requeued_if_it_is_billed(
    world_with, leaving, capacity, billed
):
    world, job = job_that_the_config_has_left(world_with, leaving, capacity, quotas={"grant": SPOT_GRANT})
    world.configure(world.pools, budget={"monthly": 0, "when_reached": "requeue"})
    with world.outside_force():
        world.run(120, every=30)
    assert (job.restarts, "the budget is 0" in job.comment) == (int(billed), billed)


@pytest.mark.parametrize(("when_reached", "left"), [("finish", ["a-1"]), ("requeue", [])])
def test_the_budget_reaches_a_removed_pool_with_no_state_database(world_with, when_reached, left):
    budget = {"monthly": 16, "when_reached": when_reached}
    world, _ = job_that_the_config_has_left(world_with, "pool removed", "on-demand", budget=budget)
    world.configure(world.pools, budget=budget | {"monthly": 0})
    world.lose_state_database()
    with world.outside_force():
        world.run(180, every=30)
    assert list(world.slices()) == left


@pytest.mark.parametrize(("capacity", "restarts"), [({}, 1), ({"capacity": "spot"}, 0)])
def test_an_expiry_requeues_a_removed_pools_job_only_if_the_quota_surely_covers_it(
    world_with, capacity, restarts
):
    quota = {"generation": "v6e", "zones": [A], "chips": 64, "expires": "2027-01-15", **capacity}
    top = {"quotas": {"grant": quota}, "budget": {"monthly": 9999, "when_reached": "requeue"}}
    world, job = job_that_the_config_has_left(world_with, "pool removed", "on-demand", **top)
    world.tick(86400)
    with world.outside_force():
        world.run(120, every=30)
    assert job.restarts == restarts


def test_a_higher_budget_reopens_it(world_with):
    world = world_with({"a": PAID}, budget={"monthly": 0})
    job = world.slurm.submit("a")
    world.run(300, every=30)
    assert world.calls("create") == 0
    world.configure({"a": PAID}, budget={"monthly": 10})
    world.until(lambda: job.state == "RUNNING")


def test_with_a_budget_of_0_only_free_chips_are_used(world_with):
    grant = {"generation": "v6e", "zones": [B], "chips": 16, "free": True}
    world = world_with({"a": PAID | {"zones": [A, B]}}, quotas={"grant": grant}, budget={"monthly": 0})
    world.running_job("a")
    world.tick(86400)
    assert (world.zones_of("a-0"), world.sync().spent) == ([B], 0)


@pytest.mark.parametrize("lost", ["ledger.db", "spending.json"])
def test_losing_one_file_does_not_reset_the_spending(world_with, lost):
    world = world_with({"a": PAID | {"idle_time": 60}}, budget={"monthly": 100})
    job = world.running_job("a")
    world.tick(3600)
    world.slurm.end(job)
    world.until(lambda: not world.google.resources(), every=20)
    before = world.sync().spent
    (world.state_dir / lost).unlink()
    assert 16 < before == pytest.approx(world.sync().spent, abs=0.2)


def test_each_hour_costs_the_price_that_held_then(world_with):
    world = world_with({"a": PAID}, budget={"monthly": 1000})
    world.running_job("a")
    start = world.sync().spent
    world.tick(3600)
    world.configure({"a": PAID | {"price_per_chip_hour": 10}})
    world.sync()
    world.tick(3600)
    assert world.sync().spent - start == pytest.approx(16 + 160)
