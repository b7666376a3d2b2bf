"""Our own processes are killed, and their state database is lost or damaged."""

import contextlib
import itertools
import sqlite3

import pytest

from slurm_tpu.state.database import Database
from tests.support.world import A, B, Crash


class TestTheStateDatabase:
    def test_losing_it_at_every_pass_harms_no_job(self, world_of):
        world = world_of(zones=[A, B])
        job = world.slurm.submit("a")
        for _ in range(15):
            world.lose_state_database()
            world.run(10)
        assert (job.state, job.restarts, world.google.deletions()) == ("RUNNING", 0, [])

    def test_a_corrupt_one_is_set_aside_and_the_slice_is_deleted(self, world_of):
        world = world_of()
        world.idle_out(world.running_job("a"))
        (world.state_dir / "ledger.db").write_bytes(b"not a database" * 100)
        assert "was corrupt" in world.sync().all_problems[0]
        assert (world.hook("a-0"), world.google.resources()) == ([], [])
        assert len(list(world.state_dir.glob("ledger.db.corrupt-*"))) == 1

    def test_on_a_disk_that_can_only_be_read_an_orphan_still_goes(self, world_of, api, monkeypatch):
        world = world_of()
        world.sync()
        uri = f"file:{world.state_dir}/ledger.db?mode=ro"
        monkeypatch.setattr(Database, "_connect", lambda _: sqlite3.connect(uri, uri=True))
        world.google.plant(A, "lab-a-0", world.labels("a-0"), api=api)
        world.until(lambda: not world.google.resources(), within=500, every=30)
        assert "cannot write the state database" in world.sync().all_problems[0]

    def test_one_from_a_later_release_is_left_as_it_is_and_the_slice_is_deleted(self, world_of):
        world = world_of()
        world.idle_out(world.running_job("a"))
        path = world.state_dir / "ledger.db"
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
        before = path.read_bytes()
        assert "upgrade slurm-tpu" in world.sync().all_problems[0]
        assert (world.hook("a-0"), world.google.resources(), path.read_bytes()) == ([], [], before)


@pytest.mark.parametrize("half", ["create", "delete"])
def test_a_crash_between_any_two_steps_leaves_nothing_behind(world_of, half):
    world = world_of({"create_seconds": 3, "delete_seconds": 2})
    for crash_at in itertools.count():
        steps = itertools.count()

        def crash(steps=steps, crash_at=crash_at):
            if next(steps) == crash_at:
                raise Crash

        job = world.slurm.submit("a")
        world.tick(1)
        if half == "delete":
            world.hook("a-0")
            world.tick(30)
            world.idle_out(job)
        world.between_steps = crash
        with contextlib.suppress(Crash):
            world.hook("a-0")
            break
        world.between_steps = lambda: None
        world.slurm.end(job, "CANCELLED")
        world.until(lambda: world.free("a-0") and not world.google.resources(), within=500, every=45)
    assert crash_at > 20


class TestAFailureThatSlurmRefuses:
    """It is sent again by the next reconcile. No deadline starts again, and it counts once."""

    def fail_after_one_refusal(self, world):
        world.slurm.refuses = lambda args: "state=down" in args or "state=power_down_force" in args
        world.until(lambda: any("state=down" in command for command in world.slurm.commands))
        world.slurm.refuses = lambda args: False
        world.sync()
        assert {node.base for node in world.slurm.hosts_of("a-0")} == {"down"}

    def test_at_the_boot_timeout(self, world_of):
        world = world_of()
        world.workers.broken.add("a-0-1")
        world.slurm.submit("a")
        self.fail_after_one_refusal(world)
        assert world.pool("a").boot_failures == 1

    def test_at_the_repair_timeout(self, world_of):
        world = world_of(repair_timeout=100)
        world.running_job("a")
        world.befall("repair", "a-0")
        self.fail_after_one_refusal(world)

    def test_after_a_stockout(self, world_of):
        world = world_of()
        world.google.stockout(A)
        world.slurm.submit("a")
        self.fail_after_one_refusal(world)
