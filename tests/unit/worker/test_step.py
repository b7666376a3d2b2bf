"""On a made-up /proc, where killing a process only removes its folder."""

import os
import shutil

import pytest

from slurm_tpu.worker.chips import LOCK
from slurm_tpu.worker.node import Node
from slurm_tpu.worker.step import prepare

BOOTED = 1_800_000_000
ADA, BOB, LOCAL = 7001, 7002, 2000


@pytest.fixture(autouse=True)
def _host(machine):
    machine.write("/proc/stat", f"cpu 1 2 3\nbtime {BOOTED}\n")
    machine.write("/etc/passwd", f"tpu-runtime:x:{LOCAL}:{LOCAL}:\n")
    machine.write(LOCK, "")
    queue(machine, f"20|{BOB}|{BOOTED + 1000}|0|")


def queue(machine, *rows):
    machine.program("squeue", "".join(f"echo '{row}'\n" for row in rows))


def process(machine, pid, uid, job=None, *, parent=1, name="python) S 1 (", began=10, holds=None):
    ticks = began * os.sysconf("SC_CLK_TCK")
    machine.write(f"/proc/{pid}/stat", f"{pid} ({name}) S {parent} {'0 ' * 17}{ticks} 0\n")
    machine.write(f"/proc/{pid}/status", f"Name:\tx\nUid:\t{uid}\t{uid}\n")
    machine.write(f"/proc/{pid}/environ", "A=b\0" + (f"SLURM_JOB_ID={job}\0" if job else ""))
    machine.path(f"/proc/{pid}/fd").mkdir()
    if holds:
        machine.path(f"/proc/{pid}/fd/3").symlink_to(holds)


def killed_before_a_step(machine, **options):
    killed = []

    def kill(pid):
        killed.append(pid)
        shutil.rmtree(machine.path(f"/proc/{pid}"))

    prepare(Node(machine, "pod-0", "/usr", "/etc/slurm/slurm.conf", **options), kill)
    return sorted(killed)


def test_an_ended_jobs_processes_and_lock_are_cleared(machine):
    process(machine, 100, ADA, job=19, holds=LOCK)
    process(machine, 101, BOB, job=18)
    process(machine, 102, ADA, holds="/dev/vfio/0")
    assert killed_before_a_step(machine) == [100, 101, 102]
    assert not machine.path(LOCK).exists()


@pytest.mark.parametrize(
    "skipped",
    [
        pytest.param({"uid": BOB, "job": 20}, id="a running job's daemon"),
        pytest.param({"uid": BOB}, id="the same, with its environment cleared"),
        pytest.param({"uid": ADA, "job": 19, "parent": 50}, id="whatever a slurmstepd still has"),
        pytest.param({"uid": 0, "job": 19}, id="a service that a job of root's started"),
        pytest.param({"uid": 102, "job": 19}, id="a system account"),
        pytest.param({"uid": LOCAL}, id="an account of the image"),
    ],
)
def test_what_is_not_a_leftover_keeps_its_life_and_its_lock(machine, skipped):
    process(machine, 50, 0, name="slurmstepd")
    process(machine, 100, holds=LOCK, **skipped)
    assert killed_before_a_step(machine) == []
    assert machine.path(LOCK).exists()


def test_a_login_session_is_skipped_without_asking_the_controller(machine):
    process(machine, 100, ADA)
    assert killed_before_a_step(machine) == []
    assert machine.calls() == []


def test_a_requeued_job_loses_only_its_earlier_runs_processes(machine):
    queue(machine, f"20|{BOB}|{BOOTED + 1000}|1|")
    process(machine, 100, BOB, job=20, began=10)
    process(machine, 101, BOB, job=20, began=995)
    assert killed_before_a_step(machine) == [100]


@pytest.mark.parametrize("squeue", ["echo Unable to contact slurm controller; exit 1", "echo 'x|y|z|w|'"])
def test_nothing_is_killed_on_an_unclear_answer(machine, squeue):
    machine.program("squeue", squeue)
    process(machine, 100, ADA, job=19)
    assert killed_before_a_step(machine) == []


def test_clearing_can_be_turned_off(machine):
    process(machine, 100, ADA, job=19)
    assert killed_before_a_step(machine, clear_leftovers=False) == []


def test_a_link_in_place_of_the_log_folder_is_not_followed(machine):
    machine.path("/private").mkdir(0o700)
    machine.path("/tmp/tpu_logs").symlink_to(machine.path("/private"))
    killed_before_a_step(machine)
    assert machine.path("/private").stat().st_mode & 0o7777 == 0o700
    assert machine.path("/tmp/tpu_logs").lstat().st_mode & 0o7777 == 0o1777


def test_only_real_addresses_of_a_jobs_nodes_are_published(machine):
    queue(machine, "pod-[0-3]|")
    machine.program("sinfo", "printf '%s\\n' 'pod-0|10.0.0.5|' 'pod-1|127.0.0.1|' 'pod-2|pod-2|'")
    killed_before_a_step(machine, multislice=True)
    assert machine.read("/etc/hosts").split("#")[:-1] == ["10.0.0.5 pod-0  "]
