"""Stockouts, quota, throttling and waiting in Google's queue."""

import pytest

from slurm_tpu.admin.repair import unpause
from tests.support.world import A, B

CREATES = "nodes.create|queuedResources.create|instances.insert|resourcePolicies.insert"


def test_a_slice_is_created_for_a_job_and_deleted_after_it(world_of):
    world = world_of()
    job = world.running_job("a")
    assert [node.address for node in job.nodes] == [it.address for it in world.google.workers(A, "lab-a-0")]
    world.slurm.end(job)
    world.until(lambda: world.free("a-0"))
    assert world.google.resources() == []
    assert world.cluster.store.state().slices == {}


def test_a_cluster_with_a_pool_on_each_api_serves_both_and_falls_from_one_to_the_other(world_with):
    pools = {"a": {"api": "tpu", "slices": 2}, "b": {"api": "compute", "slices": 2}}
    world = world_with(pools, emulator={"tpu_chip_quota": 16})
    jobs = [world.slurm.submit("a"), world.slurm.submit("b"), world.slurm.submit("a", "b")]
    world.until(lambda: all(job.state == "RUNNING" for job in jobs))
    assert [(job.nodes[0].slice, job.restarts) for job in jobs] == [("a-0", 0), ("b-0", 0), ("b-1", 1)]
    for job in jobs:
        world.slurm.end(job)
    world.until(lambda: not world.google.resources(), within=300)


def test_hooks_alone_create_and_delete(world_of):
    world = world_of()
    job = world.slurm.submit("a")
    world.tick()
    assert world.hook("a-0") == []
    assert all(node.address.startswith("127.16.") for node in job.nodes)
    world.tick(30)
    world.slurm.end(job)
    world.tick(120)
    assert world.hook("a-0") == []
    assert world.google.resources() == []
    assert world.free("a-0")


def test_a_stockout_requeues_the_job_and_cools_the_pool(world_of):
    world = world_of(slices=2)
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.tick()
    (problem,) = world.hook("a-0")
    assert f"stockout in {A}" in problem
    assert (job.state, job.restarts) == ("PENDING", 1)
    assert f"stockout in {A}" in job.comment
    assert job.eligible_at <= world.clock.now
    assert all("cooling down" in node.reason for node in world.slurm.nodes.values())
    assert world.google.resources() == []


def test_after_two_stockouts_the_job_runs_and_the_admins_drain_stays(world_of):
    world = world_of(slices=2)
    world.admin("a-1-2", state="drain", reason="bad fan")
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.until(lambda: job.restarts == 2)
    world.google.restock(A)
    world.until(lambda: job.state == "RUNNING")
    node = world.slurm.nodes["a-1-2"]
    assert ("drain" in node.flags, node.reason) == (True, "bad fan")


def test_a_job_falls_through_to_its_second_zone_without_a_requeue(world_of):
    world = world_of(zones=[A, B])
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.until(lambda: world.duplicates() or job.state == "RUNNING", every=1)
    assert (world.zones_of("a-0"), job.restarts) == ([B], 0)


def test_a_job_falls_through_to_its_second_pool(world_with, api):
    world = world_with({"a": {"api": api, "slices": 3}, "b": {"api": api, "zones": [B]}})
    world.google.stockout(A)
    job = world.running_job("a", "b")
    assert (job.nodes[0].pool, job.restarts) == ("b", 1)


@pytest.mark.parametrize("mode", ["lost_reply", "late_error", "error"])
def test_a_create_with_no_answer_is_repeated_in_the_same_zone(world_of, mode):
    world = world_of(zones=[A, B])
    world.google.fail(CREATES, status=503, mode=mode, times=3)
    job = world.running_job("a")
    assert (world.zones_of("a-0"), job.restarts) == ([A], 0)


@pytest.mark.parametrize("accelerator", ["v6e-8", "v6e-16"])
def test_a_create_whose_operation_ends_in_a_conflict_is_sent_again_as_a_new_request(world_of, accelerator):
    world = world_of(accelerator=accelerator, wait_for_capacity="10m")
    world.google.fail(
        CREATES, mode="operation", status=429, message="Rate limit exceeded: too many per minute"
    )
    job = world.slurm.submit("a")
    world.until(lambda: job.state == "RUNNING", within=200)
    assert job.restarts == 0


def test_a_zone_that_is_down_for_minutes_is_passed_over(world_of):
    world = world_of(zones=[A, B])
    world.sync()
    world.google.set_unreachable(A)
    job = world.slurm.submit("a")
    world.run(60)
    assert world.google.resources() == []
    world.until(lambda: job.state == "RUNNING")
    assert world.zones_of("a-0") == [B]


@pytest.mark.parametrize("wait", [0, "6h"])
def test_a_slice_that_can_never_fit_the_quota_pauses_the_pool(world_of, api, wait):
    world = world_of({f"{api}_chip_quota": 8}, wait_for_capacity=wait)
    job = world.slurm.submit("a")
    world.until(lambda: job.restarts and world.pool("a").paused)
    assert "never fit" in world.pool("a").paused
    assert job.restarts == 2

    world.google.configure(**{f"{api}_chip_quota": 16})
    with world.running() as current:
        unpause(current, ["a"])
    world.until(lambda: job.state == "RUNNING")


def test_a_quota_that_is_only_in_use_is_tried_again(world_of, api):
    world = world_of({f"{api}_chip_quota": 16}, slices=2)
    first, second = world.running_job("a"), world.slurm.submit("a")
    world.until(lambda: second.restarts)
    assert "quota" in second.comment
    assert not world.pool("a").paused
    world.slurm.end(first)
    world.until(lambda: second.state == "RUNNING")


def test_a_pause_ends_when_the_pools_config_changes(world_of, api):
    world = world_of({"missing_accelerators": (f"{A}/v6e",)})
    job = world.slurm.submit("a")
    world.until(lambda: job.restarts and world.pool("a").paused)
    world.configure({"a": {"api": api, "zones": [A, B]}})
    world.sync()
    assert not world.pool("a").paused
    world.until(lambda: job.state == "RUNNING")


def test_a_switched_off_api_fails_the_job_at_once_and_creates_nothing(world_of, api):
    world = world_of({"disabled_apis": (api,)})
    job = world.slurm.submit("a")
    world.tick()
    started = world.clock.now
    assert world.hook("a-0")
    assert world.clock.now - started < 5
    assert "access denied" in job.comment
    world.until(lambda: world.pool("a").paused)
    assert world.google.resources() == []
    world.google.configure(disabled_apis=())
    world.until(lambda: job.state == "RUNNING", within=300)


def test_forty_slices_are_all_created_once_at_ten_creates_a_minute(world_with):
    world = world_with({name: {"slices": 8} for name in "abcde"}, emulator={"creates_per_minute": 10})
    jobs = [world.slurm.submit(name) for name in "abcde" for _ in range(8)]
    assert world.until(lambda: all(job.state == "RUNNING" for job in jobs)) < 4 * 60 + 40
    assert not any(job.restarts for job in jobs)
    assert world.calls("nodes.create") - world.google.counts().throttled == 40


@pytest.mark.parametrize("pool", [{}, {"accelerator": "v6e-8"}, {"wait_for_capacity": "1m"}], ids=str)
def test_throttling_is_no_stockout_even_when_it_outlasts_the_wait_for_capacity(world_of, pool):
    world = world_of({"creates_per_minute": 2, "queue_seconds": 15}, slices=6, **pool)
    jobs = [world.slurm.submit("a") for _ in range(6)]
    world.until(lambda: all(job.state == "RUNNING" or job.restarts for job in jobs), within=400)
    assert ([job.comment for job in jobs if job.restarts], world.google.deletions()) == ([], [])
    assert world.google.counts().throttled


def test_a_configured_rate_is_never_throttled(world_with):
    limit = {"creates_per_minute": 10}
    world = world_with({"a": {"slices": 25}}, emulator=limit, cloud=limit)
    jobs = [world.slurm.submit("a") for _ in range(25)]
    world.until(lambda: all(job.state == "RUNNING" for job in jobs))
    assert world.google.counts().throttled == 0


@pytest.mark.parametrize("accelerator", ["v6e-16", "v6e-8"])
def test_a_waiting_job_runs_when_capacity_comes(world_of, accelerator):
    world = world_of(wait_for_capacity="2h", boot_timeout="5m", accelerator=accelerator)
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.run(3000, every=50)
    assert f"waiting for capacity in {A}" in job.nodes[0].comment
    world.google.restock(A)
    world.until(lambda: job.state == "RUNNING")
    world.sync()
    assert (job.restarts, job.nodes[0].comment) == (0, "")


def test_a_group_that_waits_for_quota_says_so(world_with):
    pool = {"api": "compute", "slices": 2, "wait_for_capacity": "2h"}
    world = world_with({"a": pool}, emulator={"compute_chip_quota": 16})
    world.running_job("a")
    job = world.slurm.submit("a")
    world.run(60)
    assert "Quota 'TPUS_PER_TPU_FAMILY' exceeded" in job.nodes[0].comment


def test_hours_of_provisioning_count_as_waiting_and_not_as_booting(world_with):
    world = world_with({"a": {"wait_for_capacity": "6h"}}, emulator={"create_seconds": 7000})
    job = world.slurm.submit("a")
    world.until(lambda: job.state == "RUNNING", within=8000, every=200)
    assert job.restarts == 0


def test_a_create_that_never_ends_is_given_up_but_is_no_failed_boot(world_with):
    world = world_with({"a": {}}, emulator={"create_seconds": 7000})
    job = world.slurm.submit("a")
    world.until(lambda: job.restarts, every=100)
    assert ("was not created in" in job.comment, world.pool("a").boot_failures) == (True, 0)


@pytest.mark.parametrize("pool", [{}, {"accelerator": "v6e-8", "capacity": "flex-start"}], ids=str)
def test_a_hook_does_not_wait_in_the_queue(world_of, pool):
    world = world_of(wait_for_capacity="2h", **pool)
    world.google.stockout(A)
    world.slurm.submit("a")
    world.tick()
    started = world.clock.now
    assert world.hook("a-0") == []
    assert world.clock.now - started < 30


def test_a_request_is_cancelled_when_its_job_is_cancelled(world_of):
    world = world_of(wait_for_capacity="2h")
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.run(60)
    world.slurm.end(job, "CANCELLED")
    world.until(lambda: world.free("a-0"), within=120)
    assert world.google.resources() == []


def test_a_withdrawal_that_was_killed_between_its_two_commands_is_finished(world_of):
    world = world_of(wait_for_capacity="2h")
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.run(60)
    world.slurm.end(job, "CANCELLED")
    world.sync()
    world.admin("a-0-[0-3]", state="down", reason="slurm-tpu: it is no longer wanted")
    world.until(lambda: world.free("a-0"), within=120)


def test_the_next_job_takes_over_a_place_in_the_queue(world_of):
    world = world_of(wait_for_capacity="2h")
    world.google.stockout(A)
    first, second = world.slurm.submit("a"), world.slurm.submit("a")
    world.run(60)
    world.slurm.end(first, "CANCELLED")
    world.sync()
    world.run(200)
    assert (second.state, world.google.deletions()) == ("CONFIGURING", [])


def test_a_slice_that_an_admin_powered_up_waits_without_a_job(world_of):
    world = world_of(wait_for_capacity="2h")
    world.google.stockout(A)
    world.admin("a-0-1", state="power_up")
    world.run(300)
    world.google.restock(A)
    world.until(lambda: all(node.up for node in world.slurm.nodes.values()))
    assert world.google.deletions() == []


def test_the_zones_share_the_wait_and_then_the_job_is_requeued(world_of):
    world = world_of(wait_for_capacity="20m", zones=[A, B])
    for zone in (A, B):
        world.google.stockout(zone)
    job = world.slurm.submit("a")
    world.run(500)
    assert world.zones_of("a-0") == [A]
    world.run(400)
    assert world.zones_of("a-0") == [B]
    world.until(lambda: job.restarts, within=400)
    assert f"stockout in {A}" in job.comment and f"stockout in {B}" in job.comment
    world.until(lambda: not world.google.resources(), within=100)


def test_a_queued_request_expires_by_itself_when_nothing_of_ours_runs(world_with):
    world = world_with({"a": {"wait_for_capacity": "10m"}})
    world.google.stockout(A)
    world.slurm.submit("a")
    world.run(20)
    world.tick(700)
    world.google.restock(A)
    world.tick(100)
    assert (world.slices(), world.workers.running) == ({"a-0": "FAILED"}, {})


def test_a_name_that_a_stranger_holds_fails_that_slice_only(world_of, api):
    world = world_of(slices=2)
    world.google.plant(A, "lab-a-0", {"owner": "someone-else"}, api=api)
    job = world.running_job("a")
    assert "is taken" in job.comment
    assert job.nodes[0].slice == "a-1"
    assert world.google.deletions() == []


class TestMultislice:
    @pytest.fixture
    def world(self, world_of):
        return world_of(slices=4, slices_per_job=2, zones=[A, B])

    def test_a_create_that_partly_fails_leaves_nothing_billing(self, world_of, api):
        world = world_of({f"{api}_chip_quota": 16}, slices=2, slices_per_job=2, cooldown="1h", idle_time="1h")
        job = world.slurm.submit("a", slices=2)
        world.until(lambda: job.restarts)
        world.until(lambda: not world.google.resources(), within=150)
        assert job.restarts == 1

    def test_the_slices_move_to_the_next_zone_together(self, world, api):
        world.google.plant(A, "colleagues", {}, api=api, accelerator="v6e-16")
        world.google.configure(**{f"{api}_chip_quota": 32})
        job = world.running_job("a", slices=2)
        assert [world.zones_of(node.slice) for node in job.nodes] == [[B]] * 8

    def test_a_new_slice_joins_the_zone_of_the_warm_ones(self, world):
        world.google.stockout(A)
        world.slurm.end(world.running_job("a"))
        world.google.restock(A)
        job = world.running_job("a", slices=2)
        assert [world.zones_of(node.slice) for node in job.nodes] == [[B]] * 8

    def test_losing_one_slice_requeues_the_job_once_and_keeps_the_other_warm(self, world):
        job = world.running_job("a", slices=2)
        world.befall("preempt", "a-1")
        world.until(lambda: job.restarts and job.state == "RUNNING")
        assert job.restarts == 1
        assert not [it for it in world.google.deletions() if it.name.startswith("lab-a-0")]
