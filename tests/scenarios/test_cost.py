"""How much the loop asks of the cloud and of Slurm. These are counts, so they hold on any machine."""

import pytest

from tests.support.world import A

QUICK = {"create_seconds": 5, "delete_seconds": 3}


def resume(world, slices):
    for _ in range(slices):
        world.slurm.submit("a")
    world.tick()
    return world.hook(*(f"a-{number}" for number in range(slices)))


def with_sync_running(world):
    """From now on `sync` reconciles at its interval while a hook sleeps."""
    sleep, interval = world.clock.sleep, world.config.sync.interval
    due = world.clock.now + interval / 2

    def sleep_beside_sync(seconds):
        nonlocal due
        end = world.clock.now + seconds
        while due <= end:
            sleep(due - world.clock.now)
            due += interval
            world.sync()
        sleep(end - world.clock.now)

    world.clock.sleep = sleep_beside_sync


def test_resuming_256_slices_takes_few_round_trips_calls_and_commands(world_with):
    world = world_with({"a": {"slices": 256, "accelerator": "v6e-8"}}, emulator=QUICK)
    assert resume(world, 256) == []
    counts = world.google.counts()
    assert counts.round_trips <= 40
    assert counts.api_calls <= 4 * 256
    assert len(world.slurm.commands) <= 10


def test_an_idle_pass_makes_no_call_for_each_slice(world_of):
    world = world_of(QUICK, slices=20, static_slices=20)
    world.until(lambda: all(node.up for node in world.slurm.nodes.values()))
    world.google.clear_logs()
    world.slurm.commands.clear()
    world.sync()
    assert world.google.counts().api_calls <= 4
    assert [command[0] for command in world.slurm.commands] == ["sinfo", "squeue"]


@pytest.mark.parametrize("seconds", [3, 4.4, 7, 13, 29, 60, 141, 300])
def test_the_end_of_a_create_or_delete_is_seen_within_a_sixth_of_its_time(world_of, seconds):
    world = world_of({"create_seconds": seconds, "delete_seconds": seconds}, accelerator="v6e-4")
    latest, started = seconds + min(seconds / 6, 10) + 0.01, world.clock.now
    assert resume(world, 1) == []
    assert seconds <= world.clock.now - started <= latest

    (job,) = world.slurm.jobs.values()
    world.until(lambda: job.state == "RUNNING")
    world.idle_out(job)
    started = world.clock.now
    assert world.hook("a-0") == []
    assert seconds <= world.clock.now - started <= latest


def test_256_slices_that_take_five_minutes_cost_at_most_60_calls_with_those_of_sync(world_of):
    world = world_of({"create_seconds": 300}, slices=256, accelerator="v6e-4")
    world.sync()
    world.tick(1)
    world.google.clear_logs()
    with_sync_running(world)
    assert resume(world, 256) == []
    assert sum(it.running for it in world.google.slices()) == 256
    assert world.google.counts().api_calls - world.calls(".create", ".insert") <= 60


def test_a_poll_of_groups_that_are_being_created_lists_only_the_groups(world_with):
    world = world_with({"a": {"api": "compute"}}, emulator={"create_seconds": 300})
    assert resume(world, 1) == []
    assert world.calls("instanceGroupManagers.list") > 40
    assert world.calls("instances.list") < 10


@pytest.mark.parametrize("fails_after", [0.2, 3, 7, 14.1, 22, 29.9, 31, 100])
def test_a_stockout_is_felt_within_5_seconds_or_15_once_the_create_is_old(world_with, fails_after):
    world = world_with({"a": {}}, emulator={"stockout_seconds": fails_after})
    world.google.stockout(A)
    started = world.clock.now
    resume(world, 1)
    requeued_at = world.slurm.nodes["a-0-0"].since
    assert requeued_at - started - fails_after < (5 if fails_after <= 30 else 15)


def test_an_outage_of_slurmctld_does_not_set_off_a_search_of_every_zone_on_each_pass(world_with):
    world = world_with({"a": {}})
    world.slurm.answers = False
    world.run(100)
    assert sum(it.location == "-" and it.method.endswith("nodes.list") for it in world.google.calls()) == 1


def test_a_throttled_resume_takes_little_longer_than_the_quota_demands(world_with):
    pool = {"slices": 180, "accelerator": "v6e-8"}
    world = world_with({"a": pool}, emulator=QUICK | {"creates_per_minute": 90})
    started = world.clock.now
    assert resume(world, 180) == []
    assert world.clock.now - started < 1.1 * (60 + 5)
    assert world.google.counts().throttled < 0.1 * world.google.counts().api_calls
