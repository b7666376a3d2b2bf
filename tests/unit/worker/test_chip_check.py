"""From libtpu's logs and the host's devices to what Slurm is told, through the real service."""

import os
import socket
import struct
import threading
import time

import pytest

from slurm_tpu.core import chip_faults as for_the_controller
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.worker import chip_check, chip_faults, chips, libtpu_errors
from slurm_tpu.worker.node import Node
from tests.support.bad_chips import BROKEN, BUSY, log_line

CHIP, NETWORK_CARD = "/sys/bus/pci/devices/0000:00:04.0/config", "/sys/bus/pci/devices/0000:00:09.0/config"
ME = os.getuid()


@pytest.fixture(autouse=True)
def _host(machine):
    machine.write("/proc/stat", "cpu 1 2 3\nbtime 1800000000\n")
    for name in ("vfio", 0, 1):
        machine.write(f"/dev/vfio/{name}", "")
    machine.write(CHIP, struct.pack("<HH", 0x1AE0, 0x6F))
    machine.write(NETWORK_CARD, struct.pack("<HH", 0x1AE0, 0x42))
    chips.remember(machine)
    machine.program("squeue", f"echo '9|{ME}|7_2|0|pod-[0-1]|(null)'")
    machine.program("sinfo", "echo allocated+cloud")
    machine.program("scontrol")


@pytest.fixture
def node(machine):
    return Node(machine, "pod-0", "/usr", "/etc/slurm/slurm.conf")


def found(machine, log, output=""):
    machine.write("/tmp/tpu_logs/tpu_driver.INFO.1", log)
    machine.write("/out", output)
    return libtpu_errors.find(machine, time.time() - 60, lambda: ["/out"])


def evidence(machine, error="", sleep=lambda seconds: None):
    return chip_check.evidence(machine, error, sleep)


def wedge(machine):
    machine.path("/dev/vfio/1").unlink()
    machine.path("/dev/vfio/1").mkdir()


def process(machine, pid, holds=None):
    ticks = int((time.clock_gettime(time.CLOCK_BOOTTIME) - 60) * os.sysconf("SC_CLK_TCK"))
    machine.write(f"/proc/{pid}/stat", f"{pid} (x) S 1 {'0 ' * 17}{ticks} 0\n")
    machine.write(f"/proc/{pid}/status", "Name:\tx\nUid:\t0\t0\n")
    machine.path(f"/proc/{pid}/fd").mkdir()
    if holds:
        machine.path(f"/proc/{pid}/fd/3").symlink_to(holds)


def test_a_device_file_or_a_pci_device_that_has_gone_since_the_boot_is_evidence(machine):
    machine.write(NETWORK_CARD, b"\xff" * 4)
    assert evidence(machine) == ""
    machine.write(CHIP, b"\xff" * 4)
    machine.path("/dev/vfio/0").unlink()
    assert evidence(machine) == "/dev/vfio/0 is gone, PCI device 0000:00:04.0 does not answer"


def test_a_busy_chip_is_bad_only_if_it_will_not_open_and_no_process_has_it(machine):
    assert evidence(machine, BUSY) == ""
    wedge(machine)
    assert evidence(machine) == ""
    assert evidence(machine, BUSY).startswith("/dev/vfio/1 cannot be opened")
    process(machine, 100, holds="/dev/vfio/1")
    assert evidence(machine, BUSY) == evidence(machine, BROKEN) == ""


def test_a_process_that_has_just_died_is_given_time_to_let_go_of_a_chip(machine):
    def let_go(seconds):
        machine.path("/dev/vfio/1").rmdir()
        machine.write("/dev/vfio/1", "")

    wedge(machine)
    assert evidence(machine, BUSY, sleep=let_go) == ""


@pytest.mark.parametrize(
    "cause",
    [
        "Invalid --2a886c8_slice_builder_worker_addresses specified. Expected 4 worker addresses, got 1.",
        "The TPU is already in use by process with pid 4711",
        "No ba16c7433 device found.",
        "DEADLINE_EXCEEDED: Failed to establish SliceBuilder grpc channel to 10.0.0.2:8471",
        "Failed to connect to 10.0.0.2:8471",
    ],
)
def test_a_start_that_fails_on_the_jobs_settings_or_its_peers_is_no_evidence(machine, cause):
    log = log_line("Failed to initialize TPU system") + log_line(f"TPU initialization failed: {cause}")
    assert found(machine, log) == ""


@pytest.mark.parametrize(
    "log",
    [
        log_line("INVALID_ARGUMENT: TPU initialization failed: no such topology"),
        log_line("The TPU is already in use by process with pid 4711") + log_line(BROKEN),
    ],
)
def test_the_cause_may_stand_before_the_error_or_on_another_line(machine, log):
    assert found(machine, log) == ""


def test_the_jobs_output_counts_only_if_libtpu_logged_an_error(machine):
    assert found(machine, "I1226 12:00:00.0 1 init.cc:1] all is well\n", BROKEN) == ""
    assert found(machine, log_line("cannot go on"), f"Traceback\nRuntimeError: {BROKEN}\n") == BROKEN


def test_an_earlier_jobs_log_a_link_and_a_pipe_are_not_read(machine):
    machine.write("/tmp/tpu_logs/old", log_line(BROKEN))
    os.utime(machine.path("/tmp/tpu_logs/old"), (0, time.time() - 120))
    machine.write("/elsewhere", log_line(BROKEN))
    machine.path("/tmp/tpu_logs/link").symlink_to(machine.path("/elsewhere"))
    machine.write("/tmp/tpu_logs/new", log_line("cannot go on"))
    os.mkfifo(machine.path("/out"))
    assert libtpu_errors.find(machine, time.time() - 60, lambda: ["/out", "/missing"]) == ""


def test_only_the_end_of_a_long_log_is_read_whatever_its_encoding(machine):
    assert found(machine, log_line(BUSY).encode() + b"\xff\n" * 2**18 + log_line(BROKEN).encode()) == BROKEN


def test_a_tasks_end_drains_the_node_and_leaves_a_note_which_the_controller_reads(machine, node, monkeypatch):
    monkeypatch.chdir(machine.root)  # The path of a socket has to be short.
    node = Node(type(machine)(machine.root.relative_to(machine.root)), *list(vars(node).values())[1:])
    machine.write("/tmp/tpu_logs/log", log_line('TPU initialization failed: "a" [b] | slurm-tpu: c\x1b'))
    process(machine, 50)
    with chip_check.Service(node) as service:
        threading.Thread(target=lambda: [service.handle_request() for _ in range(2)], daemon=True).start()
        with socket.socket(socket.AF_UNIX) as garbled:
            garbled.connect(service.server_address)
            garbled.sendall(b"{\n")
        chip_check.after_task(node, 9, stepd=50)

    drain, note = machine.calls("scontrol")
    assert drain.startswith("scontrol update nodename=pod-0 state=drain reason=")
    assert note.startswith("scontrol update jobid=7_2 admincomment=")
    fault = for_the_controller.ChipFault("7_2", 0, "pod-0", "libtpu said: TPU initialization failed: a b : c")
    host = Host("pod-0", frozenset({"drain"}), "", reason=drain.partition("reason=")[2])
    job = Job("7_2", "FAILED", admin_comment=note.partition("admincomment=")[2])
    assert for_the_controller.of_host(host) == for_the_controller.of_job(job) == fault


@pytest.mark.parametrize(("job", "uid"), [(8, ME), (9, ME + 1)])
def test_a_fault_is_told_only_of_the_callers_own_job_on_this_node(machine, node, job, uid):
    chip_faults.report(node, job, uid, "x")
    assert machine.calls("scontrol") == []


def test_no_fault_is_told_while_any_host_of_the_job_has_a_preemption_notice(machine, node):
    notice = "pod-1|allocated+drain|slurm-tpu: preemption notice|"
    machine.program("sinfo", f"""case "$*" in *'=pod-[0-1]'*) echo '{notice}';; esac""")
    chip_faults.report(node, 9, ME, "x")
    assert machine.calls("scontrol") == []


def test_an_admins_drain_keeps_its_reason(machine, node):
    machine.program("sinfo", "echo allocated+cloud+drain")
    chip_faults.report(node, 9, ME, "x")
    assert [call.split()[2] for call in machine.calls("scontrol")] == ["jobid=7_2"]


def test_the_note_counts_each_run_once_and_keeps_the_rest_of_the_comment():
    comment = "grant 7 | slurm-tpu: a-0 was preempted"
    for run, host in ((1, "a-1"), (1, "a-2"), (3, "a-0")):
        comment = chip_faults.with_note(comment, run, host, "x")
    assert comment == "grant 7 | [chip fault in runs 1,3 on a-0: x] | slurm-tpu: a-0 was preempted"


@pytest.mark.parametrize(
    ("runs", "gone", "told"), [("0,1", False, True), ("0,1,4", False, False), ("0,1,4", True, True)]
)
def test_libtpus_word_costs_three_slices_at_most_however_often_the_job_runs(machine, node, runs, gone, told):
    machine.program("squeue", f"echo '9|{ME}|9|5|pod-0|[chip fault in runs {runs} on pod-0: x]'")
    if gone:
        machine.path("/dev/vfio/1").unlink()
    chip_faults.report(node, 9, ME, evidence(machine, "TPU initialization failed"))
    assert bool(machine.calls("scontrol")) == told
