"""Cooldowns, queues, deadlines and pauses, which need `sync --watch`."""

import pytest

from tests.support.stories import BOTH_APIS, TWO_HOSTS, side_by_side, story


@pytest.fixture(scope="module")
def stories(request):
    with side_by_side(request, sync=True, config={"sync": {"interval": "2s"}}) as started:
        yield started


def queued_job(pool):
    pool.cloud.stockout(pool.zone)
    job = pool.submit()
    pool.wait_for(pool.slices)
    return job


@story()
def test_three_failed_boots_pause_the_pool_until_a_probe_boots(pool):
    pool.cloud.miscount(pool.zone, pool.slice(), 2)
    job = pool.submit()
    pool.wait_for(lambda: "paused" in pool.lab.node(f"{pool.name}-0").reason)
    assert "is paused: 3 boots failed in a row" in pool.why(job)
    assert "; next try at 20" in pool.why(job)
    assert len(pool.creates()) == 3

    pool.cloud.miscount(pool.zone, pool.slice(), None)
    assert pool.wait_for_job(job, "COMPLETED").restarts == 3
    pool.wait_for(lambda: f"pool {pool.name} is open again" in pool.log())


@story(accelerator=TWO_HOSTS, boot_timeout="30s")
def test_the_boot_deadline_names_the_missing_host_and_replaces_the_slice(pool):
    pool.lab.machines.hold(f"{pool.name}-0-1")
    job = pool.submit()
    # On a busy machine the other host too may miss a deadline.
    pool.wait_for(lambda: f": {pool.name}-0-1 did not register" in pool.lab.job(job).admin_comment)

    pool.lab.machines.release()
    pool.wait_for_job(job, "COMPLETED")
    assert "did not register within the boot timeout" in pool.why(job)
    assert len(pool.creates()) >= 2


@story(apis=BOTH_APIS, cooldown="3s", slices=2)
def test_a_job_outlives_two_stockouts_and_so_does_an_admins_drain(pool):
    pool.lab.update(f"{pool.name}-1", state="drain", reason="bad fan")
    pool.cloud.stockout(pool.zone, times=2)
    assert pool.wait_for_job(pool.submit(), "COMPLETED").restarts == 2
    drained = pool.lab.node(f"{pool.name}-1")
    assert ("DRAIN" in drained.states, drained.reason) == (True, "bad fan")


@story(apis=BOTH_APIS, accelerator=TWO_HOSTS, wait_for_capacity="1h")
def test_a_job_waits_in_googles_queue_and_runs_when_capacity_comes(pool):
    job = queued_job(pool)
    pool.wait_for(lambda: f"waiting for capacity in {pool.zone} until" in pool.why(job))
    pool.cloud.restock(pool.zone)
    assert pool.wait_for_job(job, "COMPLETED").restarts == 0
    assert len(pool.creates()) == 1

    pool.update(state="power_down")
    pool.wait_for_rest()
    pool.wait_for(lambda: not pool.resources())


@story(apis=BOTH_APIS, accelerator=TWO_HOSTS, wait_for_capacity="1h")
def test_the_request_of_a_cancelled_job_is_cancelled(pool):
    pool.lab.run("scancel", queued_job(pool))
    pool.wait_for_rest()
    pool.wait_for(lambda: not pool.resources())


@story(apis=BOTH_APIS, accelerator=TWO_HOSTS, wait_for_capacity="15s")
def test_a_wait_that_runs_out_requeues_the_job_and_leaves_no_request(pool):
    pool.cloud.stockout(pool.zone)
    job = pool.submit()
    assert f"stockout in {pool.zone}" in pool.wait_for_requeue(job).admin_comment
    pool.wait_for(lambda: not pool.resources())
    assert pool.creates()


@story(apis=BOTH_APIS, capacity="flex-start")
def test_a_flex_start_job_runs_when_capacity_comes(pool):
    job = queued_job(pool)
    pool.cloud.restock(pool.zone)
    assert pool.wait_for_job(job, "COMPLETED").restarts == 0


@story()
def test_a_delete_is_tried_until_it_works_and_meanwhile_no_job_gets_the_nodes(pool):
    pool.wait_for_job(pool.submit(), "COMPLETED")
    pool.cloud.fail("nodes.delete", pool.slice(), times=3)
    pool.update(state="power_down")
    pool.wait_for(pool.deletes)
    assert pool.wait_for_job(pool.submit(), "COMPLETED").restarts == 0
    assert [call.status for call in pool.calls("nodes.create", "nodes.delete")] == [200, *[503] * 3, 200, 200]
