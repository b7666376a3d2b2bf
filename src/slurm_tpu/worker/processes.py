"""What the kernel says of another process."""

import os
import socket
import struct
from pathlib import Path
from typing import NamedTuple


class Stat(NamedTuple):
    name: str
    has_exited: bool
    parent: int
    began: float
    """In seconds since the boot."""


class Peer(NamedTuple):
    pid: int
    uid: int


def stat_of(folder: Path) -> Stat:
    """`folder` is the process's in /proc. Raises OSError once it is gone."""
    # A process chooses its own name, which may have spaces and brackets.
    name, _, rest = os.fsdecode((folder / "stat").read_bytes()).partition("(")[2].rpartition(")")
    fields = rest.split()
    return Stat(name, fields[0] in "ZX", int(fields[1]), int(fields[19]) / os.sysconf("SC_CLK_TCK"))


def peer_of(connection: socket.socket) -> Peer:
    """The process at the other end of a Unix socket."""
    pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return Peer(pid, uid)
