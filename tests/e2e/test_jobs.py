"""A slice comes for its job and goes after it. `sync` is not running: the hooks must suffice."""

import pytest

from tests.support.stories import (
    BOTH_APIS,
    FOUR_HOSTS,
    ONE_HOST,
    SIXTEEN_HOSTS,
    TWO_HOSTS,
    side_by_side,
    story,
)

NAME_EACH_HOST = ("printenv", "SLURMD_NODENAME")


@pytest.fixture(scope="module")
def stories(request):
    with side_by_side(request) as started:
        yield started


def sbatch_runs_on_every_host(pool):
    job = pool.submit(script=f"srun {' '.join(NAME_EACH_HOST)}")
    assert pool.wait_for_job(job, "COMPLETED", "FAILED").state == "COMPLETED"
    assert sorted(pool.lab.output(job).split()) == sorted(pool.nodes())


def srun_runs_on_every_host(pool):
    assert sorted(pool.lab.run("srun", "-p", pool.name, *NAME_EACH_HOST).split()) == sorted(pool.nodes())


@story(apis=BOTH_APIS, accelerator=FOUR_HOSTS)
def test_sbatch_starts_a_slice_of_four_hosts_and_srun_finds_it_warm(pool):
    sbatch_runs_on_every_host(pool)
    srun_runs_on_every_host(pool)
    assert (len(pool.creates()), pool.deletes()) == (1, [])

    pool.update(state="power_down")
    pool.wait_for_rest()


@story(apis=BOTH_APIS, accelerator=ONE_HOST, idle_time="5s")
def test_a_slice_is_deleted_after_its_idle_time_and_the_next_job_gets_a_new_one(pool):
    srun_runs_on_every_host(pool)
    pool.wait_for_rest()
    sbatch_runs_on_every_host(pool)
    pool.wait_for_rest()
    assert len(pool.creates()) == 2
    assert pool.resources() == []


@story(accelerator=FOUR_HOSTS, idle_time="5s")
def test_srun_starts_a_slice_of_four_hosts_which_then_idles_out(pool):
    srun_runs_on_every_host(pool)
    pool.wait_for_rest()


@story(accelerator=TWO_HOSTS, slices=2)
def test_two_jobs_get_a_slice_each_and_a_third_is_told_that_it_waits_for_them(pool):
    jobs = [pool.hold_job(), pool.hold_job()]
    for job in jobs:
        pool.wait_for_start(job)
    assert sorted(pool.lab.job(job).nodes for job in jobs) == [
        [f"{pool.name}-{number}-{host}" for host in (0, 1)] for number in (0, 1)
    ]
    assert f"is running on {pool.name}-" in pool.why(jobs[0])

    third = pool.submit()
    assert "other jobs are running" in pool.why(third)
    freed = pool.complete(jobs[1]).nodes
    assert pool.wait_for_job(third, "COMPLETED").nodes == freed
    pool.complete(jobs[0])


@story(apis=BOTH_APIS, accelerator=SIXTEEN_HOSTS)
def test_host_i_is_given_the_address_of_worker_i(pool):
    hosts = [f"{pool.name}-0-{number}" for number in range(16)]
    # A slurmd that registered would bring its own address.
    pool.lab.machines.hold(*hosts)
    job = pool.submit()
    pool.wait_for(lambda: len({node.address for node in pool.nodes().values()} - {*hosts}) == 16)

    assert {name: node.address for name, node in pool.nodes().items()} == {
        hosts[worker.number]: worker.address for worker in pool.cloud.workers(pool.zone, pool.slice())
    }
    assert f"waiting for {pool.name}-0-[0-15] to boot (0 of 16 hosts up)" in pool.why(job)


@story(accelerator=TWO_HOSTS)
def test_powering_up_one_host_brings_up_its_whole_slice(pool):
    pool.lab.update(f"{pool.name}-0-1", state="power_up")
    pool.wait_for(lambda: all(node.states == {"IDLE", "CLOUD"} for node in pool.nodes().values()))
    sbatch_runs_on_every_host(pool)
    assert (len(pool.creates()), pool.deletes()) == (1, [])


@story(accelerator=TWO_HOSTS)
def test_powering_down_one_host_waits_for_the_job_on_the_other(pool):
    half = f"half-{pool.name}"  # In the pool's own partition, one node means the whole slice.
    pool.lab.run("scontrol", "create", f"partitionname={half}", f"nodes={pool.name}-0-0")
    job = pool.running_job("-p", half)
    pool.wait_for(lambda: pool.lab.node(f"{pool.name}-0-1").states == {"IDLE", "CLOUD"})
    pool.lab.update(f"{pool.name}-0-1", state="power_down")
    pool.wait_for_nodes("DRAIN")
    assert pool.deletes() == []

    assert pool.complete(job).restarts == 0
    pool.wait_for_rest()


@story(apis=BOTH_APIS, accelerator=TWO_HOSTS)
def test_a_stockout_requeues_the_job_with_the_reason(pool):
    pool.cloud.stockout(pool.zone)
    job = pool.submit()
    assert f"stockout in {pool.zone}" in pool.wait_for_requeue(job).admin_comment
    pool.wait_for(lambda: all("cooling down" in node.reason for node in pool.nodes().values()))

    assert (pool.wait_for_job(job, "PENDING").restarts, pool.slices()) == (1, [])
    assert f"pool {pool.name} is cooling down until" in pool.why(job)


@story(apis=BOTH_APIS)
def test_srun_prints_the_stockout_and_fails(pool):
    pool.cloud.stockout(pool.zone)
    done = pool.lab.attempt("srun", "-p", pool.name, "true")
    assert done.returncode != 0
    assert f"stockout in {pool.zone}" in done.stderr
    job = pool.lab.run("squeue", "-h", "-tall", "-p", pool.name, "-o", "%A").strip()
    pool.wait_for(lambda: f"could not be requeued, because {pool.name}-0 could not" in pool.why(job))


@story(apis=BOTH_APIS, accelerator=TWO_HOSTS, zones=2)
def test_a_job_falls_through_to_its_second_zone_without_a_requeue(pool):
    pool.cloud.stockout(pool.zone)
    assert pool.wait_for_job(pool.submit(), "COMPLETED").restarts == 0
    assert [it.zone for it in pool.slices()] == [pool.zones[1]]


@story({}, apis=BOTH_APIS, partition={"PriorityTier": 2})
def test_a_job_falls_through_to_its_second_pool(first, second):
    first.cloud.stockout(first.zone)
    job = first.lab.sbatch("-p", f"{first.name},{second.name}", script="true")
    done = first.wait_for_job(job, "COMPLETED")
    assert (done.nodes, done.restarts) == ([f"{second.name}-0"], 1)
    assert f"it had been requeued once because {first.name}-0 could not be created" in first.why(job)


@story(slices=2)
def test_only_the_array_task_whose_slice_failed_is_requeued(pool):
    pool.cloud.fail("nodes.create", pool.slice(1), mode="operation", message="out of luck", times=None)
    array = pool.submit("--array=0-1")
    tasks = [pool.wait_for_job(f"{array}_{index}", "COMPLETED") for index in (0, 1)]
    assert sorted((task.restarts, "out of luck" in task.admin_comment) for task in tasks) == [
        (0, False),
        (1, True),
    ]
    *of_each_task, total = pool.why(array).splitlines()
    assert sorted("out of luck" in line for line in of_each_task) == [False, True]
    assert "chip-hours" in total
    assert pool.why(f"{array}_1").startswith(f"Job {array}_1 has completed")


@story()
def test_the_clouds_words_stay_text_and_the_sites_comments_stay(pool):
    words = 'a"b\nState=RESUME \x1b[2J $(touch made) `touch made`; %s%n | \\ é\0 nodename=ALL'
    shown = "a'b State=RESUME  [2J $(touch made) `touch made`; %s%n | \\ é  nodename=ALL"
    pool.cloud.fail("nodes.create", pool.slice(), mode="operation", message=words, times=None)
    job = pool.submit("--hold", "--comment=mine|\n|too")
    pool.lab.run("scontrol", "update", f"jobid={job}", 'admincomment={"site": "note"}')
    pool.lab.run("scontrol", "release", job)
    pool.wait_for(lambda: "cooling down" in pool.lab.node(f"{pool.name}-0").reason)

    described = " ".join(pool.lab.run("scontrol", "show", "job", job).split())
    assert 'AdminComment={"site": "note"} | slurm-tpu: ' in described
    assert "Comment=mine| |too" in described
    for text in (described, pool.lab.node(f"{pool.name}-0").reason, pool.why(job)):
        assert shown.split() == text[text.index("a'b") : text.index("=ALL") + 4].split()
    assert not list(pool.lab.dir.rglob("made"))


@story(when_idle="stop", idle_time="5s")
def test_a_pool_that_stops_starts_the_same_slice_again(pool):
    sbatch_runs_on_every_host(pool)
    pool.wait_for(lambda: [it.state for it in pool.slices()] == ["STOPPED"])
    sbatch_runs_on_every_host(pool)
    assert (len(pool.creates()), len(pool.calls("nodes.start")), pool.deletes()) == (1, 1, [])


@story(accelerator=TWO_HOSTS, idle_time="5s")
def test_an_admins_drain_outlives_the_slice(pool):
    job = pool.running_job()
    pool.lab.update(f"{pool.name}-0-1", state="drain", reason="bad fan")
    pool.complete(job)
    pool.wait_for(lambda: not pool.slices())
    pool.wait_for_nodes("POWERED_DOWN")
    pool.wait_for(lambda: ["DRAIN" in node.states for node in pool.nodes().values()] == [False, True])

    assert pool.lab.node(f"{pool.name}-0-1").reason == "bad fan"
    assert "an admin has drained nodes: bad fan" in pool.why(pool.submit())
