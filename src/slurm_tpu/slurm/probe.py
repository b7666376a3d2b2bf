"""Asking workers directly whether a slurmd is alive on them."""

import errno
import selectors
import socket
import time
from collections.abc import Collection
from contextlib import ExitStack

from slurm_tpu.core.batches import batched

Endpoint = tuple[str, int]

TIMEOUT = 2.0
_AT_ONCE = 400


def answering(endpoints: Collection[Endpoint]) -> set[Endpoint]:
    """Those that accept a connection. Nothing is sent, and no name is looked up."""
    return {found for batch in batched(list(endpoints), _AT_ONCE) for found in _connect(batch)}


def _connect(endpoints: Collection[Endpoint]) -> list[Endpoint]:
    answered = []
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        for endpoint in endpoints:
            try:
                family, kind, _, _, address = socket.getaddrinfo(
                    *endpoint, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST
                )[0]
            except socket.gaierror:
                continue
            connection = stack.enter_context(socket.socket(family, kind))
            connection.setblocking(False)
            if connection.connect_ex(address) in (0, errno.EINPROGRESS):
                selector.register(connection, selectors.EVENT_WRITE, (connection, endpoint))

        deadline = time.monotonic() + TIMEOUT
        while selector.get_map() and (left := deadline - time.monotonic()) > 0:
            for key, _ in selector.select(left):
                connection, endpoint = key.data
                selector.unregister(connection)
                if connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == 0:
                    answered.append(endpoint)
    return answered
