"""Pools of several shapes share a quota of chips."""

import pytest

from tests.support.why import why
from tests.support.world import A, B


@pytest.fixture
def shared(world_with, api):
    """Pools `a` (4 chips), `b` (8) and `c` (16). Google has the same quota, and would refuse any excess."""

    def make(chips=16, zones=(A,), quota=None, **pools):
        common = {"api": api, "zones": list(zones), "idle_time": "1d"}
        sizes = {"a": ("v6e-4", 4), "b": ("v6e-8", 2), "c": ("v6e-16", 2)}
        configs = {
            name: {**common, "accelerator": shape, "slices": slices, **pools.get(name, {})}
            for name, (shape, slices) in sizes.items()
        }
        quotas = {"grant": {"generation": "v6e", "zones": list(zones), "chips": chips, **(quota or {})}}
        return world_with(configs, quotas=quotas, emulator={f"{api}_chip_quota": chips})

    return make


def running(world, *pools):
    jobs = [world.slurm.submit(pool) for pool in pools]
    world.until(lambda: all(job.state == "RUNNING" for job in jobs), every=20)
    return jobs


def deleted(world):
    return sorted({"-".join(it.name.split("-")[1:3]) for it in world.google.deletions()})


def test_the_fewest_idle_slices_make_room_and_the_job_is_not_requeued(shared):
    world = shared()
    for job in running(world, "a", "a", "b"):
        world.slurm.end(job)
    (job,) = running(world, "a", "a", "a")[2:]
    assert (deleted(world), job.restarts) == (["b-0"], 0)


def test_a_static_or_busy_slice_is_never_deleted_for_room(shared):
    world = shared(a={"static_slices": 1})
    (busy,) = running(world, "b")
    big = world.slurm.submit("c")
    world.run(600, every=60)
    assert (deleted(world), busy.state, big.state) == ([], "RUNNING", "CONFIGURING")
    assert "static slices, which hold 4 of the 16 chips of quota grant" in why(world, big)


def test_a_job_that_needs_the_whole_quota_is_not_starved_by_later_small_ones(shared):
    world = shared()
    first = running(world, "a", "a")
    big = world.slurm.submit("c")
    world.run(10)
    later = [world.slurm.submit("a") for _ in range(4)]
    world.run(100, every=20)
    assert "waiting for other jobs to end: 8 of the 16 chips" in why(world, big)
    for job in first:
        world.slurm.end(job)
    world.until(lambda: big.state == "RUNNING", every=10)
    assert not any(job.state == "RUNNING" or job.restarts for job in later) and not big.restarts
    world.slurm.end(big)
    world.until(lambda: all(job.state == "RUNNING" for job in later), every=20)


def test_a_zone_with_room_is_chosen_before_anything_is_deleted(shared):
    world = shared(zones=(A, B))
    world.slurm.end(*running(world, "a"))
    running(world, "c")
    assert (world.zones_of("c-0"), deleted(world)) == ([B], [])


def test_jobs_that_come_at_once_get_no_more_than_the_quota(shared):
    world = shared()
    jobs = [world.slurm.submit(pool) for pool in "abbca"]
    for _ in range(3):
        world.restart()
        world.lose_state_database()
        world.run(30, every=30)
    world.run(120, every=30)
    assert [job.state == "RUNNING" for job in jobs] == [True, True, False, False, False]
    assert not any(job.restarts for job in jobs)


def test_a_pool_whose_slice_can_never_fit_is_closed(shared):
    world = shared(chips=8)
    world.sync()
    job = world.slurm.submit("c")
    world.run(30)
    assert "pool c is closed: quota grant is 8 chips, and a slice has 16" in why(world, job)


def test_a_job_of_more_slices_than_fit_is_held_before_any_is_bought(shared):
    world = shared(c={"slices_per_job": 2})
    job = world.slurm.submit("c", slices=2)
    world.until(lambda: job.reason == "JobHeldUser")
    assert "it needs 32 chips at once, and the quota is 16" in why(world, job)
    assert world.calls("create", "insert") == 0


def test_when_a_quota_expires_its_jobs_finish_and_its_slices_go(shared):
    world = shared(quota={"expires": "2027-01-15"}, a={"static_slices": 1})
    (job,) = running(world, "b")
    world.tick(86400)
    late = world.slurm.submit("c")
    world.until(lambda: list(world.slices()) == ["b-0"], every=20)
    assert job.state == "RUNNING"
    assert "closed: quota grant expired after 2027-01-15" in why(world, late)
    world.slurm.end(job)
    world.until(lambda: not world.google.resources(), every=20)


def test_a_job_that_has_one_of_its_slices_is_not_deadlocked_with_an_older_one(shared):
    world = shared(a={"slices_per_job": 2})
    warm, busy = running(world, "a", "b")
    world.slurm.end(warm)
    older, partly_met = world.slurm.submit("c"), world.slurm.submit("a", slices=2)
    world.until(lambda: partly_met.state == "RUNNING", within=600, every=20)
    world.slurm.end(busy)
    world.slurm.end(partly_met)
    world.until(lambda: older.state == "RUNNING", within=600, every=20)
    assert (older.restarts, partly_met.restarts) == (0, 0)


def test_a_lowered_quota_sheds_idle_slices_first_and_busy_ones_when_their_jobs_end(shared):
    world = shared()
    jobs = running(world, "a", "a", "a")
    world.slurm.end(jobs[1])
    world.configure(world.pools, quotas={"grant": {"generation": "v6e", "zones": [A], "chips": 4}})
    world.run(120, every=20)
    assert deleted(world) == ["a-1"]
    world.slurm.end(jobs[0])
    world.slurm.end(jobs[2])
    world.run(120, every=20)
    assert len(world.slices()) == 1


def test_a_slice_still_counts_after_its_pool_has_changed_to_another_capacity_type(shared):
    world = shared(quota={"capacity": "spot"}, b={"capacity": "spot"}, c={"capacity": "spot"})
    running(world, "c")
    world.configure(world.pools | {"c": world.pools["c"] | {"capacity": "on-demand"}})
    job = world.slurm.submit("b")
    world.run(60, every=20)
    assert "waiting for other jobs to end: 16 of the 16 chips" in why(world, job)


def test_an_idle_slice_stays_if_the_busy_one_that_is_waited_for_brings_enough(shared):
    world = shared(chips=12)
    idle, busy = running(world, "a", "b")
    world.slurm.end(idle)
    job = world.slurm.submit("b")
    world.run(60, every=20)
    world.slurm.end(busy)
    world.until(lambda: job.state == "RUNNING", every=20)
    assert deleted(world) == ["b-0"]


def test_an_idle_slice_is_deleted_sooner_than_a_job_waits_behind_another_in_another_zone(shared):
    world = shared(zones=(A, B), a={"slices": 5}, b={"zones": [A]})
    running(world, "c")
    *_, idle = running(world, "a", "a", "a", "a")
    world.slurm.end(idle)
    world.configure(world.pools | {"d": world.pools["a"]})
    world.slurm.submit("b")
    job = world.slurm.submit("d")
    world.until(lambda: job.state == "RUNNING", within=600, every=20)
    assert (world.zones_of("d-0"), deleted(world)) == ([B], ["a-3"])


@pytest.mark.parametrize("zones", [[A, B], [B, A]])
def test_chips_are_bought_only_when_jobs_hold_the_free_ones(world_with, zones):
    pools = {"a": {"accelerator": "v6e-4", "idle_time": "1d"}, "c": {"zones": zones, "slices": 2}}
    grant = {"generation": "v6e", "zones": [A], "chips": 16, "free": True}
    world = world_with(pools, quotas={"grant": grant})
    world.slurm.end(*running(world, "a"))
    running(world, "c")
    running(world, "c")
    assert (world.zones_of("c-0"), world.zones_of("c-1")) == ([A], [B])


def test_a_job_keeps_its_place_for_hours_and_then_has_its_whole_time_to_boot(shared):
    world = shared()
    (first,) = running(world, "a")
    big, later = world.slurm.submit("c"), world.slurm.submit("b")
    world.run(3 * 3600, every=600)
    assert (big.state, later.state) == ("CONFIGURING", "CONFIGURING")
    world.slurm.end(first)
    world.until(lambda: big.state == "RUNNING", within=600, every=20)
    assert (big.restarts, later.restarts) == (0, 0)


def test_a_wait_for_room_does_not_use_up_the_wait_for_capacity(shared):
    world = shared(c={"wait_for_capacity": "1h"})
    (first,) = running(world, "a")
    big = world.slurm.submit("c")
    world.run(7200, every=600)
    world.google.stockout(A)
    world.slurm.end(first)
    world.run(3000, every=100)
    assert (big.state, big.restarts) == ("CONFIGURING", 0)
    world.until(lambda: big.restarts, within=1200, every=100)


def test_a_job_for_which_static_slices_leave_no_room_is_requeued_at_the_usual_deadline(shared):
    world = shared(a={"static_slices": 1})
    world.until(world.slices)
    big = world.slurm.submit("c")
    world.until(lambda: big.restarts, within=2400, every=200)
    assert "because c-0 was not created" in why(world, big)
    assert "it was shut out by static slices" in why(world, big)


def test_a_job_that_static_slices_shut_out_is_told_so_at_once_and_runs_when_they_go(shared):
    world = shared(a={"static_slices": 1})
    world.until(world.slices)
    big = world.slurm.submit("c")
    world.run(20)
    assert (
        f"shut out by static slices, which hold 4 of the 16 chips of quota grant in {A}, and its job "
        "needs 16; it cannot be made until an admin raises the quota or lowers static_slices"
    ) in why(world, big)
    world.configure(world.pools | {"a": world.pools["a"] | {"static_slices": 0}})
    world.until(lambda: big.state == "RUNNING", within=600, every=20)


def test_the_slices_that_a_job_has_count_towards_shutting_it_out(shared):
    world = shared(a={"static_slices": 1}, b={"slices_per_job": 2})
    world.slurm.end(*running(world, "b"))
    job = world.slurm.submit("b", slices=2)
    world.run(20)
    assert f"hold 4 of the 16 chips of quota grant in {A}, and its job needs 16;" in why(world, job)


def test_a_job_is_not_told_that_it_is_shut_out_while_another_zone_could_hold_it(shared):
    world = shared(zones=(A, B), a={"static_slices": 1, "zones": [A]})
    world.until(world.slices)
    world.google.stockout(B)
    job = world.slurm.submit("c")
    world.run(120, every=20)
    assert "waiting for room" in why(world, job)
