"""A job that we requeue after it has ended keeps the jobs that wait for it."""

import pytest


@pytest.fixture
def world(world_with):
    return world_with({"a": {"capacity": "spot"}, "other": {"accelerator": "v6e-4"}})


def crash_and_lose(world, job):
    world.slurm.end(job, "FAILED")
    world.run(10, every=5)
    world.befall("preempt", "a-0")
    world.until(lambda: job.state == "RUNNING", within=200)


@pytest.mark.parametrize("kill", [False, True])
def test_a_chain_of_afterok_runs_once_the_requeued_job_completes(world, kill):
    first = world.running_job("a")
    second = world.slurm.submit("other", after=["afterok:1"], kill_on_invalid_dependency=kill)
    third = world.slurm.submit("other", after=["afterok:2"], kill_on_invalid_dependency=kill)
    crash_and_lose(world, first)
    assert [(it.state, it.reason) for it in (second, third)] == [("PENDING", "Dependency")] * 2
    for job, following in ((first, second), (second, third)):
        world.slurm.end(job)
        world.until(lambda following=following: following.state == "RUNNING", within=100)


@pytest.mark.parametrize("kind", ["afternotok", "afterany"])
def test_a_job_that_the_crash_released_waits_again_if_it_has_not_started(world, kind):
    first = world.running_job("a")
    world.admin("other-0", state="drain", reason="busy elsewhere")
    handler = world.slurm.submit("other", after=[f"{kind}:1"])
    world.run(10)
    crash_and_lose(world, first)
    assert handler.dependency == {f"{kind}:1": False}


def test_a_job_that_the_crash_released_onto_the_dying_slice_waits_again(world):
    first = world.running_job("a")
    handler = world.slurm.submit("a", after=["afternotok:1"])
    world.run(10)
    crash_and_lose(world, first)
    assert (handler.state, handler.dependency) == ("PENDING", {"afternotok:1": False})


def test_a_dependent_that_was_cancelled_or_doomed_before_stays_so(world):
    first, doomed = world.running_job("a"), world.running_job("other")
    cancelled = world.slurm.submit("other", after=["afterok:1"])
    stranded = world.slurm.submit("other", after=["afterok:1", "afterok:2"], kill_on_invalid_dependency=True)
    world.run(10)
    world.slurm.end(cancelled, "CANCELLED")
    world.slurm.end(doomed, "FAILED")
    crash_and_lose(world, first)
    assert [(it.state, it.restarts) for it in (cancelled, stranded)] == [("CANCELLED", 0)] * 2
