"""What must be deleted, and what must not."""

import contextlib
import itertools
import sqlite3
from dataclasses import replace

import pytest

from slurm_tpu.core.names import SliceId
from slurm_tpu.state.database import Database
from slurm_tpu.workflows.repair import reimage
from slurm_tpu.workflows.sync import StandingBy
from tests.support.world import SITE, A, B, C, Crash

DELETES = "nodes.delete|instanceGroupManagers.delete|instances.delete"


def idle_out(world, job):
    world.slurm.end(job)
    world.tick(120)


def test_a_delete_that_fails_is_repeated_and_the_hosts_are_held_meanwhile(world_of):
    world = world_of()
    idle_out(world, world.running_job("a"))
    world.google.fail(DELETES, status=503, times=None)
    job = world.slurm.submit("a")
    world.run(4000, every=100)
    assert (job.state, world.zones_of("a-0")) == ("PENDING", [A])
    world.google.clear_faults()
    world.until(lambda: job.state == "RUNNING", within=300)


def test_a_forbidden_delete_is_an_error_and_the_slice_stays_on_the_books(world_of):
    world = world_of()
    idle_out(world, world.running_job("a"))
    world.google.fail(DELETES, status=403, message="Permission denied", times=None)
    (problem,) = world.hook("a-0")
    assert "cannot delete it: access denied" in problem
    assert not world.free("a-0")
    world.google.clear_faults()
    world.until(lambda: not world.google.resources(), within=200)


def test_a_slice_that_is_already_gone_at_suspend_is_a_success(world_of):
    world = world_of()
    idle_out(world, world.running_job("a"))
    world.befall("vanish", "a-0")
    assert (world.hook("a-0"), world.free("a-0"), world.google.resources()) == ([], True, [])


def test_a_partial_suspend_keeps_the_slice_until_its_job_ends(world_of):
    world = world_of(idle_time="3h")
    job = world.running_job("a")
    # A job on a part of the slice, as an admin's reservation or another partition could make.
    for node in job.nodes[2:]:
        node.base = "idle"
    del job.nodes[2:]
    world.admin("a-0-[2-3]", state="power_down_asap", reason="POWER_DOWN_ASAP")
    world.run(4000, every=200)
    assert job.state == "RUNNING"
    assert not any(node.free for node in world.slurm.nodes.values())
    world.slurm.end(job)
    world.until(lambda: world.free("a-0"), within=100)
    assert world.google.resources() == []


@pytest.mark.parametrize("ending", ["idle", "preempt", "reimage"])
def test_an_admins_drain_outlives_the_slice(world_of, ending):
    world = world_of(capacity="spot")
    job = world.running_job("a")
    world.admin("a-0-1", state="drain", reason="bad fan")
    if ending == "preempt":
        world.befall("preempt", "a-0")
    else:
        with world.running() as current:
            reimage(current, [SliceId("a", 0)] if ending == "reimage" else [])
        world.slurm.end(job)
    world.run(300)
    node = world.slurm.nodes["a-0-1"]
    assert (world.google.resources(), "drain" in node.flags, node.reason) == ([], True, "bad fan")

    world.admin("a-0-1", state="undrain")
    job = job if job.state == "PENDING" else world.slurm.submit("a")
    world.until(lambda: job.state == "RUNNING")


def test_an_admins_drain_comes_back_when_slurm_powers_down_between_our_two_commands(world_of):
    world = world_of(capacity="spot")
    world.slurm.end(world.running_job("a"))
    world.admin("a-0-1", state="drain", reason="bad fan")
    world.tick(115)
    world.befall("preempt", "a-0")
    world.between_steps = lambda: world.slurm.nodes["a-0-1"].base == "down" and world.tick(5)
    world.sync()
    world.between_steps = lambda: None
    world.run(2, every=1)
    assert world.slurm.nodes["a-0-1"].reason == "bad fan"


def test_an_orphan_is_deleted_after_its_grace(world_of, api):
    world = world_of()
    world.google.plant(A, "lab-a-0", world.mark("a-0"), api=api, boot=False)
    world.run(280)
    assert world.google.deletions() == []
    world.until(lambda: not world.google.resources(), within=100)


def test_an_orphan_in_a_zone_that_nobody_remembers_is_found(world_of, api):
    world = world_of()
    world.google.plant(C, "lab-old-3", world.mark("a-0", pool="old", slice="3"), api=api, boot=False)
    world.until(lambda: not world.google.resources(), within=400)


@pytest.mark.parametrize(
    ("name", "mark"),
    [
        ("lab-a-0", {"cluster": "lab2"}),
        ("lab-a-0", {"controller": "0123456789abcdef"}),
        ("lab-a-0", {"slice": "00"}),
        ("lab-a-0", {"pool": ""}),
        ("a-copy-of-lab-a-0", {}),
    ],
    ids=str,
)
def test_what_lacks_our_exact_mark_is_never_deleted(world_of, api, name, mark):
    world = world_of(orphan_grace=0)
    world.google.plant(A, name, world.mark("a-0", **mark), api=api, boot=False)
    world.run(100)
    assert world.google.deletions() == []


def test_our_slice_from_before_the_request_is_replaced_within_one_attempt(world_of, api):
    world = world_of()
    world.google.plant(A, "lab-a-0", world.mark("a-0"), api=api)
    world.tick(30)
    assert world.running_job("a").restarts == 0


def test_of_two_slices_with_one_name_the_registered_one_is_kept(world_of, api):
    world = world_of(zones=[A, B])
    world.google.stockout(A, times=1)
    job = world.running_job("a")
    zones = world.zones_of("a-0")
    world.google.plant(B if zones == [A] else A, "lab-a-0", world.mark("a-0"), api=api, age=9999, boot=False)
    world.lose_ledger()
    world.until(lambda: world.zones_of("a-0") == zones, within=100)
    assert (job.state, job.restarts) == ("RUNNING", 0)


def test_a_slurmctld_that_lost_its_state_loses_no_slice(world_of):
    world = world_of()
    world.running_job("a")
    world.slurm.lose_state()
    world.run(1000, every=100)
    assert world.google.deletions() == []
    assert "a slurmd answers on it" in world.sync().problems[0]


def test_a_live_orphan_that_is_listed_without_addresses_is_not_taken_for_silent(world_with, monkeypatch):
    world = world_with({"a": {}})
    world.running_job("a")
    world.slurm.lose_state()
    world.run(400, every=100)
    monkeypatch.setattr("slurm_tpu.gcp.tpu.slices._addresses", lambda *_: ())
    world.run(20)
    assert world.google.deletions() == []


def test_a_double_that_cannot_be_deleted_is_reported_and_keeps_no_hook_waiting(world_with):
    world = world_with({"a": {"zones": [A, B]}})
    world.running_job("a")
    world.google.plant(B, "lab-a-0", world.mark("a-0"))
    world.google.fail("nodes.delete", status=403, times=None)
    world.tick(1)
    (problem,) = world.hook("a-0")
    assert (f"cannot delete a-0 in {B}" in problem, world.calls("nodes.delete")) == (True, 1)


def test_a_hook_stops_when_another_controller_takes_over(world_of):
    world = world_of()
    world.site = replace(SITE, controllers=("primary.example", "localhost"))
    world.restart()
    world.slurm.submit("a")
    world.tick(1)
    world.between_steps = lambda: world.google.resources() and setattr(world.slurm, "in_control", "primary")
    assert world.hook("a-0") == ["primary has taken control, and its `slurm-tpu sync` takes over"]


def test_a_cloned_controller_deletes_nothing(world_of):
    world = world_of(orphan_grace=0)
    world.running_job("a")
    world.workers.broken.update(world.slurm.nodes)
    world.slurm.lose_state()
    world.site = replace(SITE, controllers=("clone",))
    world.restart()
    world.slurm.submit("a")
    world.run(1000, every=100)
    assert world.google.deletions() == []


def test_renaming_the_controller_harms_no_running_job(world_of):
    world = world_of()
    job = world.running_job("a")
    world.site = replace(SITE, controllers=("renamed",))
    world.restart()
    world.run(600, every=100)
    assert (job.state, job.restarts) == ("RUNNING", 0)
    assert "has lost this controller's mark" in world.sync().problems[0]


def test_a_drain_that_is_set_while_the_slice_retires_outlives_it(world_of):
    world = world_of()
    job = world.running_job("a")
    world.befall("schedule_maintenance", "a-0", starts_in=7200, lasts=600)
    world.run(20)
    world.admin("a-0-1", state="drain", reason="keep out")
    world.run(20)
    world.slurm.end(job)
    world.run(120)
    node = world.slurm.nodes["a-0-1"]
    assert (world.google.resources(), "drain" in node.flags, node.reason) == ([], True, "keep out")


def test_a_shape_that_slurm_does_not_have_yet_drains_the_nodes_and_fails_one_attempt(
    world_of, api, monkeypatch
):
    world = world_of()
    monkeypatch.setattr(world.slurm, "add_nodes", lambda config: None)
    world.configure({"a": {"api": api, "accelerator": "v6e-32"}})
    job = world.slurm.submit("a")
    world.run(60, every=2)
    assert (job.restarts, world.google.resources()) == (1, [])
    assert "it has 8 hosts, but Slurm shows 4" in job.comment


def test_a_backup_controller_stands_by(world_of):
    world = world_of()
    world.site = replace(SITE, controllers=("primary.example", "localhost"))
    world.restart()
    world.slurm.in_control = "primary.example"
    with pytest.raises(StandingBy):
        world.sync()
    assert world.google.calls() == []
    world.slurm.in_control = "localhost"
    world.running_job("a")


def test_nothing_is_deleted_while_slurm_does_not_answer(world_of):
    world = world_of(orphan_grace=0)
    idle_out(world, world.running_job("a"))
    world.slurm.answers = False
    world.run(600, every=60)
    assert world.google.deletions() == []
    assert "cannot read Slurm" in world.sync().problems[0]


def test_a_zone_that_cannot_be_listed_loses_no_slice(world_of):
    world = world_of()
    job = world.running_job("a")
    world.google.set_unreachable(A)
    world.lose_ledger()
    world.run(600, every=60)
    assert (job.state, job.restarts) == ("RUNNING", 0)


def test_a_job_on_a_slice_in_a_zone_that_ledger_and_config_have_both_forgotten_is_not_harmed(world_with):
    pool = {"api": "compute", "wait_for_capacity": "1h"}
    world = world_with({"a": pool})
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.run(60)
    world.lose_ledger()
    world.configure({"a": pool | {"zones": [B]}})
    world.google.set_unreachable(A)
    world.google.stockout(B)
    world.run(30)
    world.google.clear_faults()
    world.google.stockout(B)
    world.until(lambda: job.state == "RUNNING")
    world.until(lambda: world.zones_of("a-0") == [A], within=400)
    assert (job.state, job.restarts) == ("RUNNING", 0)


def test_a_pool_and_its_zone_that_leave_the_config_lose_the_idle_slice_now_and_the_busy_one_later(
    world_with, api
):
    world = world_with({"a": {"api": api, "slices": 2, "idle_time": "9h"}})
    busy, done = world.running_job("a"), world.running_job("a")
    world.slurm.end(done)
    world.configure({"b": {"api": api, "zones": [B]}})
    world.run(100)
    assert (list(world.slices()), busy.state) == (["a-0"], "RUNNING")
    world.slurm.end(busy)
    late = world.slurm.submit("a")
    world.run(100)
    assert (world.google.resources(), late.state) == ([], "PENDING")


def test_new_settings_retire_a_slice_only_after_its_job(world_of, api):
    world = world_of(idle_time="9h")
    job = world.running_job("a")
    world.configure({"a": {"api": api, "idle_time": "9h", "capacity": "spot"}})
    world.run(100)
    assert job.state == "RUNNING"
    world.slurm.end(job)
    world.until(lambda: not world.google.resources(), within=100)


def test_a_spec_hash_of_another_release_retires_nothing(world_of, monkeypatch):
    world = world_of(idle_time="9h")
    world.slurm.end(world.running_job("a"))
    pools = world.cluster.fleet.pools
    monkeypatch.setitem(pools, "a", replace(pools["a"], spec="2-abcdef"))
    world.run(100)
    assert world.google.deletions() == []


class TestStopInsteadOfDelete:
    @pytest.fixture
    def world(self, world_with):
        world = world_with({"a": {"accelerator": "v6e-8", "when_idle": "stop", "zones": [A, B]}})
        world.slurm.end(world.running_job("a"))
        world.until(lambda: world.free("a-0"))
        return world

    def test_an_idle_slice_is_stopped_and_started_for_the_next_job(self, world):
        world.run(1000, every=100)
        assert world.slices() == {"a-0": "STOPPED"}
        world.running_job("a")
        assert (world.calls("nodes.create"), world.google.deletions()) == (1, [])

    def test_one_that_cannot_start_is_deleted_and_made_in_the_next_zone(self, world):
        world.google.stockout(A)
        assert world.running_job("a").restarts == 0
        assert world.zones_of("a-0") == [B]

    def test_one_with_old_settings_is_deleted(self, world):
        world.configure({"a": world.pools["a"] | {"runtime": "v2-alpha-tpuv6e-next"}})
        world.until(lambda: not world.google.resources(), within=400)

    def test_reimage_deletes_it(self, world):
        with world.running() as current:
            reimage(current, [SliceId("a", 0)])
        world.until(lambda: not world.google.resources(), within=40)

    def test_one_that_will_not_stop_is_deleted(self, world):
        world.google.fail("nodes.stop", status=500, times=None)
        world.slurm.end(world.running_job("a"))
        world.until(lambda: not world.google.resources(), within=250)


class TestTheLedger:
    def test_losing_it_at_every_pass_harms_no_job(self, world_of):
        world = world_of(zones=[A, B])
        job = world.slurm.submit("a")
        for _ in range(15):
            world.lose_ledger()
            world.run(10)
        assert (job.state, job.restarts, world.google.deletions()) == ("RUNNING", 0, [])

    def test_a_corrupt_one_is_set_aside_and_the_slice_is_deleted(self, world_of):
        world = world_of()
        idle_out(world, world.running_job("a"))
        (world.state_dir / "ledger.db").write_bytes(b"not a database" * 100)
        assert "was corrupt" in world.sync().problems[0]
        assert (world.hook("a-0"), world.google.resources()) == ([], [])
        assert len(list(world.state_dir.glob("ledger.db.corrupt-*"))) == 1

    def test_on_a_disk_that_can_only_be_read_an_orphan_still_goes(self, world_of, api, monkeypatch):
        world = world_of()
        world.sync()
        uri = f"file:{world.state_dir}/ledger.db?mode=ro"
        monkeypatch.setattr(Database, "_connect", lambda _: sqlite3.connect(uri, uri=True))
        world.google.plant(A, "lab-a-0", world.mark("a-0"), api=api)
        world.until(lambda: not world.google.resources(), within=500, every=30)
        assert "cannot write the ledger" in world.sync().problems[0]

    def test_one_from_a_later_release_is_left_as_it_is_and_the_slice_is_deleted(self, world_of):
        world = world_of()
        idle_out(world, world.running_job("a"))
        path = world.state_dir / "ledger.db"
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
        before = path.read_bytes()
        assert "upgrade slurm-tpu" in world.sync().problems[0]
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
            idle_out(world, job)
        world.between_steps = crash
        with contextlib.suppress(Crash):
            world.hook("a-0")
            break
        world.between_steps = lambda: None
        world.slurm.end(job, "CANCELLED")
        world.until(lambda: world.free("a-0") and not world.google.resources(), within=500, every=45)
    assert crash_at > 20
