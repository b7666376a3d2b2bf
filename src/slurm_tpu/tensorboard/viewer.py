"""TensorBoard viewers: what makes two the same, and where and for how long one may run."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from slurm_tpu.core.errors import UsageError

DEFAULT_MINUTES = 8 * 60
DEFAULT_MEGABYTES = 4096


@dataclass(frozen=True)
class Partition:
    name: str
    is_default: bool = False
    max_minutes: int | None = None
    cpu_node_megabytes: int = 0
    """The memory of its largest node that is not a TPU host. 0 if it has none; 1 if the site gives none."""
    tpu_nodes: tuple[str, ...] = ()
    """Hostlists."""


@dataclass(frozen=True)
class Request:
    """What the user asks of a new viewer's job. None leaves it to us."""

    partition: str | None = None
    minutes: int | None = None
    megabytes: int | None = None


@dataclass(frozen=True)
class Viewer:
    job: int
    state: str
    reason: str = ""
    address: str = ""
    port: int | None = None
    """Known once the job has started and chosen it."""

    @property
    def alive(self) -> bool:
        return self.state in ("PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "STOPPED")

    @property
    def endpoint(self) -> str:
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"


def job_name(logdir: str) -> str:
    """Slurm's queue is the only record of a viewer, and this name is the key."""
    return f"tensorboard-{hashlib.sha256(os.fsencode(logdir)).hexdigest()[:12]}"


def complete(asked: Request, partitions: Sequence[Partition]) -> Request:
    partition = _partition(partitions, asked.partition)
    # At a site with no default, a job that names no memory takes all of the node's.
    share = min(DEFAULT_MEGABYTES, partition.cpu_node_megabytes // 2) or None
    return Request(partition.name, _minutes(partition, asked.minutes), asked.megabytes or share)


def _partition(partitions: Sequence[Partition], asked: str | None) -> Partition:
    """The one asked for, else the default, else the only one with ordinary nodes."""
    usable = {partition.name: partition for partition in partitions if partition.cpu_node_megabytes}
    if not usable:
        raise UsageError("a viewer never runs on a TPU, and this cluster shows no other nodes")
    if asked is None:
        fitting = [each for each in usable.values() if each.is_default or len(usable) == 1]
        if fitting:
            return fitting[0]
        problem = "the cluster has no default partition for CPU jobs"
    elif asked in usable:
        return usable[asked]
    elif any(partition.name == asked and partition.tpu_nodes for partition in partitions):
        problem = f"{asked} is a TPU partition, and a viewer never runs on a TPU"
    else:
        problem = f"there is no partition {asked!r} with nodes"
    raise UsageError(f"{problem}; give --partition {' or '.join(usable)}")


def _minutes(partition: Partition, asked: int | None) -> int:
    """Slurm would leave a job that asks for too long in the queue for ever."""
    if asked is None:
        return min(DEFAULT_MINUTES, partition.max_minutes or DEFAULT_MINUTES)
    if partition.max_minutes and asked > partition.max_minutes:
        raise UsageError(f"{partition.name} allows {partition.max_minutes} minutes; give a shorter --time")
    return asked


def minutes_in(text: str) -> int | None:
    """A time in one of sbatch's forms, rounded up. None for no limit, and for anything else."""
    match = re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,6}(?::\d{1,6}){0,2})", text)
    if not match:
        return None
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    seconds = 86400 * int(match[1] or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False))
    return -(-seconds // 60) or None
