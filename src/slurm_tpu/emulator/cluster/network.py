"""Ports and addresses for several Slurm daemons on one machine."""

import contextlib
import selectors
import socket
import threading
from collections.abc import Callable

Address = tuple[str, int]


def host_address() -> str | None:
    """Where Slurm listens when told not to listen everywhere, or None if that is not on this machine."""
    try:
        address = socket.gethostbyname(socket.gethostname())
        with socket.socket() as probe:
            probe.bind((address, 0))
    except OSError:
        return None
    return address


class Port:
    """A free port, which the kernel gives to nobody else while this is open. A daemon can still bind it."""

    def __init__(self) -> None:
        self._socket = socket.socket()
        self._socket.bind(("", 0))  # It never listens.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.number: int = self._socket.getsockname()[1]

    def close(self) -> None:
        self._socket.close()


def answers(address: Address) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(address) == 0


class Forwarder:
    """Passes connections on to `target`, which sees them come from `source`. The first waits for `gate`."""

    def __init__(self, listen: Address, target: Address, source: str, gate: Callable[[], object]) -> None:
        self._target, self._source, self._gate = target, source, gate
        self.used = threading.Event()
        """Set once a connection has ended."""
        self._closed = False
        self._listener = socket.create_server(listen, backlog=128)
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        """A connection that still waits for the gate is dropped, since a dead host cannot register."""
        self._closed = True
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # Wakes `accept`, as `close` would not.

    def _accept(self) -> None:
        with contextlib.suppress(OSError), self._listener:
            while True:
                client = self._listener.accept()[0]
                self._gate()
                self._gate = lambda: None
                if self._closed:
                    client.close()
                    return
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client: socket.socket) -> None:
        with (
            contextlib.suppress(OSError),
            client,
            socket.create_connection(self._target, source_address=(self._source, 0)) as server,
            selectors.PollSelector() as selector,
        ):
            peers = {client: server, server: client}
            for end, peer in peers.items():
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(end, selectors.EVENT_READ, (end, peer))
            while selector.get_map():
                for key, _ in selector.select():
                    end, peer = key.data
                    if data := end.recv(65536):
                        peer.sendall(data)
                    else:
                        peer.shutdown(socket.SHUT_WR)
                        selector.unregister(end)
        self.used.set()
