"""Deleting or stopping a slice that Slurm has released."""

import pytest

from slurm_tpu.admin.repair import reimage
from slurm_tpu.core.names import SliceId
from tests.support.world import A, B

DELETES = "nodes.delete|instanceGroupManagers.delete|instances.delete"


def test_a_delete_that_fails_is_repeated_and_the_hosts_are_held_meanwhile(world_of):
    world = world_of()
    world.idle_out(world.running_job("a"))
    world.google.fail(DELETES, status=503, times=None)
    job = world.slurm.submit("a")
    world.run(4000, every=100)
    assert (job.state, world.zones_of("a-0")) == ("PENDING", [A])
    world.google.clear_faults()
    world.until(lambda: job.state == "RUNNING", within=300)


def test_a_forbidden_delete_is_an_error_and_the_slice_stays_on_the_books(world_of):
    world = world_of()
    world.idle_out(world.running_job("a"))
    world.google.fail(DELETES, status=403, message="Permission denied", times=None)
    (problem,) = world.hook("a-0")
    assert "cannot delete it: access denied" in problem
    assert not world.free("a-0")
    world.google.clear_faults()
    world.until(lambda: not world.google.resources(), within=200)


@pytest.mark.parametrize("accelerator", ["v6e-8", "v6e-16"])
def test_a_delete_that_never_ends_is_reported_and_sent_again(world_of, accelerator):
    world = world_of({"delete_seconds": 9000}, accelerator=accelerator)
    world.idle_out(world.running_job("a"))
    world.run(1500, every=300)
    assert (world.sync().all_problems, len(world.google.deletions())) == ([], 1)
    world.run(2700, every=300)
    assert "since" in world.sync().all_problems[0]
    assert len(world.google.deletions()) == 2
    world.until(lambda: world.free("a-0"), within=6000, every=300)


def test_a_slice_that_is_already_gone_at_suspend_is_a_success(world_of):
    world = world_of()
    world.idle_out(world.running_job("a"))
    world.befall("vanish", "a-0")
    assert (world.hook("a-0"), world.free("a-0"), world.google.resources()) == ([], True, [])


@pytest.mark.parametrize("ending", ["idle", "vanish"])
def test_the_addresses_of_a_slice_that_is_gone_are_safe_to_give_to_another(world_with, api, ending):
    world = world_with({"a": {"api": api}, "b": {"api": api}})
    first = world.running_job("a")
    addresses = {node.address for node in first.nodes}
    world.slurm.end(first)
    if ending == "vanish":
        world.befall("vanish", "a-0")
    else:
        world.until(lambda: not world.slices())
    job = world.running_job("b")
    world.run(60)
    assert {node.name for node in world.slurm.nodes.values() if node.address in addresses} == {
        node.name for node in job.nodes
    }
    assert (job.state, job.restarts) == ("RUNNING", 0)


def test_a_partial_suspend_keeps_the_slice_until_its_job_ends(world_of):
    world = world_of(idle_time="3h")
    job = world.running_job("a")
    # A job on a part of the slice, as an admin's reservation or another partition could make.
    for node in job.nodes[2:]:
        node.base = "idle"
    del job.nodes[2:]
    world.admin("a-0-[2-3]", state="power_down_asap", reason="POWER_DOWN_ASAP")
    world.run(4000, every=200)
    assert job.state == "RUNNING"
    assert not any(node.free for node in world.slurm.nodes.values())
    world.slurm.end(job)
    world.until(lambda: world.free("a-0"), within=100)
    assert world.google.resources() == []


class TestStopInsteadOfDelete:
    @pytest.fixture
    def world(self, world_with):
        world = world_with({"a": {"accelerator": "v6e-8", "when_idle": "stop", "zones": [A, B]}})
        world.slurm.end(world.running_job("a"))
        world.until(lambda: world.free("a-0"))
        return world

    def test_an_idle_slice_is_stopped_and_started_for_the_next_job(self, world):
        world.run(1000, every=100)
        assert world.slices() == {"a-0": "STOPPED"}
        world.running_job("a")
        assert (world.calls("nodes.create"), world.google.deletions()) == (1, [])

    def test_one_that_cannot_start_is_deleted_and_made_in_the_next_zone(self, world):
        world.google.stockout(A)
        assert world.running_job("a").restarts == 0
        assert world.zones_of("a-0") == [B]

    def test_one_with_old_settings_is_deleted(self, world):
        world.configure({"a": world.pools["a"] | {"runtime": "v2-alpha-tpuv6e-next"}})
        world.until(lambda: not world.google.resources(), within=400)

    def test_reimage_deletes_it(self, world):
        with world.running() as current:
            reimage(current, [SliceId("a", 0)])
        world.until(lambda: not world.google.resources(), within=40)

    def test_one_that_never_finishes_stopping_is_deleted(self, world):
        world.google.configure(stop_seconds=99999)
        world.slurm.end(world.running_job("a"))
        world.until(lambda: not world.google.resources(), within=2400, every=200)

    def test_one_that_will_not_stop_is_deleted(self, world):
        world.google.fail("nodes.stop", status=500, times=None)
        world.slurm.end(world.running_job("a"))
        world.until(lambda: not world.google.resources(), within=250)
