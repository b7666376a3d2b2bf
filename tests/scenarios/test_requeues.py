"""A job that a loss has ended runs again, however late or awkwardly the loss is seen."""

import pytest

from slurm_tpu.worker.preemption import REASON as PREEMPTION_NOTICE
from tests.support.world import A


@pytest.mark.parametrize("blindness", ["no sync", "no cloud", "no Slurm"])
@pytest.mark.parametrize(("before", "restarts"), [(5, 1), (60, 0)])
def test_a_crash_is_judged_by_when_the_slice_was_last_seen_sound(world_of, blindness, before, restarts):
    world = world_of(capacity="spot", idle_time="1h")
    job = world.running_job("a")
    world.slurm.end(job, "FAILED")
    world.run(before, every=5)
    world.befall("preempt", "a-0")
    world.google.set_unreachable(A, blindness == "no cloud")
    world.slurm.answers = blindness != "no Slurm"
    world.tick(120) if blindness == "no sync" else world.run(120)
    world.google.clear_faults()
    world.slurm.answers = True
    world.run(30)
    assert job.restarts == restarts


def test_a_clean_exit_on_a_notice_is_requeued_though_sync_comes_minutes_later(world_of):
    world = world_of(capacity="spot", idle_time="1h")
    job = world.running_job("a")
    world.slurm.end(job, "COMPLETED")
    world.admin("a-0-2", state="down", reason=PREEMPTION_NOTICE)
    world.tick(120)
    world.until(lambda: job.state == "RUNNING", within=150)
    assert job.restarts == 1


@pytest.mark.parametrize("loss", ["preempt", "terminate", "vanish"])
@pytest.mark.parametrize("accelerator", ["v6e-8", "v6e-16"])
def test_a_crashed_job_is_requeued_though_its_lost_slice_idled_out_first(world_of, loss, accelerator):
    world = world_of(idle_time=5, accelerator=accelerator)
    job = world.running_job("a")
    world.befall(loss, "a-0")
    world.slurm.end(job, "FAILED")
    world.tick(6)
    world.until(lambda: job.state == "RUNNING", within=150)
    assert job.restarts == 1


def test_a_crashed_job_that_is_slow_to_complete_is_requeued_though_its_hosts_are_in_use_again(world_of):
    world = world_of(slices=2, static_slices=2, slices_per_job=2)
    job = world.running_job("a", slices=2)
    world.slurm.end(job, "COMPLETING")
    world.befall("vanish", "a-1")
    world.run(60, every=5)
    job.state = "FAILED"
    world.until(lambda: job.state == "RUNNING", within=150)
    assert job.restarts == 1


def test_a_job_that_a_notice_left_completing_between_our_two_reads_is_told_and_not_delayed(world_of):
    world = world_of(capacity="spot")
    job = world.running_job("a")
    first = job.nodes[0]

    def notice():
        if world.slurm.commands[-1][0] == "sinfo" and not job.restarts:
            world.admin("a-0-2", state="down", reason=PREEMPTION_NOTICE)
            job.state, job.nodes, job.ended_at = "COMPLETING", [first], world.clock.now

    world.between_steps = notice
    world.sync()
    job.state, job.nodes = "PENDING", []
    world.run(30)
    assert (job.restarts, job.eligible_at <= world.clock.now, "preempted" in job.comment) == (1, True, True)


def test_a_crashed_job_that_lost_both_its_slices_is_requeued_once(world_of):
    world = world_of(slices=2, slices_per_job=2, capacity="spot")
    job = world.running_job("a", slices=2)
    world.slurm.end(job, "FAILED")
    for name in ("a-0", "a-1"):
        world.befall("preempt", name)
    world.until(lambda: job.state == "RUNNING", within=150)
    assert job.restarts == 1


def test_a_job_sent_to_a_slice_that_had_just_died_is_not_killed_again_by_the_launch_timeout(world_of):
    world = world_of(slices=2, capacity="spot", idle_time="1h")
    for job in [world.running_job("a"), world.running_job("a")]:
        world.slurm.end(job)
    world.tick(1)
    world.befall("preempt", "a-0")
    job = world.slurm.submit("a")
    world.run(30, every=1)
    assert (job.state, job.nodes[0].slice) == ("RUNNING", "a-1")
