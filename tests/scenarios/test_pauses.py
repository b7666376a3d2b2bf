"""One error pauses nothing, and a pause that we set ends by itself."""

from itertools import pairwise

import pytest

from tests.support.admin import Admin
from tests.support.pauses import CREATES, paused_by_failed_boots
from tests.support.why import why
from tests.support.world import A

IP_SPACE = {"code": "IP_SPACE_EXHAUSTED_WITH_DETAILS", "message": "IP space of 'subnetworks/s' is exhausted."}


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        ("list", {"mode": "proxy", "status": 403}),
        (CREATES, {"mode": "provisioning", "status": 400, **IP_SPACE}),
        (
            CREATES,
            {"mode": "provisioning", "status": 400, "message": "Instance failed to start due to preemption."},
        ),
        (CREATES, {"status": 400, "message": "Something new went wrong."}),
        (CREATES, {"status": 403, "message": "Permission 'tpu.nodes.create' denied"}),
    ],
    ids=["proxy", "addresses", "preemption", "unknown", "denied"],
)
def test_one_error_never_pauses_a_pool(world_of, call, fault):
    world = world_of(accelerator="v6e-4")
    world.google.fail(call, **fault)
    job = world.slurm.submit("a")
    while job.state != "RUNNING":
        world.run(10)
        assert not world.pool("a").paused and job.restarts <= 1


def test_an_error_that_we_do_not_know_pauses_it_once_it_repeats(world_of):
    world = world_of(accelerator="v6e-4")
    world.google.fail(CREATES, status=400, message="Something new went wrong.", times=None)
    job = world.slurm.submit("a")
    world.until(lambda: job.restarts and world.pool("a").paused)
    assert job.restarts == 2
    world.google.clear_faults()
    assert world.until(lambda: job.state == "CONFIGURING") <= 60


def test_after_an_outage_of_the_file_server_all_jobs_run_without_an_admin(world_of):
    world = world_of(slices=3, boot_timeout="2m")
    jobs = paused_by_failed_boots(world)
    world.workers.broken.clear()
    world.until(lambda: "; next try at 2027-" in why(world, jobs[0]), within=45)

    world.until(lambda: any(job.active for job in jobs), within=120)
    while world.pool("a").paused:
        assert sum(job.active for job in jobs) == 1
        world.run(10)
    world.until(lambda: all(job.state == "RUNNING" for job in jobs), within=300)


def test_probes_come_first_within_a_minute_and_then_ever_more_rarely(world_with):
    world = world_with({"a": {"slices": 3}}, emulator={"missing_accelerators": (f"{A}/v6e",)})
    jobs = [world.slurm.submit("a") for _ in range(3)]
    world.sync()
    world.until(lambda: world.pool("a").paused)
    world.until(lambda: not any(job.active for job in jobs))
    times, restarts = [world.clock.now], sum(job.restarts for job in jobs)
    for probes in range(1, 5):
        world.until(lambda probes=probes: world.pool("a").probes_failed == probes, every=10)
        times.append(world.clock.now)
    gaps = [later - earlier for earlier, later in pairwise(times)]
    assert gaps[0] <= 90 and all(later > 1.4 * earlier for earlier, later in pairwise(gaps))
    assert sum(job.restarts for job in jobs) == restarts + 4


def test_a_paused_pool_that_nobody_waits_for_buys_nothing(world_with):
    world = world_with({"a": {"slices": 3, "boot_timeout": "2m"}})
    for job in paused_by_failed_boots(world):
        world.slurm.end(job, "CANCELLED")
    creates = world.calls("create")
    world.run(3600, every=300)
    assert world.calls("create") == creates
    assert "one slice is open" in world.pool("a").closed.text
    world.workers.broken.clear()
    world.running_job("a")
    world.sync()
    assert not world.pool("a").paused


def test_a_pool_whose_jobs_need_two_slices_is_still_probed_with_one(world_with):
    world = world_with({"a": {"slices": 2, "slices_per_job": 2, "boot_timeout": "2m"}})
    jobs = paused_by_failed_boots(world, slices=2)
    world.workers.broken.clear()
    world.until(lambda: any(job.state == "RUNNING" for job in jobs), every=15)


def test_a_warm_slice_that_idles_out_ends_no_pause(world_with):
    world = world_with({"a": {"slices": 2}})
    warm = world.running_job("a")
    world.google.fail(CREATES, status=403, message="Permission 'tpu.nodes.create' denied", times=None)
    second = world.slurm.submit("a")
    world.until(lambda: world.pool("a").paused)
    world.slurm.end(second, "CANCELLED")
    world.slurm.end(warm)
    world.until(lambda: not world.google.resources(), every=20)
    assert world.pool("a").paused


def test_an_admins_pause_outlasts_any_time_and_any_change_of_the_config(world_with, monkeypatch):
    world = world_with({"a": {"static_slices": 1}})
    admin = Admin(world, monkeypatch)
    world.until(world.slices)
    admin("cleanup", "--all", "--yes")
    world.configure({"a": {"static_slices": 1, "price_per_chip_hour": 2}})
    world.run(7200, every=600)
    assert world.google.resources() == []
    admin("unpause")
    world.until(world.slices)


def test_a_slice_that_cannot_be_deleted_does_not_keep_its_pool_paused(world_with):
    world = world_with({"a": {"slices": 3, "boot_timeout": "2m"}}, emulator={"delete_seconds": 200})
    world.google.fail("delete", name="lab-a-0", times=None)
    jobs = paused_by_failed_boots(world)
    world.workers.broken.clear()
    world.until(lambda: any(job.state == "RUNNING" for job in jobs), within=900, every=30)


def test_a_static_slice_probes_its_pool_though_another_was_free_sooner(world_with):
    pool = {"slices": 2, "static_slices": 1, "boot_timeout": "2m"}
    world = world_with({"a": pool}, emulator={"delete_seconds": 200})
    world.workers.broken.update(world.slurm.nodes)
    world.sync()
    world.until(lambda: world.pool("a").paused, every=30)
    world.workers.broken.clear()
    world.until(lambda: not world.pool("a").paused, within=900, every=30)
