"""The controller's part in a job's time to checkpoint. The workers' part is in tests/e2e."""

import pytest

from slurm_tpu.worker.preemption import REASON as PREEMPTION_NOTICE


def runs_again(world, job):
    world.until(lambda: job.restarts and job.state == "RUNNING", within=150)
    assert (job.restarts, "a-0 was preempted" in job.comment) == (1, True)


@pytest.mark.parametrize("shows", [0, 60], ids=["the cloud shows the loss", "it does not yet"])
def test_a_job_runs_until_the_notice_ends_and_is_requeued_though_no_worker_goes_down(world_of, shows):
    world = world_of(capacity="spot")
    world.google.configure(loss_shows_seconds=shows, shutdown_seconds=60)
    job = world.running_job("a")
    world.befall("give_notice", "a-0", workers=[2])

    world.run(24, every=2)
    assert (job.state, job.restarts) == ("RUNNING", 0)
    assert all("drain" in node.flags for node in world.slurm.hosts_of("a-0"))
    assert world.calls("delete") == 0
    world.run(4, every=2)
    assert job.restarts == 1
    runs_again(world, job)


def test_a_worker_that_goes_down_ends_the_wait(world_of):
    world = world_of(capacity="spot")
    job = world.running_job("a")
    world.befall("give_notice", "a-0")
    world.run(2, every=2)
    world.admin("a-0-0", state="down", reason=PREEMPTION_NOTICE)

    world.run(2, every=2)
    assert all(node.base == "down" for node in world.slurm.hosts_of("a-0"))
    runs_again(world, job)


def test_an_idle_slice_with_a_notice_takes_no_job_and_is_replaced_at_once(world_of):
    world = world_of(capacity="spot")
    world.google.configure(loss_shows_seconds=600, shutdown_seconds=600)
    world.slurm.end(world.running_job("a"))
    world.run(10)
    world.befall("give_notice", "a-0", workers=[1])
    job = world.slurm.submit("a")

    world.until(lambda: world.calls("delete"), within=20, every=2)
    world.until(lambda: job.state == "RUNNING")
    assert job.restarts == 0


def test_a_job_that_requeues_itself_is_told_why_and_not_delayed(world_of):
    world = world_of(capacity="spot")
    job = world.running_job("a")
    world.befall("give_notice", "a-0")
    world.run(2, every=2)
    world.slurm.requeue_itself(job)

    world.run(20, every=2)
    assert job.eligible_at <= world.clock.now
    runs_again(world, job)


def test_the_next_run_of_a_job_that_requeued_itself_stays_failed_when_it_crashes(world_of):
    world = world_of(capacity="spot", slices=2)
    job = world.running_job("a")
    world.befall("give_notice", "a-0")
    world.run(2, every=2)
    world.slurm.requeue_itself(job)
    world.admin("a-0-0", state="down", reason=PREEMPTION_NOTICE)
    world.sync()

    runs_again(world, job)
    world.slurm.end(job, "FAILED")
    world.run(60)
    assert (job.state, job.restarts) == ("FAILED", 1)


def test_a_job_whose_exit_was_not_held_back_is_requeued_all_the_same(world_of):
    world = world_of(capacity="spot")
    job = world.running_job("a")
    world.befall("give_notice", "a-0")
    world.run(10, every=2)
    world.slurm.end(job, "COMPLETED")

    runs_again(world, job)


def test_compute_is_asked_for_the_long_notice_and_the_job_gets_that_time(world_with):
    world = world_with({"a": {"capacity": "spot", "api": "compute", "long_preemption_notice": True}})
    job = world.running_job("a")
    world.befall("give_notice", "a-0")

    world.run(110)
    assert world.slices() == {"a-0": "ACTIVE"}
    world.run(30)
    assert (world.slices(), job.restarts) == ({"a-0": "FAILED"}, 0)
    world.run(10)
    runs_again(world, job)
