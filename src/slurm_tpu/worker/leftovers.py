"""What ended jobs leave behind: processes that escaped Slurm, and libtpu's lock."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from slurm_tpu.worker import chips
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.node import Job, Node
from slurm_tpu.worker.processes import stat_of
from slurm_tpu.worker.settings import FIRST_USER_UID

_CLOCK_SKEW = 60
_ROUNDS = 30


class Process(NamedTuple):
    pid: int
    parent: int
    uid: int
    name: str
    began: float


def clear(node: Node, kill: Callable[[int], None]) -> None:
    """Raises Failure, having killed nothing more, when the controller cannot say which jobs are alive."""
    machine = node.machine
    # In rounds, since a process may fork before it dies, and takes a moment to let go of the chips.
    killed: set[Process] = set()
    for _ in range(_ROUNDS):
        strays = _strays(machine)
        dying = killed.intersection(strays)
        if not dying:
            dying = _abandoned(node, strays).intersection(_processes(machine))
            if not dying:
                break
            for process in dying:
                logging.info(
                    "killing %r, pid %d of uid %d: its job is over", process.name, process.pid, process.uid
                )
                with suppress(ProcessLookupError):
                    kill(process.pid)
            killed |= dying
        time.sleep(0.1)
    lock = machine.path(chips.LOCK)
    if os.path.lexists(lock) and not any(chips.LOCK in _open_files(machine, p) for p in _processes(machine)):
        logging.info("removing %s, which no process has open", chips.LOCK)
        lock.unlink(missing_ok=True)


def chips_are_held(machine: Machine) -> bool:
    return any(_holds_tpu(machine, process) for process in _processes(machine))


def _strays(machine: Machine) -> list[Process]:
    """Users' processes that do not descend from a slurmstepd."""
    by_pid = {process.pid: process for process in _processes(machine)}

    def in_a_step(process: Process | None) -> bool:
        while process and (process.name, process.uid) != ("slurmstepd", 0):
            process = by_pid.get(process.parent)
        return process is not None

    return [it for it in by_pid.values() if it.uid >= FIRST_USER_UID and not in_a_step(it)]


def _abandoned(node: Node, strays: list[Process]) -> set[Process]:
    machine, abandoned = node.machine, set()
    job_ids = {process: job_id for process in strays if (job_id := _job_id(machine, process))}
    if job_ids:
        jobs = {job.id: job for job in node.jobs(here=False)}
        abandoned = {process for process, job_id in job_ids.items() if _outlived(process, jobs.get(job_id))}
    # A process may have cleared its environment. If its uid has no local account, Slurm started it.
    local = set(machine.accounts().values())
    holders = [p for p in strays if p not in job_ids and p.uid not in local and _holds_tpu(machine, p)]
    if holders:
        owners = {job.uid for job in node.jobs(here=True)}
        abandoned |= {process for process in holders if process.uid not in owners}
    return abandoned


def _outlived(process: Process, job: Job | None) -> bool:
    """A requeued job keeps its number, but not the processes of its earlier run."""
    return job is None or (job.restarts > 0 and process.began < job.started - _CLOCK_SKEW)


def _processes(machine: Machine) -> Iterator[Process]:
    booted = int(machine.read("/proc/stat").partition("\nbtime ")[2].split()[0])
    for folder in machine.root.glob("proc/[0-9]*"):
        with suppress(OSError):  # It has just ended.
            stat = stat_of(folder)
            uid = int((folder / "status").read_bytes().partition(b"\nUid:")[2].split()[0])
            if not stat.has_exited:
                yield Process(int(folder.name), stat.parent, uid, stat.name, booted + stat.began)


def _job_id(machine: Machine, process: Process) -> int | None:
    with suppress(OSError):
        environment = machine.path(f"/proc/{process.pid}/environ").read_bytes()
        if match := re.search(rb"(?:^|\0)SLURM_JOB_ID=(\d{1,10})\0", environment):
            return int(match[1])
    return None


def _holds_tpu(machine: Machine, process: Process) -> bool:
    return any(file == chips.LOCK or chips.DEVICE.fullmatch(file) for file in _open_files(machine, process))


def _open_files(machine: Machine, process: Process) -> Iterator[str]:
    descriptors: list[Path] = []
    with suppress(OSError):
        descriptors = list(machine.path(f"/proc/{process.pid}/fd").iterdir())
    for descriptor in descriptors:
        with suppress(OSError):
            yield str(descriptor.readlink())
