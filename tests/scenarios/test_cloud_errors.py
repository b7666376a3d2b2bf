"""Replies that are not what they first seem."""

import pytest

from tests.support.admin import Admin
from tests.support.world import A, B

CREATES = "create|insert"


def test_a_503_that_speaks_of_a_stockout_is_one(world_of):
    world = world_of(zones=[A, B])
    world.google.fail(CREATES, zone=A, status=503, message="ZONE_RESOURCE_POOL_EXHAUSTED", times=None)
    job = world.slurm.submit("a")
    assert world.until(lambda: job.state == "RUNNING") < 150
    assert (world.zones_of("a-0"), job.restarts) == ([B], 0)


def test_a_zone_that_keeps_failing_is_passed_over(world_of):
    world = world_of(zones=[A, B])
    world.google.fail(CREATES, zone=A, status=503, times=None)
    job = world.slurm.submit("a")
    assert world.until(lambda: job.state == "RUNNING") < 300
    assert (world.zones_of("a-0"), job.restarts) == ([B], 0)


def test_but_not_if_its_last_create_landed_after_all(world_with):
    world = world_with({"a": {"zones": [A, B]}})
    world.google.fail(CREATES, zone=A, status=503, times=4)
    world.slurm.submit("a")
    world.until(lambda: world.calls("create") == 4, every=1)
    world.google.fail(CREATES, zone=A, mode="late_error")
    world.until(lambda: world.workers.running)
    assert (world.zones_of("a-0"), world.calls("create")) == ([A], 5)


def test_a_days_retry_after_is_cut_to_minutes(world_of):
    world = world_of()
    world.google.fail(
        CREATES, status=429, message="Quota exceeded for requests per minute", retry_after=86400
    )
    job = world.slurm.submit("a")
    assert 120 < world.until(lambda: job.state == "RUNNING") < 300


def test_a_quota_of_0_is_read_and_pauses_the_pool(world_with):
    world = world_with({"a": {}}, emulator={"tpu_chip_quota": 0, "quota_wording": "exhausted"})
    job = world.slurm.submit("a")
    world.until(lambda: job.restarts and world.pool("a").paused)
    assert "never fit" in world.pool("a").paused


def test_an_unhealthy_slice_finishes_its_job_and_is_replaced(world_with, monkeypatch):
    world = world_with({"a": {}})
    first, second = world.running_job("a"), world.slurm.submit("a")
    worker = first.nodes[0].worker
    world.google.set_health(A, "lab-a-0", "UNHEALTHY_MAINTENANCE", ["MESH_BUILD_FAIL"])
    world.run(30)
    (shown,) = Admin(world, monkeypatch)("status", "--json")["slices"]
    assert (shown["health"], first.state) == ("UNHEALTHY_MAINTENANCE", "RUNNING")
    assert "MESH_BUILD_FAIL" in shown["symptoms"][0] and "MESH_BUILD_FAIL" in shown["note"]
    described = Admin(world, monkeypatch)("describe", "a-0")
    assert "Health: UNHEALTHY_MAINTENANCE, MESH_BUILD_FAIL" in described
    world.slurm.end(first)
    world.until(lambda: second.state == "RUNNING")
    assert second.nodes[0].worker is not worker


def test_a_request_that_is_suspending_before_its_boot_is_left_to_say_why(world_with):
    world = world_with({"a": {"wait_for_capacity": "10m"}}, emulator={"failing_seconds": 60})
    world.google.fail("queuedResources.create", mode="provisioning")
    job = world.slurm.submit("a")
    world.until(lambda: job.restarts)
    assert "internal error" in job.comment and world.pool("a").cooling


@pytest.mark.parametrize("vanish", ["request", "request_and_node"])
def test_a_request_that_comes_back_without_labels_is_still_ours(world_with, vanish):
    world = world_with({"a": {"wait_for_capacity": "10m"}}, emulator={"labels_vanish_from": vanish})
    job = world.running_job("a")
    world.run(60, every=30)
    world.slurm.end(job)
    world.until(lambda: world.free("a-0") and not world.google.resources(), every=20)
    assert job.restarts == 0
