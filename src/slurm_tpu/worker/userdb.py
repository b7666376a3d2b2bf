"""Names for jobs' users and groups, where Slurm was built without nss_slurm.

Each job step is told its owner's entries, and `scontrol getent` prints them. This serves them through
systemd's User/Group Record Lookup API, which the image's nss-systemd asks about whatever /etc/passwd lacks.
"""

import json
import logging
import socketserver
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.node import Node

SERVICE = "slurm-tpu"
SOCKET = f"/run/systemd/userdb/{SERVICE}"
BYPASS = f"SYSTEMD_BYPASS_USERDB={SERVICE}"
"""For the environment of Slurm's daemons and of this service, which would otherwise wait for each other."""

_API = "io.systemd.UserDatabase"
_LONGEST_CALL = 4096
_TIMEOUT = 10

_Json = dict[str, Any]


class Directory:
    """It remembers each user and group until the host reboots."""

    def __init__(self, node: Node) -> None:
        self._node, self._lock = node, threading.Lock()
        self._users: dict[int, _Json] = {}
        self._groups: dict[int, _Json] = {}

    def answer(self, call: _Json) -> _Json:
        asked = call.get("parameters", {})
        record = None
        if call.get("method") == f"{_API}.GetUserRecord":
            record = self._find(self._users, {key: asked[key] for key in ("uid", "userName") if key in asked})
        elif call.get("method") == f"{_API}.GetGroupRecord":
            record = self._find(
                self._groups, {key: asked[key] for key in ("gid", "groupName") if key in asked}
            )
        if not record:
            return {"error": f"{_API}.NoRecordFound", "parameters": {}}
        return {"parameters": {"record": record | {"service": SERVICE}, "incomplete": False}}

    def _find(self, records: dict[int, _Json], wanted: _Json) -> _Json | None:
        def known() -> _Json | None:
            return next((it for it in list(records.values()) if wanted.items() <= it.items()), None)

        if not wanted:  # A request to list them all.
            return None
        if not known():
            with self._lock:
                self._learn()
        return known()

    def _learn(self) -> None:
        try:
            lines = self._node.ask("scontrol", "getent", self._node.name).splitlines()
        except Failure as error:
            logging.warning("cannot ask the job steps for their users: %s", error)
            return
        for row in (line.split(":") for line in lines):
            if len(row) >= 7 and row[2].isdecimal() and row[3].isdecimal():
                uid, name = int(row[2]), self._unshared(row[0], row[2], "/etc/passwd")
                places = {"homeDirectory": row[-2], "shell": row[-1]}
                self._users[uid] = {"userName": name, "uid": uid, "gid": int(row[3])} | {
                    key: path for key, path in places.items() if path.startswith("/")
                }
            elif len(row) == 4 and row[2].isdecimal():
                gid = int(row[2])
                self._groups[gid] = {"groupName": self._unshared(row[0], row[2], "/etc/group"), "gid": gid}

    def _unshared(self, name: str, number: str, file: str) -> str:
        """sudo goes by names, so a job must not take that of one of the image's own accounts or groups."""
        local = {line.partition(":")[0] for line in self._node.machine.read(file).splitlines()}
        return f"{name}-{number}" if name in local else name


class Server(socketserver.ThreadingUnixStreamServer):
    """Varlink: each message is a JSON object followed by a zero byte."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, node: Node) -> None:
        self.directory, socket = Directory(node), node.machine.path(SOCKET)
        socket.parent.mkdir(parents=True, exist_ok=True)
        socket.unlink(missing_ok=True)
        super().__init__(str(socket), _Connection)
        socket.chmod(0o666)


class _Connection(socketserver.BaseRequestHandler):
    server: Server

    def handle(self) -> None:
        self.request.settimeout(_TIMEOUT)
        with suppress(OSError, ValueError, TypeError, AttributeError):  # Any job can send anything.
            for call in self._calls():
                self.request.sendall(json.dumps(self.server.directory.answer(call)).encode() + b"\0")

    def _calls(self) -> Iterator[_Json]:
        pending = b""
        while len(pending) < _LONGEST_CALL and (received := self.request.recv(_LONGEST_CALL)):
            *whole, pending = (pending + received).split(b"\0")
            yield from map(json.loads, whole)
