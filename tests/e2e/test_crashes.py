"""Hooks that are killed or run in a crowd, and a failing state database. The cloud ends as Slurm wants it."""

import subprocess
import threading

import pytest

from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from tests.support.lab import ZONE
from tests.support.stories import ONE_HOST, TWO_HOSTS, Pool


def up(lab):
    return {name for name, node in lab.nodes().items() if node.states == {"IDLE", "CLOUD"}}


def kill_hooks_during_a_request(lab, nodes, state, changes):
    """The cloud holds back its reply until the hooks are dead: that to the request which makes `changes`
    creates or deletes, or with 0 that to the first."""
    answer, killed, turn = lab.cloud.handle, [], threading.Lock()

    def made():
        return sum(call.method.endswith(("create", "insert", "delete")) for call in lab.cloud.calls())

    def handle(*request):
        with turn:
            reply = answer(*request)
            if made() >= before + changes and not killed:
                killed.append(lab.kill_hooks())
        return reply

    before, lab.cloud.handle = made(), handle
    lab.update(nodes, state=state)
    lab.wait_for(lambda: killed)
    lab.cloud.handle = answer
    assert killed[0]


def test_after_hooks_are_killed_in_mid_request_sync_makes_the_cloud_what_slurm_wants(lab):
    pools = {api: {"accelerator": TWO_HOSTS, "api": api, "slices": 3} for api in ("tpu", "compute")}
    lab = lab(pools)

    def interrupt(number, state):
        kill_hooks_during_a_request(lab, f"tpu-{number}-[0-1],compute-{number}-[0-1]", state, changes=number)

    for number in range(3):
        interrupt(number, "power_up")
    lab.start_sync()
    lab.wait_for(lambda: len(up(lab)) == 12, timeout=100)
    lab.stop_sync()
    for number in (1, 2):
        interrupt(number, "power_down")
    lab.start_sync()

    wanted = {f"{api}-0-{host}" for api in pools for host in (0, 1)}
    lab.wait_for(lambda: [it.name for it in lab.cloud.slices()] == ["lab-compute-0", "lab-tpu-0"])
    assert up(lab) == wanted
    assert {lab.node(name).address for name in wanted} == {
        a for it in lab.cloud.slices() for a in it.addresses
    }
    lab.update(",".join(wanted), state="power_down")
    lab.wait_for(lambda: not lab.cloud.resources())


@pytest.mark.long
def test_twenty_hooks_at_once_create_and_delete_each_slice_once(lab):
    lab = lab({"a": {"accelerator": ONE_HOST, "slices": 8}})
    pool = Pool(lab, "a", [ZONE])
    lab.update("a-[0-3]", state="power_up")
    pool.wait_for(lambda: len(up(lab)) == 4)

    calls = [("slurm-tpu-suspend", f"a-{n % 4}") for n in range(10)]
    calls += [("slurm-tpu-resume", f"a-{4 + n % 4}") for n in range(10)]
    hooks = [subprocess.Popen(call, env=lab.environ, stderr=subprocess.PIPE, text=True) for call in calls]
    outcomes = [(hook.communicate(timeout=150)[1], hook.returncode) for hook in hooks]

    assert [said for said, status in outcomes if status] == []
    assert [it.name for it in pool.slices()] == [pool.slice(n) for n in range(4, 8)]
    assert (len(pool.creates()), len(pool.deletes())) == (8, 4)
    pool.wait_for(lambda: up(lab) == {f"a-{n}" for n in range(4, 8)})


@pytest.fixture(scope="module")
def three_slices(module_lab):
    lab = module_lab({"a": {"accelerator": ONE_HOST, "slices": 3}})
    lab.update("a-[0-2]", state="power_up")
    lab.wait_for(lambda: len(up(lab)) == 3)
    return Pool(lab, "a", [ZONE])


def test_a_corrupt_state_database_is_reported_and_only_the_unwanted_slice_is_deleted(three_slices):
    pool, lab = three_slices, three_slices.lab
    others = [it for it in pool.slices() if it.name != pool.slice(0)]
    (lab.dir / "state" / "ledger.db").write_bytes(b"not a database " * 1000)
    lab.update("a-0", state="power_down")
    pool.wait_for(lambda: pool.slices() == others)
    assert "the state database was corrupt" in pool.log()


@pytest.mark.root
def test_a_full_disk_is_reported_and_the_unwanted_slice_is_deleted(three_slices):
    pool, lab = three_slices, three_slices.lab
    lab.cloud.fail("nodes.delete", pool.slice(1), status=403, times=None)
    lab.update("a-1", state="power_down")
    pool.wait_for(lambda: "ERROR a-1: cannot delete it" in pool.log())
    lab.cloud.clear_faults()

    fill = """
    for dir in state log; do
        mount -t tmpfs -o size=4k tmpfs ../$dir && head -c 4096 /dev/zero > ../$dir/ballast || exit 9
    done
    exec "$@"
    """
    done = lab.attempt(
        "unshare", "--mount", "--propagation=private", "sh", "-c", fill, "sh", *SLURM_TPU, "sync"
    )
    assert done.returncode == 1
    assert "cannot write the state database" in done.stderr
    assert "disk is full" in done.stderr
    assert "Traceback" not in done.stderr
    assert {pool.slice(1), pool.slice(2)} & {it.name for it in pool.slices()} == {pool.slice(2)}
