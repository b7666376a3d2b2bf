"""An admin's drain outlives whatever happens to the slice."""

import pytest

from slurm_tpu.admin.repair import reimage
from slurm_tpu.core.names import SliceId


@pytest.mark.parametrize("ending", ["idle", "preempt", "reimage"])
def test_an_admins_drain_outlives_the_slice(world_of, ending):
    world = world_of(capacity="spot")
    job = world.running_job("a")
    world.admin("a-0-1", state="drain", reason="bad fan")
    if ending == "preempt":
        world.befall("preempt", "a-0")
    else:
        with world.running() as current:
            reimage(current, [SliceId("a", 0)] if ending == "reimage" else [])
        world.slurm.end(job)
    world.run(300)
    node = world.slurm.nodes["a-0-1"]
    assert (world.google.resources(), "drain" in node.flags, node.reason) == ([], True, "bad fan")

    world.admin("a-0-1", state="undrain")
    job = job if job.state == "PENDING" else world.slurm.submit("a")
    world.until(lambda: job.state == "RUNNING")


def test_an_admins_drain_comes_back_when_slurm_powers_down_between_our_two_commands(world_of):
    world = world_of(capacity="spot")
    world.slurm.end(world.running_job("a"))
    world.admin("a-0-1", state="drain", reason="bad fan")
    world.tick(115)
    world.befall("preempt", "a-0")
    world.between_steps = lambda: world.slurm.nodes["a-0-1"].base == "down" and world.tick(5)
    world.sync()
    world.between_steps = lambda: None
    world.run(2, every=1)
    assert world.slurm.nodes["a-0-1"].reason == "bad fan"


def test_a_drain_that_is_set_while_the_slice_retires_outlives_it(world_of):
    world = world_of()
    job = world.running_job("a")
    world.befall("schedule_maintenance", "a-0", starts_in=7200, lasts=600)
    world.run(20)
    world.admin("a-0-1", state="drain", reason="keep out")
    world.run(20)
    world.slurm.end(job)
    world.run(120)
    node = world.slurm.nodes["a-0-1"]
    assert (world.google.resources(), "drain" in node.flags, node.reason) == ([], True, "keep out")
