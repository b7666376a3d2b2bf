"""The forwarder that delays an emulated host's first message."""

import contextlib
import socket
import threading

import pytest

from slurm_tpu.emulator.cluster.network import Forwarder


def test_a_message_that_still_waits_when_its_host_dies_is_never_delivered():
    waiting, gate = threading.Event(), threading.Event()

    def wait():
        waiting.set()
        gate.wait(30)

    with socket.create_server(("127.0.0.1", 0)) as controller:
        forwarder = Forwarder(("127.0.0.1", 0), controller.getsockname(), "127.0.0.1", wait)
        with socket.create_connection(("127.0.0.1", forwarder.port), timeout=30) as host:
            host.sendall(b"I have booted")
            assert waiting.wait(30)
            forwarder.close()
            gate.set()
            with contextlib.suppress(ConnectionResetError):
                assert host.recv(1) == b""
        controller.setblocking(False)
        with pytest.raises(BlockingIOError):
            controller.accept()
