"""What befalls a slice that is up, under `sync --watch`."""

import pytest

from slurm_tpu.worker.preemption import REASON as PREEMPTION_NOTICE
from tests.support.stories import BOTH_APIS, TWO_HOSTS, side_by_side, story


@pytest.fixture(scope="module")
def stories(request):
    with side_by_side(request, sync=True, config={"sync": {"interval": "2s"}}) as started:
        yield started


def runs_again_and_completes(pool, job):
    pool.wait_for_start(job, times=2)
    done = pool.complete(job)
    assert done.restarts == 1
    return done


@story(apis=BOTH_APIS, accelerator=TWO_HOSTS, capacity="spot")
def test_a_preempted_job_is_requeued_once_without_the_delay_and_completes(pool):
    job = pool.running_job()
    pool.cloud.preempt(pool.zone, pool.slice())
    runs_again_and_completes(pool, job)
    assert f"requeued once because {pool.name}-0 was preempted" in pool.why(job)

    pool.update(state="power_down")
    pool.wait_for_rest()
    pool.wait_for(lambda: not pool.resources())


@story(apis=BOTH_APIS, capacity="spot")
def test_a_job_that_crashed_just_before_the_loss_showed_is_requeued(pool):
    job = pool.running_job()
    pool.crash(job)
    pool.cloud.preempt(pool.zone, pool.slice())
    assert "slurm-tpu: " in runs_again_and_completes(pool, job).admin_comment


@story(accelerator=TWO_HOSTS, capacity="spot")
def test_a_job_that_crashed_and_cannot_finish_completing_on_a_dead_host_is_requeued(pool):
    job = pool.running_job()
    pool.lab.machines.crash(f"{pool.name}-0-1")
    pool.crash(job, until="COMPLETING")
    pool.cloud.preempt(pool.zone, pool.slice())
    assert "was preempted" in runs_again_and_completes(pool, job).admin_comment


@story(capacity="spot")
def test_a_job_that_was_cancelled_just_before_the_loss_stays_cancelled(pool):
    job = pool.running_job()
    pool.lab.run("scancel", job)
    pool.cloud.preempt(pool.zone, pool.slice())
    pool.wait_for_rest()
    assert pool.wait_for_job(job, "CANCELLED").restarts == 0
    assert pool.why(job).startswith(f"Job {job} was cancelled. It ")


@story(capacity="spot")
def test_a_slice_preempted_before_it_has_booted_is_replaced(pool):
    pool.lab.machines.hold(f"{pool.name}-0")
    job = pool.submit()
    pool.wait_for(lambda: any(it.running for it in pool.slices()))
    pool.cloud.preempt(pool.zone, pool.slice())
    pool.wait_for(lambda: len(pool.creates()) == 2)
    pool.lab.machines.release()
    assert pool.wait_for_job(job, "COMPLETED").restarts <= 1


@story(capacity="spot")
def test_a_job_that_crashed_on_a_sound_slice_stays_failed(pool):
    failed = pool.running_job()
    pool.crash(failed)
    pool.wait_for_job(pool.submit(), "COMPLETED")
    pool.cloud.preempt(pool.zone, pool.slice())
    pool.wait_for_rest()

    assert pool.lab.job(failed).restarts == 0
    assert "has failed by itself" in pool.why(failed)


@story(capacity="spot")
def test_a_job_that_forbids_requeues_ends_and_its_owner_can_read_why(pool):
    job = pool.running_job("--no-requeue")
    pool.cloud.preempt(pool.zone, pool.slice())
    pool.wait_for_job(job, "NODE_FAIL")
    assert f"could not be requeued, because {pool.name}-0 was preempted" in pool.why(job)
    pool.wait_for_rest()


@story(accelerator=TWO_HOSTS, capacity="spot")
def test_a_workers_preemption_notice_requeues_the_job_before_the_cloud_shows_anything(pool):
    job = pool.running_job()
    pool.wait_for(lambda: f"{pool.name}-0 [running] ready" in pool.log())
    pool.lab.update(f"{pool.name}-0-1", state="down", reason=PREEMPTION_NOTICE)
    assert "was preempted" in runs_again_and_completes(pool, job).admin_comment


@story(accelerator=TWO_HOSTS, capacity="spot")
def test_a_job_that_exits_cleanly_as_the_notice_comes_is_requeued(pool):
    # As on a worker, the notice and the job's end come together. Here the job wins the race.
    notice = f"scontrol update nodename={pool.name}-0-1 state=down reason='{PREEMPTION_NOTICE}'"
    ended = "until squeue -h -tall -j $SLURM_JOB_ID -o %T | grep -q COMPLETED; do sleep 0.1; done"
    job = pool.submit(script="echo started")
    pool.lab.run("sh", "-c", f"SLURM_JOB_ID={job}; {ended}; {notice}")
    assert "was preempted" in runs_again_and_completes(pool, job).admin_comment


@story(accelerator=TWO_HOSTS, capacity="spot")
def test_a_job_from_a_partition_of_the_sites_own_is_told_and_requeued_like_any_other(pool):
    urgent, nodes = f"urgent-{pool.name}", ",".join(pool.nodes())
    pool.lab.run("scontrol", "create", f"partitionname={urgent}", f"nodes={nodes}")
    job = pool.running_job("-p", urgent, "-N2")
    pool.cloud.preempt(pool.zone, pool.slice())
    assert "was preempted" in runs_again_and_completes(pool, job).admin_comment


@story(apis=BOTH_APIS)
def test_the_job_of_a_slice_that_vanished_is_requeued(pool):
    job = pool.running_job()
    pool.cloud.vanish(pool.zone, pool.slice())
    assert "vanished" in runs_again_and_completes(pool, job).admin_comment


@story(accelerator=TWO_HOSTS, capacity="spot")
def test_an_admins_drain_outlives_a_preemption(pool):
    job, drained = pool.running_job(), f"{pool.name}-0-1"
    pool.lab.update(drained, state="drain", reason="bad fan")
    pool.cloud.preempt(pool.zone, pool.slice())
    pool.wait_for(lambda: not pool.slices())
    pool.wait_for(lambda: (node := pool.lab.node(drained)).reason == "bad fan" and "DRAIN" in node.states)
    pool.wait_for(lambda: "an admin has drained nodes: bad fan" in pool.why(job))
    assert len(pool.creates()) == 1

    # Until a reconcile has seen the drain that we put back, a missing one counts as wiped by Slurm.
    pool.lab.attempt("slurm-tpu", "sync")
    pool.lab.update(drained, state="resume")
    runs_again_and_completes(pool, job)


@story(apis=BOTH_APIS, static_slices=1, slices=2, idle_time="5s")
def test_a_static_slice_comes_up_unasked_and_is_replaced_when_lost(pool):
    def is_up():
        return pool.lab.node(f"{pool.name}-0").states == {"IDLE", "CLOUD"}

    pool.wait_for(is_up)
    # By the time that its neighbour has idled out, so would it have.
    pool.wait_for_job(pool.submit("-w", f"{pool.name}-1"), "COMPLETED")
    pool.wait_for(lambda: [it.name for it in pool.slices()] == [pool.slice()])
    assert len(pool.creates()) == 2

    pool.cloud.terminate(pool.zone, pool.slice())
    pool.wait_for(lambda: len(pool.creates()) == 3 and is_up())


@story(apis=BOTH_APIS)
def test_announced_maintenance_lets_the_job_end_and_gives_the_next_a_new_slice(pool):
    job = pool.running_job()
    pool.cloud.schedule_maintenance(pool.zone, pool.slice())
    pool.wait_for_nodes("DRAIN")
    following = pool.submit()
    assert pool.deletes() == []

    assert pool.complete(job).restarts == 0
    assert pool.wait_for_job(following, "COMPLETED").restarts == 0
    assert len(pool.creates()) == 2


@story(repair_timeout="3s")
def test_a_repair_that_takes_too_long_requeues_the_job(pool):
    job = pool.running_job()
    pool.cloud.repair(pool.zone, pool.slice())
    assert "has not finished in 3s" in runs_again_and_completes(pool, job).admin_comment


@story()
def test_a_slice_in_repair_is_kept_and_its_job_runs_again_once_the_host_has_rebooted(pool):
    job = pool.running_job()
    pool.cloud.repair(pool.zone, pool.slice())
    pool.wait_for_nodes("DRAIN")
    assert "Google is repairing" in pool.why(job)
    assert pool.deletes() == []

    pool.cloud.repair(pool.zone, pool.slice(), 0)
    runs_again_and_completes(pool, job)
