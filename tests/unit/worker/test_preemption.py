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


def test_an_ordinary_shutdown_is_no_preemption(machine, watch_until):
    watch_until(lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM))
    assert machine.calls() == []
