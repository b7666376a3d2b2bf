import signal
import threading

import pytest

from slurm_tpu.worker.node import Node
from slurm_tpu.worker.preemption import watch

DOWN = "scontrol update nodename=pod-3-2 state=down reason=slurm-tpu: preemption notice"


@pytest.fixture
def watch_until(machine, server, metadata):
    def run(event):
        threading.Thread(target=lambda: server.watched.wait(60) and event(), daemon=True).start()
        watch(metadata, Node(machine, "pod-3-2", "/usr", "/etc/slurm/slurm.conf"))

    machine.program("scontrol")
    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)


def test_a_notice_takes_the_node_down(machine, server, watch_until):
    watch_until(lambda: server.set("preempted", "TRUE"))
    assert machine.calls() == [DOWN]


def test_a_busy_controller_is_told_again(machine, server, watch_until):
    machine.program("scontrol", "[ $(wc -l <calls) = 2 ]")
    watch_until(lambda: server.set("preempted", "TRUE"))
    assert machine.calls() == [DOWN, DOWN]


@pytest.mark.parametrize(
    ("state", "jobs", "calls"),
    [("stopping", "20|7001|0|0|", [DOWN]), ("stopping", "", []), ("running", "20|7001|0|0|", [])],
    ids=["shutdown under a job", "shutdown of an idle host", "restart of the watcher"],
)
def test_without_a_notice_only_a_shutdown_under_a_job_counts(machine, watch_until, state, jobs, calls):
    machine.program("systemctl", f"echo {state}")
    machine.program("squeue", f"echo '{jobs}'")
    watch_until(lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM))
    assert machine.calls("scontrol") == calls
