"""A job that waits although slices are free for it."""

import pytest

from slurm_tpu.admin.doctor.host import check_sync
from slurm_tpu.reconciler.metrics import exposition
from slurm_tpu.why import explain
from tests.support.admin import Admin
from tests.support.world import A

STUCK = 'slurm_tpu_pool_stuck{cluster="lab",pool="a"}'


def why(world, job):
    slurm = world.cluster.slurm
    return explain(slurm.jobs(["a"])[str(job.id)], slurm.hosts(), world.clock.now)


def test_chips_that_slurm_has_lost_count_of_are_counted_again(world_with):
    world = world_with({"a": {}})
    for node in world.slurm.nodes.values():
        node.chips_leaked = True
    job = world.slurm.submit("a")
    world.until(lambda: job.state == "CONFIGURING", within=30)


def test_what_sync_cannot_repair_is_reported_everywhere_until_it_is_over(world_with, monkeypatch):
    world = world_with({"a": {}})
    admin = Admin(world, monkeypatch)
    world.slurm.nodes["a-0-2"].available = False
    job = world.slurm.submit("a")
    world.run(60)
    assert (admin("status", "--json")["stuck_pools"], "stuck" in why(world, job)) == ({}, False)

    world.run(60)
    status, _, said = admin.attempt("status")
    assert (status, "pool a is stuck: Slurm has not started job 1" in said) == (1, True)
    assert "pool a is stuck" in why(world, job)
    assert [it.name for it in check_sync(world.cluster) if it.status == "fail"] == ["pools"]
    assert f"{STUCK} 1.0" in exposition(world.cluster.fleet, world.sync())
    assert sum("partitionname=a" in command for command in world.slurm.commands) == 1

    world.slurm.scontrol("reconfigure")
    world.run(10)
    assert (admin("status", "--json")["stuck_pools"], "stuck" in why(world, job)) == ({}, False)
    assert f"{STUCK} 0.0" in exposition(world.cluster.fleet, world.sync())


@pytest.mark.parametrize(
    "cause", ["busy", "drain", "cooldown", "dependency", "too few slices", "reservation"]
)
def test_a_wait_that_has_a_cause_is_not_called_stuck(world_with, cause):
    world = world_with({"a": {"slices": 2, "slices_per_job": 2, "cooldown": "1h"}})
    options = {"slices": 2}
    if cause == "cooldown":
        world.google.stockout(A)
    elif cause == "drain":
        world.admin("a-1-0", state="drain", reason="bad fan")
    elif cause == "reservation":
        node = world.slurm.nodes["a-1-0"]
        node.flags, node.available = node.flags | {"reserved"}, False
    else:
        world.running_job("a", slices=2 if cause == "busy" else 1)
        options = {"after": ["afterok:1"]} if cause == "dependency" else options
    job = world.slurm.submit("a", **options)
    world.run(300)
    assert (job.state, world.pool("a").stuck) == ("PENDING", "")
