"""What the controller makes of a fault that a worker has found in a chip."""

from types import SimpleNamespace

import pytest

from slurm_tpu.why import explain
from slurm_tpu.worker import chip_faults


def find_fault(world, job, position=-1):
    """The worker's own report, from one of the job's hosts, none of which has a notice."""
    host = job.nodes[position]

    def ask(program, *args):
        if program == "squeue":
            return f"{job.id}|7001|{job.id}|{job.restarts}|{host.name}|{job.comment or '(null)'}"
        return "+".join(host.flags) if program == "sinfo" else world.slurm.scontrol(*args)

    chip_faults.report(
        SimpleNamespace(name=host.name, ask=ask, rows=lambda *_: []), job.id, 7001, "/dev/vfio/1 is gone"
    )


def fail_on_a_bad_chip(world, job):
    """Returns the worker that has it."""
    worker = job.nodes[-1].worker
    find_fault(world, job)
    world.slurm.end(job, "FAILED")
    return worker


def why(world, job):
    return explain(world.cluster.slurm.jobs(["a"])[str(job.id)], world.cluster.hosts(), world.clock.now)


@pytest.mark.parametrize("loses_the_database", [False, True])
def test_a_job_is_requeued_twice_at_most_and_each_slice_is_replaced_with_no_pause(
    world_of, loses_the_database
):
    world = world_of(idle_time="1h")
    job, bad = world.running_job("a"), []
    for _ in range(2):
        bad.append(fail_on_a_bad_chip(world, job))
        if loses_the_database:
            world.lose_state_database()
        world.until(lambda: job.state == "RUNNING", within=300)
        assert "because a-0-3 had a bad chip (/dev/vfio/1 is gone)" in why(world, job)
    bad.append(fail_on_a_bad_chip(world, job))
    following = world.running_job("a")
    assert (job.state, job.restarts, following.restarts) == ("FAILED", 2, 0)
    assert "reached the limit of 2 requeues" in why(world, job)
    assert not any(map(world.workers.alive, bad))
    world.slurm.end(following)
    world.run(100)
    assert world.workers.alive(following.nodes[0].worker) and not world.pool("a").paused


def test_a_preemption_neither_counts_toward_the_limit_nor_resets_it(world_of):
    world = world_of(capacity="spot")
    job = world.running_job("a")
    for run, preempted in enumerate((False, True, False), 1):
        world.befall("preempt", "a-0") if preempted else fail_on_a_bad_chip(world, job)
        world.until(lambda run=run: (job.state, job.restarts) == ("RUNNING", run), within=300)
    fail_on_a_bad_chip(world, job)
    world.run(200)
    assert (job.state, job.restarts) == ("FAILED", 3)


@pytest.mark.parametrize("ending", ["COMPLETED", "CANCELLED", "TIMEOUT"])
def test_a_job_that_does_not_fail_runs_to_its_end_and_leaves_the_slice_warm(world_of, ending):
    world = world_of(idle_time="1h")
    job = world.running_job("a")
    worker = job.nodes[-1].worker
    find_fault(world, job)
    world.run(100)
    world.slurm.end(job, ending)
    assert world.running_job("a").nodes[-1].worker is worker
    assert (job.state, job.restarts) == (ending, 0)


def test_the_host_stays_drained_while_slurm_has_yet_to_say_how_the_job_ended(world_of):
    world = world_of(idle_time="1h")
    job, following = world.running_job("a"), world.slurm.submit("a")
    find_fault(world, job)
    world.slurm.end(job, "COMPLETING")
    world.run(20, every=5)
    assert following.state == "PENDING"


def test_a_job_that_failed_by_itself_just_before_stays_failed(world_of):
    world = world_of(idle_time="1h")
    earlier = world.running_job("a")
    world.slurm.end(earlier, "FAILED")
    job = world.running_job("a")
    fail_on_a_bad_chip(world, job)
    world.until(lambda: job.state == "RUNNING", within=300)
    assert earlier.state == "FAILED"


@pytest.mark.parametrize("options", [{"batch": False}, {"may_requeue": False}])
def test_a_job_that_cannot_be_requeued_still_gets_the_slice_replaced(world_of, options):
    world = world_of(idle_time="1h")
    job = world.running_job("a", **options)
    worker = fail_on_a_bad_chip(world, job)
    world.until(lambda: not world.workers.alive(worker), within=100)
    assert job.state == "FAILED" and "it stays failed" in why(world, job)


@pytest.mark.parametrize("pool", [{"static_slices": 1}, {"accelerator": "v6e-4", "when_idle": "stop"}])
def test_a_bad_slice_is_deleted_though_it_is_static_or_would_be_stopped_before_sync_looks(world_of, pool):
    world = world_of(idle_time=5, **pool)
    job = world.running_job("a")
    worker = fail_on_a_bad_chip(world, job)
    world.tick(10)
    world.until(lambda: job.state == "RUNNING", within=300)
    assert not world.workers.alive(worker) and not world.calls(".stop")


def test_of_a_jobs_slices_only_the_bad_ones_are_replaced(world_of):
    world = world_of(slices=3, slices_per_job=3, accelerator="v6e-4", idle_time="1h")
    job = world.running_job("a", slices=3)
    workers = [node.worker for node in job.nodes]
    find_fault(world, job, 0)
    fail_on_a_bad_chip(world, job)
    world.until(lambda: job.state == "RUNNING", within=300)
    assert (list(map(world.workers.alive, workers)), job.restarts) == ([False, True, False], 1)


def test_an_admins_drain_outlives_the_replacement(world_of):
    world = world_of(slices=2, idle_time="1h")
    job = world.running_job("a")
    host = job.nodes[-1]
    world.admin(host.name, state="drain", reason="mine")
    worker = fail_on_a_bad_chip(world, job)
    world.until(lambda: job.state == "RUNNING" and not world.workers.alive(worker), within=300)
    world.run(100)
    assert ("drain" in host.flags, host.reason) == (True, "mine")


@pytest.mark.parametrize("kill", [False, True])
def test_the_jobs_that_wait_for_it_go_on_waiting(world_of, kill):
    world = world_of()
    job = world.running_job("a")
    dependant = world.slurm.submit("a", after=["afterok:1"], kill_on_invalid_dependency=kill)
    fail_on_a_bad_chip(world, job)
    world.until(lambda: job.state == "RUNNING", within=300)
    assert (dependant.state, dependant.reason) == ("PENDING", "Dependency")


@pytest.mark.parametrize("fails_in_time", [True, False])
def test_a_job_that_meets_both_a_bad_chip_and_a_notice_is_requeued_once(world_of, fails_in_time):
    world = world_of(capacity="spot")
    job = world.running_job("a")
    find_fault(world, job)
    world.befall("give_notice", "a-0")
    world.run(4, every=2)
    if fails_in_time:
        world.slurm.end(job, "FAILED")
    world.until(lambda: job.restarts and job.state == "RUNNING", within=300)
    world.run(100)
    assert (job.state, job.restarts) == ("RUNNING", 1)
