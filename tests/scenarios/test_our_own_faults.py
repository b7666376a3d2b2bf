"""A disk that cannot be written, a clock that steps back, and a limit on creates."""

import sqlite3

from slurm_tpu.core.rate_limit import RateLimit
from slurm_tpu.state.database import Database
from tests.support.world import A


def launch_with_hooks_alone(world):
    """Each hook is a new process, and no `sync` runs."""
    job = world.slurm.submit("a")
    for _ in range(3):
        world.tick(1)
        world.restart()
        world.hook("a-0")
    world.tick(30)
    return job


def test_deadlines_that_were_stored_before_the_disk_turned_read_only_fail_no_later_slice(
    world_of, monkeypatch
):
    world = world_of()
    first = launch_with_hooks_alone(world)
    read_only = f"file:{world.state_dir}/ledger.db?mode=ro"
    monkeypatch.setattr(Database, "_connect", lambda _: sqlite3.connect(read_only, uri=True))
    world.tick(7200)
    world.idle_out(first)
    world.restart()
    world.hook("a-0")

    second = launch_with_hooks_alone(world)
    assert (second.state, second.restarts) == ("RUNNING", 0)


def test_nor_do_they_once_the_disk_is_back(world_of, monkeypatch):
    world = world_of()
    first = launch_with_hooks_alone(world)
    with monkeypatch.context() as full:
        read_only = f"file:{world.state_dir}/ledger.db?mode=ro"
        full.setattr(Database, "_connect", lambda _: sqlite3.connect(read_only, uri=True))
        world.tick(7200)
        world.idle_out(first)
        world.until(lambda: world.free("a-0"))
        second = world.slurm.submit("a")
        world.until(world.slices)
    world.until(lambda: second.state == "RUNNING", every=61)
    assert second.restarts == 0
    assert not world.sync().database_problem


def test_a_cooldown_keeps_its_length_when_the_clock_steps_back(world_with):
    world = world_with({"a": {"cooldown": 100}})
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.until(lambda: job.restarts)
    world.slurm.end(job, "CANCELLED")
    world.run(30)
    world.step_clock_back(3600)
    assert 60 <= world.until(lambda: not world.pool("a").cooling) <= 100


def test_so_does_an_orphans_grace(world_with):
    world = world_with({"a": {"orphan_grace": 200}})
    world.google.plant(A, "lab-a-0", world.labels("a-0"), boot=False)
    world.run(100)
    world.step_clock_back(3600)
    assert 100 <= world.until(world.google.deletions) <= 130


def test_a_retry_after_that_the_last_release_stored_is_cut_too(world_with):
    world = world_with({"a": {}})
    now = world.clock.now
    world.cluster.store.save(rate_limit=RateLimit(throttled_at=now, not_before=now + 86400))
    job = world.slurm.submit("a")
    assert world.until(lambda: job.state == "RUNNING") < 300


def test_under_a_rate_limit_the_oldest_request_goes_first(world_with):
    world = world_with({"a": {"slices": 4}, "z": {"slices": 2}}, cloud={"creates_per_minute": 1})
    early = [world.slurm.submit("z"), world.slurm.submit("z")]
    world.run(5, every=5)
    for _ in range(4):
        world.slurm.submit("a")
    world.until(lambda: len(world.slices()) == 2)
    assert set(world.slices()) == {job.nodes[0].slice for job in early}


def test_a_job_that_dies_with_its_slice_is_requeued_after_the_clock_has_stepped_back(world_with):
    world = world_with({"a": {"capacity": "spot", "idle_time": 1200}})
    world.slurm.end(world.running_job("a"))
    world.run(100, every=50)
    world.step_clock_back(3600)
    job = world.running_job("a")
    world.run(20)
    world.slurm.end(job, "FAILED")
    world.run(10)
    world.befall("preempt", "a-0")
    world.run(60, every=20)
    assert job.restarts == 1
