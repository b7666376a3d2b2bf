"""Jobs that cannot have what they need, and jobs that may not be requeued."""

from tests.support.why import why
from tests.support.world import A, B

TWO = {"slices": 2, "slices_per_job": 2}


def test_a_job_that_can_never_fit_the_quota_is_held_and_told_what_it_needs(world_of, api):
    world = world_of({f"{api}_chip_quota": 16}, **TWO)
    job = world.slurm.submit("a", slices=2)
    world.run(3600, every=40)
    assert (job.reason, job.restarts, world.google.resources()) == ("JobHeldUser", 1, [])
    assert f"it needs 32 chips at once, and the quota is 16 in {A}" in why(world, job)

    small = world.running_job("a")
    world.slurm.end(small)
    world.google.configure(**{f"{api}_chip_quota": 32})
    world.slurm.scontrol("release", str(job.id))
    world.until(lambda: job.state == "RUNNING", every=20)


def test_it_is_not_held_while_another_zone_may_have_room(world_with):
    world = world_with({"a": {**TWO, "zones": [A, B]}})
    too_small = "Quota 'TPUV6EPerProjectPerZoneForTPUAPI' exhausted. Limit 16 in zone " + A
    world.google.fail("nodes.create", zone=A, status=429, message=too_small, times=None)
    world.running_job("a", slices=2)
    assert world.zones_of("a-0") == world.zones_of("a-1") == [B]


def test_a_job_that_only_ever_gets_one_of_two_slices_tries_ever_more_rarely(world_with):
    world = world_with({"a": {**TWO, "cooldown": 10}})
    world.google.fail(
        "nodes.create", name="lab-a-1", status=429, message="There is no more capacity", times=None
    )
    job = world.slurm.submit("a", slices=2)
    world.run(3600, every=20)
    assert job.restarts == 5
    assert "has not got them in 5 tries, so the next is at" in why(world, job)

    world.google.clear_faults()
    world.until(lambda: job.state == "RUNNING", every=60)
    world.sync()
    assert world.pool("a").failing_jobs == ()


def test_nothing_is_created_for_a_job_that_was_given_parts_of_two_slices(world_of):
    world = world_of(slices=2)
    job = world.slurm.submit("a")
    job.state, job.nodes = "CONFIGURING", world.slurm.hosts_of("a-0")[:2] + world.slurm.hosts_of("a-1")[2:]
    for node in job.nodes:
        node.base = "allocated"
    world.until(lambda: job.restarts)
    assert world.calls("create", "insert") == 0
    assert "was given parts of slices (a-0-[0-1],a-1-[2-3])" in job.comment
    world.until(lambda: job.state == "RUNNING")


def test_a_job_that_may_not_be_requeued_outlives_a_stockout_but_runs_only_once(world_of):
    world = world_of(capacity="spot")
    world.google.stockout(A)
    job = world.slurm.submit("a", may_requeue=False)
    world.until(lambda: job.restarts == 2, every=10)
    world.google.restock(A)
    world.until(lambda: job.state == "RUNNING", every=10)
    assert not job.may_requeue
    world.befall("preempt", "a-0")
    world.until(lambda: job.state == "NODE_FAIL")
