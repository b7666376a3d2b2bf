"""`doctor` fails when no slice could be created, whatever Slurm's files say."""

import signal
import subprocess
import sys

from slurm_tpu.admin.doctor.host import check_sync
from slurm_tpu.admin.repair import unpause
from slurm_tpu.planner import overrides
from tests.support.waiting import wait_for

HOLDER = """
import pathlib, sys, time
from slurm_tpu.state.lock import Lock
with Lock(pathlib.Path(sys.argv[1]), time).held():
    print(flush=True), input()
"""


def findings(world, name):
    return [check for check in check_sync(world.cluster) if check.name == name]


def test_a_paused_pool_is_a_warning_until_every_pool_is_paused(world_with):
    world = world_with({"a": {}, "b": {}})
    world.cluster.store.save(pools=overrides.pause(["a"], "torn down"))
    [one] = findings(world, "pools")
    assert (one.status, one.fix) == ("warn", "run `slurm-tpu unpause a`")

    world.cluster.store.save(pools=overrides.pause(["b"], "torn down"))
    assert [check.status for check in findings(world, "pools")] == ["fail", "fail"]

    with world.running():
        unpause(lambda: world.cluster, ["a", "b"])
    assert not findings(world, "pools")


def test_a_stopped_process_that_holds_the_lock_fails_with_its_id(world_with):
    world = world_with({"a": {}})
    command = [sys.executable, "-c", HOLDER, world.state_dir]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            holder.send_signal(signal.SIGSTOP)
            [held] = wait_for(lambda: [it for it in findings(world, "lock") if "is stopped" in it.detail])
        finally:
            holder.kill()
    assert held.status == "fail"
    assert f"process {holder.pid} has held the lock" in held.detail
    assert not findings(world, "lock")
