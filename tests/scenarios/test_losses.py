"""Preemption, repair, maintenance and boots that fail."""

import pytest

from slurm_tpu.core.hosts import PARKED
from slurm_tpu.gcp.client import Pages
from slurm_tpu.gcp.compute.backend import ComputeBackend
from slurm_tpu.gcp.compute.parts import GROUPS, VMS
from slurm_tpu.gcp.tpu import slices as tpu_slices
from slurm_tpu.worker.preemption import REASON as PREEMPTION_NOTICE
from tests.support.world import A


@pytest.mark.parametrize("loss", ["preempt", "terminate", "vanish"])
@pytest.mark.parametrize("pool", [{}, {"accelerator": "v6e-8"}, {"wait_for_capacity": "1h"}], ids=str)
def test_a_lost_slice_requeues_its_job_once_and_its_nodes_resume(world_of, loss, pool):
    world = world_of(capacity="spot", **pool)
    job = world.running_job("a")
    world.run(20)
    world.befall(loss, "a-0")
    world.sync()
    assert (job.state, job.restarts) == ("PENDING", 1)
    assert "a-0" in job.comment
    world.sync()
    assert job.eligible_at <= world.clock.now
    world.until(lambda: job.state == "RUNNING")
    assert (job.restarts, world.duplicates()) == (1, [])


def test_a_job_that_crashed_just_before_the_loss_showed_is_requeued(world_of):
    world = world_of(capacity="spot")
    job = world.running_job("a")
    world.slurm.end(job, "FAILED")
    world.run(10)
    world.befall("preempt", "a-0")
    world.until(lambda: job.state == "RUNNING", within=150)
    assert job.restarts == 1
    assert "preempted" in job.comment


@pytest.mark.parametrize(
    ("state", "before", "options"),
    [
        ("FAILED", 90, {}),
        ("FAILED", 5, {"may_requeue": False}),
        ("FAILED", 5, {"batch": False}),
        ("COMPLETED", 5, {}),
        ("CANCELLED", 5, {}),
        ("TIMEOUT", 5, {}),
    ],
)
def test_other_jobs_that_ended_before_a_loss_stay_ended(world_of, state, before, options):
    world = world_of(capacity="spot")
    job = world.running_job("a", **options)
    world.slurm.end(job, state)
    world.run(before, every=5)
    world.befall("preempt", "a-0")
    world.run(200)
    assert (job.state, job.restarts) == (state, 0)


def test_a_crash_on_a_healthy_slice_stays_failed(world_of):
    world = world_of()
    job = world.running_job("a")
    world.slurm.end(job, "FAILED")
    world.until(lambda: world.free("a-0"))
    assert (job.state, job.comment) == ("FAILED", "")


def test_a_job_that_exits_cleanly_on_a_preemption_notice_is_requeued(world_of):
    world = world_of(capacity="spot")
    job = world.running_job("a")
    world.slurm.end(job, "COMPLETED")
    world.tick(1)
    world.admin("a-0-2", state="down", reason=PREEMPTION_NOTICE)
    world.until(lambda: job.state == "RUNNING", within=150)
    assert job.restarts == 1


def test_a_job_that_the_notice_requeued_learns_why_and_is_not_delayed(world_of):
    world = world_of(capacity="spot")
    job = world.running_job("a")
    world.admin("a-0-2", state="down", reason=PREEMPTION_NOTICE)
    world.run(20)
    assert job.eligible_at <= world.clock.now
    assert (job.restarts, "preempted" in job.comment) == (1, True)


def test_a_notice_between_reading_the_hosts_and_the_jobs_still_skips_the_job_the_delay(world_of):
    world = world_of(capacity="spot")
    job = world.running_job("a")

    def notice():
        if world.slurm.commands[-1][0] == "sinfo" and not job.restarts:
            world.admin("a-0-2", state="down", reason=PREEMPTION_NOTICE)

    world.between_steps = notice
    world.run(30)
    assert (job.restarts, job.eligible_at <= world.clock.now, "preempted" in job.comment) == (1, True, True)


def test_srun_is_told_why_it_ends(world_of):
    world = world_of(capacity="spot")
    job = world.running_job("a", batch=False)
    job.notices.clear()  # It was told what it waited for.
    world.befall("preempt", "a-0")
    world.run(20)
    assert (job.state, len(job.notices)) == ("NODE_FAIL", 1)
    assert "preempted" in job.notices[0]


def test_a_slice_preempted_before_slurmd_registers_comes_back_as_one(world_of):
    world = world_of(capacity="spot")
    job = world.slurm.submit("a")
    world.until(lambda: world.workers.running)
    world.befall("preempt", "a-0")
    world.until(lambda: job.state == "RUNNING", within=150)
    assert (world.zones_of("a-0"), world.pool("a").boot_failures) == ([A], 0)


def test_a_slice_missing_from_one_listing_keeps_its_job(world_with, monkeypatch):
    world = world_with({"a": {}})
    job = world.running_job("a")
    monkeypatch.setattr("slurm_tpu.gcp.client.Pages.items", lambda *_: [])
    world.run(30)
    assert (job.state, job.restarts) == ("RUNNING", 0)


def test_a_host_that_goes_down_takes_its_whole_slice_along(world_of):
    world = world_of()
    job = world.running_job("a")
    first = job.nodes[0].worker
    world.admin("a-0-3", state="down", reason="Not responding")
    world.until(lambda: job.state == "RUNNING", within=150)
    assert job.nodes[0].worker is not first
    assert "a-0-3 went down (Not responding)" in job.comment


def test_a_host_that_registers_with_too_little_memory_is_a_failed_boot(world_of):
    world = world_of()
    world.workers.broken.add("a-0-1")
    job = world.slurm.submit("a")
    world.until(lambda: world.slurm.nodes["a-0-0"].up)
    node = world.slurm.nodes["a-0-1"]
    node.flags |= {"invalid_reg", "drain"}
    node.mark("Low RealMemory", world.clock.now)
    world.sync()
    assert (job.restarts, world.pool("a").boot_failures) == (1, 1)
    assert "a-0-1 went down (Low RealMemory)" in job.comment
    world.until(lambda: not world.google.resources(), within=100)


def test_a_host_that_slurm_drains_has_its_slice_replaced_after_the_job(world_of):
    world = world_of(idle_time="9h")
    job, waiting = world.running_job("a"), world.slurm.submit("a")
    old = job.nodes[0].worker
    world.admin("a-0-2", state="drain", reason="Kill task failed")
    world.run(60)
    world.slurm.end(job)
    world.until(lambda: waiting.state == "RUNNING", within=200)
    assert (job.restarts, waiting.nodes[0].worker is old) == (0, False)


@pytest.mark.parametrize("accelerator", ["v6e-8", "v6e-16"])
def test_a_flex_start_slice_that_runs_out_of_time_requeues_its_job_once(world_of, accelerator):
    world = world_of(capacity="flex-start", max_run_time="20m", accelerator=accelerator)
    job = world.running_job("a")
    world.tick(1150)
    with world.outside_force():
        world.tick(60)
    world.until(lambda: job.restarts and job.state == "RUNNING", within=200)
    assert (job.restarts, world.duplicates()) == (1, [])


def test_a_slice_under_repair_takes_no_job_and_is_given_up_at_the_deadline(world_of):
    world = world_of(repair_timeout="4m", idle_time="1h")
    job = world.running_job("a")
    world.befall("repair", "a-0")
    world.run(200)
    assert (job.state, world.google.deletions()) == ("RUNNING", [])
    assert all("drain" in node.flags for node in job.nodes)
    world.until(lambda: job.restarts, within=60)
    assert "has not finished in 4m" in job.comment


def test_a_job_that_crashes_as_a_repair_begins_is_requeued(world_of):
    world = world_of(slices=2)
    job = world.running_job("a")
    world.befall("repair", "a-0")
    world.slurm.end(job, "FAILED")
    world.until(lambda: job.state == "RUNNING", within=180)
    assert job.nodes[0].slice == "a-1"


def test_after_a_repair_the_drain_stays_until_slurm_has_heard_from_the_hosts_of_the_job(world_of):
    world = world_of()
    job = world.running_job("a")
    world.befall("repair", "a-0", seconds=15)
    world.run(20)
    assert (job.state, all("drain" in node.flags for node in job.nodes)) == ("RUNNING", True)
    world.until(lambda: job.restarts and job.state == "RUNNING", within=200)


def test_a_job_that_dies_late_in_a_repair_is_requeued_too(world_of, monkeypatch):
    monkeypatch.setattr("tests.support.simulated_slurm.scheduler.SLURMD_TIMEOUT", 9999)
    world = world_of(slices=2)
    job = world.running_job("a")
    world.befall("repair", "a-0")
    world.run(600, every=60)
    world.slurm.end(job, "FAILED")
    world.until(lambda: job.state == "RUNNING", within=180)
    assert "repairing" in job.comment


def test_a_group_missing_from_one_listing_keeps_its_job(world_with, monkeypatch):
    world = world_with({"a": {"api": "compute"}})
    job = world.running_job("a")
    real = ComputeBackend._list

    def without_groups(backend, wanted):
        return {key: Pages() if key[1] == GROUPS else pages for key, pages in real(backend, wanted).items()}

    monkeypatch.setattr(ComputeBackend, "_list", without_groups)
    world.run(30)
    assert (job.state, job.restarts) == ("RUNNING", 0)


def test_a_vm_missing_from_one_listing_is_no_repair(world_with, monkeypatch):
    world = world_with({"a": {"api": "compute"}})
    job = world.running_job("a")
    real = ComputeBackend._list

    def once_without_vms(backend, wanted):
        monkeypatch.undo()
        return {key: Pages() if key[1] == VMS else pages for key, pages in real(backend, wanted).items()}

    monkeypatch.setattr(ComputeBackend, "_list", once_without_vms)
    world.run(20)
    assert not any("drain" in node.flags for node in job.nodes)
    world.slurm.end(job, "FAILED")
    world.run(20)
    assert job.state == "FAILED"


def test_announced_maintenance_lets_the_job_finish_and_then_retires_the_slice(world_of):
    world = world_of(idle_time="1h")
    job, waiting = world.running_job("a"), world.slurm.submit("a")
    old = job.nodes[0].worker
    world.befall("schedule_maintenance", "a-0", starts_in=7200, lasts=600)
    world.run(100)
    assert job.state == "RUNNING"
    assert all("maintenance" in node.reason for node in job.nodes)
    world.slurm.end(job)
    world.until(lambda: waiting.state == "RUNNING", within=200)
    assert waiting.nodes[0].worker is not old


def test_the_boot_deadline_names_the_host_that_is_missing(world_of):
    world = world_of(accelerator="v6e-32", boot_timeout="5m")
    world.workers.broken.add("a-0-5")
    job = world.slurm.submit("a")
    assert 300 <= world.until(lambda: job.restarts) < 340
    assert "a-0-5 did not register" in job.comment
    world.workers.broken.clear()
    world.until(lambda: job.state == "RUNNING")


def test_three_failed_boots_in_a_row_pause_the_pool_with_the_stage(world_of):
    world = world_of()
    world.workers.broken.add("a-0-1")
    job = world.slurm.submit("a")
    for attempt in range(3):
        world.until(lambda: job.state == "CONFIGURING" and world.workers.running, within=200)
        worker = world.google.workers(A, "lab-a-0")[1]
        world.google.set_guest_attribute(worker, "slurm-tpu/failed", "mounts: /home timed out")
        world.until(lambda attempt=attempt: job.restarts > attempt, within=30)
    assert "mounts: /home timed out" in world.pool("a").paused
    world.until(lambda: not world.google.resources())
    assert (job.restarts, job.state) == (3, "PENDING")


def test_a_boot_that_hangs_fails_only_at_its_timeout_and_with_the_stage(world_of):
    world = world_of(boot_timeout="5m")
    world.workers.broken.add("a-0-1")
    job = world.slurm.submit("a")
    world.until(lambda: world.workers.running)
    world.google.set_guest_attribute(world.google.workers(A, "lab-a-0")[1], "slurm-tpu/slow", "script")
    world.run(200)
    assert job.restarts == 0
    world.until(lambda: job.restarts)
    assert "within the boot timeout of 5m, still in stage script (worker 1)" in job.comment


def test_a_good_boot_ends_a_run_of_failures(world_of):
    world = world_of(boot_timeout="2m")
    for _ in range(2):
        world.workers.broken.add("a-0-1")
        job = world.slurm.submit("a")
        world.until(lambda job=job: job.restarts == 2)
        world.workers.broken.clear()
        world.until(lambda job=job: job.state == "RUNNING")
        world.slurm.end(job)
        world.until(lambda: world.free("a-0"))
    assert not world.pool("a").paused


def test_a_slice_with_the_wrong_number_of_workers_fails_with_both_counts(world_with):
    world = world_with({"a": {}})
    world.google.miscount(A, "lab-a-0", 2)
    job = world.slurm.submit("a")
    world.until(lambda: job.restarts)
    assert "with 2 workers, but it should have 4 hosts" in job.comment


def test_workers_that_appear_one_by_one_are_waited_for(world_with, monkeypatch):
    world = world_with({"a": {}})
    real = tpu_slices._addresses
    monkeypatch.setattr(tpu_slices, "_addresses", lambda node: real(node) or ("127.16.9.9",))
    assert world.running_job("a").restarts == 0


def test_slurms_own_resume_timeout_is_cleaned_up_by_its_hook(world_of):
    world = world_of()
    world.workers.broken.update(world.slurm.nodes)
    job = world.slurm.submit("a")
    world.tick()
    world.hook("a-0")
    world.tick(2000)
    assert ("resume-fail", "a-0-0") in world.slurm.hook_calls
    job.pools = ()
    world.hook("a-0")
    assert "ResumeTimeout" in job.comment
    assert {node.address for node in world.slurm.nodes.values()} == {PARKED}
    assert (world.google.resources(), world.free("a-0")) == ([], True)


def test_a_static_slice_is_kept_up_and_replaced_when_lost(world_of):
    world = world_of(slices=2, static_slices=1, capacity="spot")
    hosts = world.slurm.hosts_of("a-0")
    world.until(lambda: all(node.up for node in hosts))
    first = hosts[0].worker
    world.run(600, every=60)
    assert (list(world.slices()), hosts[0].worker) == (["a-0"], first)
    world.befall("preempt", "a-0")
    world.until(lambda: all(node.up and world.workers.alive(node.worker) for node in hosts), within=200)
