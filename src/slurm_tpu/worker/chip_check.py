"""Checking the chips as each task ends, before Slurm hears of the end and can give the host another job.

The TaskEpilog looks for libtpu's errors as the job's user. A service of root's judges them and the chips.
"""

import json
import logging
import re
import socket
import socketserver
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from slurm_tpu.worker import chip_faults, chips, leftovers, libtpu_errors
from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.node import Node
from slurm_tpu.worker.processes import peer_of, stat_of

SOCKET = "/run/slurm-tpu/chips.socket"
_LONGEST_ERROR = 500
_LONGEST_CALL = 8192
_RELEASE_TIME = 5
"""For how many seconds a process that has just died may still hold a chip."""


def after_task(node: Node, job: int, stepd: int) -> None:
    """Returns when the service has done what there is to do."""
    machine = node.machine
    is_batch_script = ".batch]" in machine.read(f"/proc/{stepd}/cmdline")
    outputs = partial(_outputs, node, job) if is_batch_script else list
    error = libtpu_errors.find(machine, _start_of(machine, stepd), outputs)
    with socket.socket(socket.AF_UNIX) as service:
        service.connect(str(machine.path(SOCKET)))
        service.sendall(json.dumps([job, error[:_LONGEST_ERROR]]).encode() + b"\n")
        service.recv(1)


def _start_of(machine: Machine, pid: int) -> float:
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + stat_of(machine.path(f"/proc/{pid}")).began


def _outputs(node: Node, job: int) -> list[str]:
    """None after an earlier fault, whose error they may still hold."""
    with suppress(Failure):
        # The number of an array's last task shows the other tasks too.
        for shown in node.ask("scontrol", "show", "job", str(job)).split("\n\n"):
            if shown.startswith(f"JobId={job} ") and not chip_faults.NOTE.search(shown):
                return sorted(set(re.findall(r"^ *Std(?:Err|Out)=(/.*?) *$", shown, re.MULTILINE)))
    return []


def evidence(machine: Machine, error: str, sleep: Callable[[float], None] = time.sleep) -> str:
    """What shows that a chip is bad, or nothing. `error` is libtpu's, if it gave one."""
    if missing := chips.what_is_missing(machine):
        return missing
    if error and not libtpu_errors.is_about_opening(error):
        return "" if leftovers.chips_are_held(machine) else chip_faults.LIBTPU_SAID + error
    refusal = ""
    for _ in range(2 * _RELEASE_TIME if error else 0):
        if leftovers.chips_are_held(machine) or not (refusal := chips.why_one_cannot_be_opened(machine)):
            return ""
        sleep(0.5)
    return refusal


class Service(socketserver.UnixStreamServer):
    """One call at a time, so that no check finds a chip opened by another."""

    request_queue_size = 1024

    def __init__(self, node: Node) -> None:
        self.node, path = node, node.machine.path(SOCKET)
        path.unlink(missing_ok=True)
        super().__init__(str(path), _Call)
        path.chmod(0o666)


class _Call(socketserver.StreamRequestHandler):
    server: Service
    timeout = 2

    def handle(self) -> None:
        node = self.server.node
        uid = peer_of(self.request).uid
        try:
            job, error = json.loads(self.rfile.readline(_LONGEST_CALL))
            if found := evidence(node.machine, error):
                chip_faults.report(node, int(job), uid, found)
        except (Failure, OSError, ValueError, TypeError) as problem:  # Any job can send anything.
            logging.warning("cannot check the chips for uid %d: %s", uid, problem)
