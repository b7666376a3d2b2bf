"""The watcher that turns a preemption notice into time to checkpoint, and then into a requeue.

A host with a notice drains its node, calls the first host of its job, and goes down when that hangs up or the
time is over. The first host, which may be on another slice, does the rest: see `grace`.
"""

import logging
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from slurm_tpu.worker import grace, tasks
from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.metadata import Metadata
from slurm_tpu.worker.node import Node
from slurm_tpu.worker.retry import persist
from slurm_tpu.worker.runs import REASON, Run, is_up, runs_here, with_notice

__all__ = ["PORT", "REASON", "watch"]

PORT = 6821
_SHUTDOWN_GRACE = 25
"""Google gives a VM that shuts down 30 s at most. The rest is for telling Slurm."""
_LAST_TRIES = 10


def watch(metadata: Metadata, node: Node, address: tuple[str, int] = ("", PORT)) -> None:
    """Returns when the node is down after a notice, or after SIGTERM."""
    watcher = _Watcher(node, address)
    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        watcher.listen()
        metadata.wait_for("preempted", "TRUE")
        signal.signal(signal.SIGTERM, lambda *_: watcher.end_within(_SHUTDOWN_GRACE))
        watcher.end_within(node.notice + _SHUTDOWN_GRACE)
    except KeyboardInterrupt:
        # systemd holds the jobs' SIGTERM back until we exit.
        watcher.end_within(_SHUTDOWN_GRACE)
        if not (_has_notice(metadata) or _shuts_down_under_a_job(node)):
            return
    watcher.leave()


class _Watcher:
    def __init__(self, node: Node, address: tuple[str, int]) -> None:
        self._node, self._address = node, address
        self._ends = float("inf")
        self._lock = threading.Lock()
        self._graces: dict[int, threading.Thread] = {}

    def end_within(self, seconds: float) -> None:
        self._ends = min(self._ends, time.time() + seconds)

    # This host has a notice.

    def leave(self) -> None:
        logging.info("preemption notice: %.0f s are left", self._ends - time.time())
        announced = self._ends
        try:
            runs = persist(self._drain, (time.time() + self._ends) / 2)
            waits = [self._grace_from_first_host(run) for run in runs if run.state == "RUNNING"]
        except Failure as error:
            logging.warning("going on without the controller: %s", error)
            for job in tasks.batch_jobs(self._node):
                self._grace(Run(job, "", "RUNNING", self._node.name, self._node.name, batch=True))
            # Another host may have signalled our tasks, and our exit would let the shutdown kill them.
            waits, announced = [_thread(lambda: time.sleep(max(self._ends - time.time(), 0)))], 0
        while time.time() < self._ends and any(it.is_alive() for it in waits):
            time.sleep(0.05)
            if announced != (ends := self._ends):
                with suppress(Failure):
                    self._drain()
                    announced = ends
        persist(self._go_down, self._ends + _LAST_TRIES)

    def _drain(self) -> list[Run]:
        """Returns the jobs, which no other can join any more."""
        if self._is_up():
            until = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(self._ends))
            self._update("state=drain", f"reason={REASON} until {until}")
        return runs_here(self._node)

    def _go_down(self) -> None:
        if self._is_up():
            self._update("state=down", f"reason={REASON}")

    def _is_up(self) -> bool:
        """Once it is down, its reason may be the controller's, which must stay."""
        rows = self._node.rows("sinfo", "-N", f"--nodes={self._node.name}", "-OStateComplete:|")
        return all(is_up(row[0]) for row in rows)

    def _update(self, *changes: str) -> None:
        self._node.ask("scontrol", "update", f"nodename={self._node.name}", *changes)

    def _grace_from_first_host(self, run: Run) -> threading.Thread:
        return self._grace(run) if run.first_host == self._node.name else _thread(partial(self._call, run))

    def _call(self, run: Run) -> None:
        """Unanswered, the job gets no time: nothing could keep its exit from counting as its end."""
        listing = partial(self._node.rows, "sinfo", "-N", f"--nodes={run.first_host}", "-o%o|")
        for (address,) in persist(listing, self._ends)[:1]:
            with socket.create_connection((address, self._address[1]), timeout=5) as call:
                call.settimeout(max(self._ends - time.time(), 1))
                call.recv(1)

    # This host is the first of a job.

    def listen(self) -> None:
        try:
            server = socket.create_server(self._address, backlog=1024)
        except OSError as error:
            logging.warning("a notice on another host will give this one's job no time: %s", error)
        else:
            _thread(partial(self._answer, server))

    def _answer(self, server: socket.socket) -> None:
        """A call says nothing but "look". Only Slurm is believed, so it does not matter who calls."""
        while True:
            call = server.accept()[0]
            graces = [it for it in list(self._graces.values()) if it.is_alive()]
            with suppress(Failure):
                graces = graces or persist(self._graces_due, time.time() + _SHUTDOWN_GRACE)
            _thread(partial(_hang_up_after, call, graces))

    def _graces_due(self) -> list[threading.Thread]:
        node = self._node
        ours = (it for it in runs_here(node) if (it.state, it.first_host) == ("RUNNING", node.name))
        return [self._grace(run) for run in ours if with_notice(node, run.hosts)]

    def _grace(self, run: Run) -> threading.Thread:
        """One for each run, however many hosts have a notice."""
        ends = min(self._ends, time.time() + self._node.notice + _SHUTDOWN_GRACE)
        with self._lock:
            if not (run.number in self._graces and self._graces[run.number].is_alive()):
                self._graces[run.number] = _thread(partial(grace.give, self._node, run, ends))
            return self._graces[run.number]


def _thread(work: Callable[[], object]) -> threading.Thread:
    def run() -> None:
        try:
            work()
        except (Failure, OSError) as error:
            logging.warning("%s", error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def _hang_up_after(call: socket.socket, graces: list[threading.Thread]) -> None:
    with call:
        for thread in graces:
            thread.join()


def _has_notice(metadata: Metadata) -> bool:
    """The shutdown can overtake the notice."""
    with suppress(Failure):
        return metadata.get("preempted") == "TRUE"
    return False


def _shuts_down_under_a_job(node: Node) -> bool:
    """Host maintenance, and the end of a flex-start run or a reservation, need not set `preempted`."""
    with suppress(Failure):
        state = node.machine.run("systemctl", "show", "--property=SystemState", "--value", timeout=5)
        return state == "stopping" and bool(tasks.batch_jobs(node) or node.jobs(here=True))
    return False
