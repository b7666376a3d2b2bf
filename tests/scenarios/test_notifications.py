"""The admin's command hears of each event once."""

import logging
import sys

import pytest

from slurm_tpu.reconciler import notify
from tests.support.monitoring import LISTENER, heard
from tests.support.world import A


@pytest.fixture
def listened_to(world_with, state_dir):
    """The command takes the lock, so it would time out if it were run under it."""
    command = [sys.executable, "-c", LISTENER, str(state_dir)]
    return lambda **options: world_with({"a": {}}, notify={"command": command}, **options)


def test_a_pause_and_its_end_are_told_once_whichever_process_sees_them(listened_to):
    world = listened_to(emulator={"missing_accelerators": (f"{A}/v6e",)})
    job = world.slurm.submit("a")
    while job.restarts < 4:
        world.restart()
        world.run(15, every=15)
    world.google.configure(missing_accelerators=())
    world.until(lambda: not world.pool("a").paused, every=15)
    world.run(30)

    paused, recovered = heard(world)
    assert (paused["event"], paused["cluster"], paused["pool"]) == ("pool-paused", "lab", "a")
    assert "next try at" in paused["message"]
    assert (recovered["event"], recovered["slice"]) == ("pool-recovered", None)


@pytest.mark.parametrize("mode", ["error", "operation"])
def test_a_delete_that_keeps_failing_is_told_once(listened_to, mode):
    world = listened_to()
    world.idle_out(world.running_job("a"))
    world.google.fail("delete", mode=mode, times=None)
    world.run(2400, every=30)
    assert [(it["event"], it["slice"]) for it in heard(world)] == [("delete-failing", "a-0")]


def test_a_stuck_pool_is_told_once(listened_to):
    world = listened_to()
    world.slurm.refuses = lambda args: "partitionname=a" in args
    world.slurm.nodes["a-0-0"].chips_leaked = True
    world.slurm.submit("a")
    world.run(300, every=30)
    assert [it["event"] for it in heard(world)] == ["pool-stuck"]


@pytest.mark.parametrize(
    ("command", "logged"),
    [
        ("sleep 600", "was killed after 1s"),
        ("sh -c 'echo no relay >&2; exit 3'", "ended with status 3 (no relay)"),
        ("/no/such/program", "cannot be run"),
    ],
)
def test_a_command_that_fails_is_logged_with_the_event(world_with, monkeypatch, caplog, command, logged):
    monkeypatch.setattr(logging.getLogger("slurm_tpu"), "propagate", True)
    config = {"notify": {"command": command, "timeout": 1 if "sleep" in command else 60}}
    world = world_with({"a": {}}, emulator={"disabled_apis": ("tpu",)}, **config)
    job = world.slurm.submit("a")
    world.until(lambda: job.restarts and world.pool("a").paused)
    notify.finish()
    assert any(logged in line and "pool a is paused" in line for line in caplog.messages)
