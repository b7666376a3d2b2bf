"""Actions as `scontrol` commands: as few as possible, in the only order that works."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from slurm_tpu.core import actions as do
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.hosts import OURS, for_slurm
from slurm_tpu.core.jobs import Job

PER_COMMAND = 2000
"""One argument holds 128 KiB, and a name has at most 63 characters."""

SEPARATOR = " | "

A = TypeVar("A", bound=do.Action)
H = TypeVar("H", bound=do.OnHosts)


class Command(NamedTuple):
    args: Sequence[str]
    actions: Sequence[do.Action]


def commands(actions: Sequence[do.Action]) -> Iterator[Command]:
    def of(kind: type[A]) -> list[A]:
        return [action for action in actions if type(action) is kind]

    # Addresses come first: slurmctld freezes when it ends a job whose nodes have none.
    yield from _addresses(of(do.Address))
    yield from _tellings(of(do.Tell))
    # Only `down` ends the job on every version, and only `power_down_force` calls SuspendProgram.
    yield from _on_hosts(of(do.PowerDown), "state=down", "reason=", OURS)
    yield from _on_hosts(of(do.PowerDown), "state=power_down_force", "reason=", OURS)
    yield from _on_hosts(of(do.Retire), "state=power_down_asap", "reason=", OURS)
    yield from _on_hosts(of(do.HandBack), "state=resume")
    yield from _on_hosts(of(do.Undrain), "state=undrain")
    yield from _on_hosts(of(do.Drain), "state=drain", "reason=")
    yield from _on_hosts(of(do.PowerUp), "state=power_up")
    yield from _on_jobs(of(do.Requeue), "requeue", "{}")
    yield from _on_jobs(of(do.Expedite), "update", "jobid={}", "starttime=now")
    yield from _on_hosts(of(do.Annotate), "", "comment=")


def _on_hosts(
    actions: Sequence[do.OnHosts], state: str, key: str = "", prefix: str = ""
) -> Iterator[Command]:
    groups: dict[str, list[do.OnHosts]] = defaultdict(list)
    for action in actions:
        groups[key and key + for_slurm(prefix + action.reason)].append(action)
    for text, group in groups.items():
        for batch in _batches(group):
            names = fold([host for action in batch for host in action.hosts])
            yield Command(("update", f"nodename={names}", *filter(None, (state, text))), batch)


def _addresses(actions: Sequence[do.Address]) -> Iterator[Command]:
    for batch in _batches(actions):
        # Early releases of 22.05 sort the names before they pair them with the addresses.
        pairs = [pair for action in batch for pair in zip(action.hosts, action.addresses, strict=True)]
        hosts, addresses = zip(*sorted(pairs, key=lambda pair: _naturally(pair[0])), strict=True)
        yield Command(("update", f"nodename={fold(hosts)}", f"nodeaddr={','.join(addresses)}"), batch)


def _naturally(name: str) -> list[str | int]:
    return [int(part) if position % 2 else part for position, part in enumerate(re.split(r"([0-9]+)", name))]


def _batches(actions: Iterable[H]) -> Iterator[list[H]]:
    """A slice is never split between two commands."""
    batch: list[H] = []
    size = 0
    for action in actions:
        if batch and size + len(action.hosts) > PER_COMMAND:
            yield batch
            batch, size = [], 0
        batch.append(action)
        size += len(action.hosts)
    if batch:
        yield batch


def _tellings(actions: Sequence[do.Tell]) -> Iterator[Command]:
    for action in {action.job.id: action for action in reversed(actions)}.values():
        job, text = action.job, for_slurm(OURS + action.reason)
        if job.holds_hosts and not job.batch:
            # `srun` and `salloc` are not requeued, and this is all that they get to see.
            yield Command(("notify", str(job.number), text), (action,))
        yield Command(("update", f"jobid={job.id}", f"admincomment={_after_the_sites(job, text)}"), (action,))


def _after_the_sites(job: Job, text: str) -> str:
    theirs = job.admin_comment.partition(OURS)[0].removesuffix(SEPARATOR)
    return theirs + SEPARATOR + text if theirs else text


def _on_jobs(actions: Sequence[do.OnJob], *template: str) -> Iterator[Command]:
    """One command for each job: a job that cannot be changed must not hold up the others."""
    for action in {action.job.id: action for action in actions}.values():
        yield Command([arg.format(action.job.id) for arg in template], (action,))
