"""A waiting `srun` or `salloc` is told what it waits for, once for each change."""

import re

from tests.support.pauses import CREATES, paused_by_failed_boots
from tests.support.world import A, B

CREATED, BOOTING = f"a-0 is being created in {A}", f"a-0 is booting in {A}"


def told(job):
    return [re.sub(r"\d{4}-\S+ \S+ UTC", "TIME", it.removeprefix("slurm-tpu: ")) for it in job.notices]


def started(world, job):
    world.until(lambda: job.state == "RUNNING", every=1)
    world.run(30)
    return told(job)


def test_it_hears_of_each_stage_once_and_is_then_forgotten(world_of):
    world = world_of()
    assert started(world, world.slurm.submit("a", batch=False)) == [CREATED, BOOTING]
    assert world.pool("a").told == ()


def test_a_new_process_does_not_repeat_what_was_said(world_of):
    world = world_of()
    job = world.slurm.submit("a", batch=False)
    world.until(lambda: job.notices, every=1)
    world.restart()
    assert started(world, job) == [CREATED, BOOTING]


def test_it_hears_of_the_next_zone(world_of):
    world = world_of(zones=[A, B])
    world.google.stockout(A)
    said = started(world, world.slurm.submit("a", batch=False))
    assert said[0] == CREATED
    assert said[-2:] == [f"a-0 is {it} in {B}, after stockout in {A}" for it in ("being created", "booting")]
    assert len(said) == len(set(said))


def test_it_hears_that_it_is_queued_for_capacity(world_of, api):
    world = world_of(wait_for_capacity="1h")
    world.google.stockout(A)
    job = world.slurm.submit("a", batch=False)
    world.run(600)
    world.google.restock(A)
    # Compute Engine's VMs have addresses as soon as they have capacity.
    granted = [CREATED, BOOTING] if api == "tpu" else [BOOTING]
    assert started(world, job) == [CREATED, f"a-0 is waiting for capacity in {A} until TIME", *granted]


def test_the_last_that_it_hears_is_why_it_failed(world_of):
    world = world_of()
    world.google.stockout(A)
    job = world.slurm.submit("a", batch=False)
    world.run(120, every=2)
    assert (job.state, told(job)[0]) == ("NODE_FAIL", CREATED)
    assert [it for it in told(job) if f"could not be created: stockout in {A}" in it] == told(job)[-1:]


def test_a_job_of_several_slices_hears_of_them_together(world_of):
    world = world_of(slices=3, slices_per_job=3)
    said = started(world, world.slurm.submit("a", slices=3, batch=False))
    assert said == [f"a slice of a is {stage} in {A}" for stage in ("being created", "booting")]


def test_it_hears_that_a_quota_has_no_room(world_with):
    quotas = {"grant": {"generation": "v6e", "zones": [A], "chips": 16}}
    world = world_with({"a": {}, "b": {}}, quotas=quotas)
    world.running_job("a")
    jobs = [world.slurm.submit(pool, batch=False) for pool in "ab"]
    world.run(300)
    assert [(job.state, told(job)) for job in jobs] == [
        ("PENDING", ["quota grant has no room for this job in pool a until others end"]),
        (
            "CONFIGURING",
            [f"b-0 is waiting for other jobs to end: 16 of the 16 chips of quota grant in {A} are in use"],
        ),
    ]


def test_it_hears_of_a_paused_pool(world_with):
    world = world_with({"a": {"slices": 3, "boot_timeout": "2m"}})
    paused_by_failed_boots(world)
    job = world.slurm.submit("a", batch=False)
    world.run(10, every=2)
    (said,) = told(job)
    assert said.startswith("pool a is paused: 3 boots failed in a row")


def test_it_hears_of_busy_pools_unless_it_waits_for_something_else(world_with):
    world = world_with({"a": {}, "b": {}})
    first, _ = world.running_job("a"), world.running_job("b")
    either = world.slurm.submit("a", "b", batch=False)
    dependent = world.slurm.submit("a", batch=False, after=[f"afterok:{first.id}"])
    also_the_sites = world.slurm.submit("a", "cpu", batch=False)
    world.run(120)
    assert told(either) == ["pool a has too few free slices; pool b has too few free slices"]
    assert told(dependent) == told(also_the_sites) == []


def test_batch_jobs_and_running_ones_cost_no_command(world_of):
    world = world_of(slices=2)
    world.running_job("a", batch=False)
    world.slurm.commands.clear()
    jobs = [world.slurm.submit("a") for _ in range(2)]
    assert (started(world, jobs[0]), told(jobs[1])) == ([], [])
    assert not [command for command in world.slurm.commands if "notify" in command]


def test_a_message_that_slurm_refuses_is_no_problem_and_is_not_sent_again(world_with):
    world = world_with({"a": {}})
    world.slurm.refuses = lambda args: args[0] == "notify"
    job = world.slurm.submit("a", batch=False)
    while job.state != "RUNNING":
        world.tick(1)
        assert world.sync().all_problems == []
    assert sum("notify" in command for command in world.slurm.commands) == 2


def test_a_create_that_is_tried_again_and_again_is_reported_once(world_with):
    world = world_with({"a": {}})
    world.google.fail(CREATES, "lab-a-0", times=4)
    said = started(world, world.slurm.submit("a", batch=False))
    assert sum("trying again after" in it for it in said) == 1
