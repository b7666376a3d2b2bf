"""Nodes come back to Slurm clean, and a drain lasts as long as its cause."""

import contextlib
import itertools

import pytest

from tests.support.world import A, Crash


def test_a_slice_that_idled_out_takes_a_job_after_a_reconfigure_with_only_hooks_running(world_of):
    world = world_of()
    world.idle_out(world.running_job("a"))
    world.hook("a-0")
    world.slurm.scontrol("reconfigure")
    job = world.slurm.submit("a")
    world.tick()
    assert job.state == "CONFIGURING"


def test_the_end_of_a_cooldown_leaves_no_flag(world_of):
    world = world_of(slices=2)
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.until(lambda: job.restarts)
    world.slurm.end(job, "CANCELLED")
    world.until(lambda: world.free("a-0") and world.free("a-1"), within=200)
    assert not any("state=power_down" in command for command in world.slurm.commands)


def test_nodes_that_the_first_release_left_as_not_responding_heal_for_a_job_that_waits(world_of):
    world = world_of()
    world.admin("a-0-[0-3]", state="drain", reason="slurm-tpu: held: until the slice is gone")
    world.admin("a-0-[0-3]", state="resume")
    world.slurm.scontrol("reconfigure")
    job = world.slurm.submit("a")
    world.tick(60)
    assert job.state == "PENDING"
    world.until(lambda: job.state == "RUNNING", within=120)
    assert job.restarts == 0


def test_a_job_that_takes_flagged_nodes_while_they_are_being_healed_runs(world_of):
    world = world_of()
    world.admin("a-0-[0-3]", state="undrain")

    def submit_once_slurm_has_been_read():
        if world.slurm.commands and world.slurm.commands[-1][0] == "squeue" and not world.slurm.jobs:
            world.slurm.submit("a")
            world.tick()

    world.between_steps = submit_once_slurm_has_been_read
    world.until(lambda: any(job.state == "RUNNING" for job in world.slurm.jobs.values()), within=120)
    assert world.slurm.jobs[1].restarts == 0


@pytest.mark.parametrize("killed", [False, True])
def test_a_job_that_takes_nodes_between_the_two_commands_that_hand_them_back_runs(world_of, killed):
    world = world_of()
    world.idle_out(world.running_job("a"))
    job, once = world.slurm.submit("a"), itertools.count()

    def schedule():
        if "state=idle" in world.slurm.commands[-1] and next(once) == 0:
            world.tick()
            assert job.state == "CONFIGURING"
            if killed:
                raise Crash

    world.between_steps = schedule
    with contextlib.suppress(Crash):
        world.hook("a-0")
    world.until(lambda: job.state == "RUNNING", within=120)
    assert (job.restarts, next(once) > 0) == (0, True)


@pytest.mark.parametrize(
    ("reason", "flags"),
    [
        ("Reboot ASAP", {"reboot_requested"}),
        ("new kernel", {"reboot_requested"}),
        ("new kernel : reboot issued", set()),
        ("Job env setup error", set()),
        ("Prolog/Epilog failure", set()),
        ("NHC: check_fs_mount: /home not mounted", set()),
    ],
)
def test_a_drain_that_is_about_one_vm_ends_with_it(world_of, reason, flags):
    world = world_of(idle_time="9h")
    job, waiting = world.running_job("a"), world.slurm.submit("a")
    old = job.nodes[1].worker
    world.admin("a-0-1", state="drain", reason=reason)
    job.nodes[1].flags |= flags
    world.run(30)
    world.slurm.end(job)
    world.until(lambda: waiting.state == "RUNNING", within=200)
    assert (job.restarts, waiting.nodes[1].worker is old) == (0, False)


def test_the_config_names_the_sites_health_checks(world_with):
    world = world_with({"a": {"slices": 2}}, slurm={"health_check_reasons": "[check]"})
    jobs = [world.running_job("a"), world.running_job("a")]
    world.admin("a-0-1", state="drain", reason="[check] no chips")
    world.admin("a-1-1", state="drain", reason="NHC: is not in use here")
    for job in jobs:
        world.slurm.end(job)
    world.run(300)
    assert (world.free("a-0"), world.slurm.nodes["a-1-1"].reason) == (True, "NHC: is not in use here")


def test_a_health_check_that_fails_on_every_new_vm_does_not_buy_slices_for_ever(world_of):
    world = world_of()
    node = world.slurm.nodes["a-0-1"]
    world.slurm.submit("a")
    while not world.pool("a").paused if world.calls("list") else True:
        assert world.calls("nodes.create", "GroupManagers.insert") <= 3
        if "powering_up" in node.flags and world.workers.running and not node.reason:
            world.admin("a-0-1", state="drain", reason="NHC: no such GPU")
        world.run(5, every=5)
    assert "NHC: no such GPU" in world.pool("a").paused


@pytest.mark.parametrize("ending", ["idle", "preempt"])
def test_an_admins_state_fail_outlives_the_slice(world_of, ending):
    world = world_of(capacity="spot")
    job = world.running_job("a")
    world.admin("a-0-1", state="fail", reason="bad fan")
    world.befall("preempt", "a-0") if ending == "preempt" else world.slurm.end(job)
    world.run(300)
    node = world.slurm.nodes["a-0-1"]
    assert (world.google.resources(), node.flags & {"fail", "drain"}, node.reason) == (
        [],
        {"fail"},
        "bad fan",
    )


def test_an_admins_comment_stays_beside_our_note_and_after_it(world_of):
    world = world_of(wait_for_capacity="1h")
    world.admin("a-0-1", comment='ticket "17"')
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.run(60)
    assert job.nodes[1].comment.startswith('ticket "17" | slurm-tpu: waiting for capacity')
    world.google.restock(A)
    world.until(lambda: job.state == "RUNNING")
    assert [node.comment for node in job.nodes] == ["", 'ticket "17"', "", ""]


@pytest.mark.parametrize("slices", [1, 2])
def test_no_host_is_sent_down_while_one_of_its_job_has_no_address(world_of, api, slices):
    world = world_of({"disabled_apis": (api,)}, slices=2, slices_per_job=2)
    world.slurm.refuses = lambda args: any(arg.startswith("nodeaddr=") for arg in args)
    job = world.slurm.submit("a", slices=slices)
    world.run(30)
    assert not any("state=down" in command for command in world.slurm.commands)
    world.slurm.refuses = lambda args: False
    world.until(lambda: job.restarts, within=20)


def test_once_slurmctld_stops_answering_no_more_commands_are_sent(world_with):
    world = world_with({"a": {"slices": 100, "accelerator": "v6e-4", "capacity": "spot"}})
    jobs = [world.slurm.submit("a") for _ in range(100)]
    world.until(lambda: all(job.state == "RUNNING" for job in jobs), every=30)
    for number in range(100):
        world.befall("preempt", f"a-{number}")
    world.slurm.commands.clear()

    def time_out_after_reading():
        world.slurm.answers = not any(command[0] == "squeue" for command in world.slurm.commands)

    world.between_steps = time_out_after_reading
    world.sync()
    assert [command[0] for command in world.slurm.commands] == ["sinfo", "squeue", "scontrol"]
