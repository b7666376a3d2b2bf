"""Actions as `scontrol` commands: as few as possible, in the only order that works."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from slurm_tpu.core import actions as do
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.hosts import PARKED
from slurm_tpu.core.reasons import in_comment

PER_COMMAND = 2000
"""One argument holds 128 KiB, and a name has at most 63 characters."""

A = TypeVar("A", bound=do.Action)
H = TypeVar("H", bound=do.OnHosts)
J = TypeVar("J", bound=do.OnJob)


class Command(NamedTuple):
    args: Sequence[str]
    actions: Sequence[do.Action]


def first_commands(actions: Sequence[do.Action]) -> Iterator[Command]:
    """What must be in place before a host goes down.

    slurmctld freezes when it ends a job whose nodes have no address, and ends for good one that may not be
    requeued.
    """
    yield from _addresses([action for action in actions if isinstance(action, do.SetAddress)])
    yield from (_update_job(it, it.command) for it in actions if isinstance(it, do.AllowRequeue))


def other_commands(actions: Sequence[do.Action]) -> Iterator[Command]:
    def of(kind: type[A]) -> list[A]:
        return [action for action in actions if type(action) is kind]

    for action in _once_each(of(do.SetAdminComment)):
        job = action.job
        if job.holds_hosts and not job.batch:
            # `srun` and `salloc` are not requeued, and this is all that they get to see.
            yield _notify(action)
        yield _update_job(action, f"admincomment={in_comment(job.admin_comment, action.reason)}")
    # Only `down` ends the job on every version, and only `power_down_force` calls SuspendProgram.
    yield from _update_hosts(of(do.PowerDownForce), lambda it: ("state=down", _reason(it)))
    for kind in (do.PowerDownForce, do.PowerDownAsap):
        yield from _update_hosts(of(kind), lambda it: (it.command, _reason(it)))
    for to_service in (do.SetIdle, do.ResumeNodes, do.Undrain):
        yield from _update_hosts(of(to_service), lambda it: (it.command,))
    for out_of_service in (do.Drain, do.SetFail):
        yield from _update_hosts(of(out_of_service), lambda it: (it.command, _reason(it)))
    # `state=resume` has just set their address back to their name.
    for batch in _batches(of(do.Park)):
        hosts = [host for action in batch for host in action.hosts]
        yield Command(
            ("update", f"nodename={fold(hosts)}", f"nodeaddr={','.join([PARKED] * len(hosts))}"), batch
        )
    for power in (do.PowerDownAgain, do.PowerUp):
        yield from _update_hosts(of(power), lambda it: (it.command,))
    yield from (Command(("requeue", it.job.id), (it,)) for it in _once_each(of(do.Requeue)))
    yield from (_update_job(it, f"dependency={it.dependency}") for it in _once_each(of(do.SetDependency)))
    for change in (do.ForbidRequeue, do.ClearBeginTime):
        yield from (_update_job(it, it.command) for it in _once_each(of(change)))
    yield from (_update_job(it, f"starttime=now+{it.seconds}") for it in _once_each(of(do.Postpone)))
    yield from (Command(("uhold", it.job.id), (it,)) for it in _once_each(of(do.Hold)))
    for pool in of(do.Recount):
        yield Command(("update", f"partitionname={pool.slice.pool}", f"minnodes={pool.min_nodes}"), (pool,))
    yield from _update_hosts(of(do.SetComment), lambda it: (f"comment={it.comment}",))
    yield from map(_notify, of(do.Notify))


def _reason(action: do.Action) -> str:
    return f"reason={action.reason.for_slurm()}"


def _notify(action: do.OnJob) -> Command:
    return Command(("notify", str(action.job.number), action.reason.for_slurm()), (action,))


def _update_job(action: do.OnJob, change: str) -> Command:
    return Command(("update", f"jobid={action.job.id}", change), (action,))


def _update_hosts(actions: Sequence[H], changes_of: Callable[[H], tuple[str, ...]]) -> Iterator[Command]:
    groups: dict[tuple[str, ...], list[H]] = defaultdict(list)
    for action in actions:
        groups[changes_of(action)].append(action)
    for changes, group in groups.items():
        for batch in _batches(group):
            names = fold([host for action in batch for host in action.hosts])
            yield Command(("update", f"nodename={names}", *changes), batch)


def _addresses(actions: Sequence[do.SetAddress]) -> Iterator[Command]:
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


def _once_each(actions: Sequence[J]) -> Iterable[J]:
    """Each job gets a command of its own, so that one which cannot be changed holds up no other."""
    return {action.job.id: action for action in reversed(actions)}.values()
