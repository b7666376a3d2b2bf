"""When `sync --watch` wakes, and what it says of each slice."""

import logging
from contextlib import suppress

from slurm_tpu.reconciler.sync import watch
from tests.support.admin import Admin
from tests.support.world import A, Crash


def watch_until(world, condition):
    """Returns how many seconds it took."""
    start = world.clock.now

    def stop_if_done(*_):
        assert world.clock.now < start + 7200
        if condition():
            raise Crash

    with world.running() as current, suppress(Crash):
        watch(current, stop_if_done)
    return world.clock.now - start


def test_the_end_of_a_cooldown_does_not_wait_for_the_interval(world_with):
    world = world_with({"a": {"cooldown": 100}}, sync={"interval": 3000})
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.sync()
    world.until(lambda: world.pool("a").cooling)
    world.slurm.end(job, "CANCELLED")
    assert watch_until(world, lambda: not world.pool("a").cooling) <= 102


def test_nor_does_the_end_of_an_orphans_grace(world_with):
    world = world_with({"a": {"orphan_grace": 200}}, sync={"interval": 3000})
    world.google.plant(A, "lab-a-0", world.labels("a-0"), boot=False)
    assert 200 <= watch_until(world, world.google.deletions) <= 205


def test_a_slices_state_is_in_the_log_and_in_status(world_of, monkeypatch, caplog):
    world = world_of()
    admin = Admin(world, monkeypatch)
    monkeypatch.setattr(logging.getLogger("slurm_tpu"), "propagate", True)
    with caplog.at_level(logging.INFO, "slurm_tpu"):
        job = world.running_job("a")
    assert f"a-0 [creating] create a-0 in {A} (job {job.id} needs it)" in caplog.messages
    assert [it["state"] for it in admin("status", "--json")["slices"]] == ["running"]
