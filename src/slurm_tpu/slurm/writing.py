"""Actions as `scontrol` commands: as few as possible, in the only order that works."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from slurm_tpu.core import actions as do
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.hosts import OURS, for_slurm, with_our_note

PER_COMMAND = 2000
"""One argument holds 128 KiB, and a name has at most 63 characters."""

A = TypeVar("A", bound=do.Action)
H = TypeVar("H", bound=do.OnHosts)
J = TypeVar("J", bound=do.OnJob)


class Command(NamedTuple):
    args: Sequence[str]
    actions: Sequence[do.Action]


def address_commands(actions: Sequence[do.Action]) -> Iterator[Command]:
    """These come first: slurmctld freezes when it ends a job whose nodes have no address."""
    return _addresses([action for action in actions if isinstance(action, do.Address)])


def other_commands(actions: Sequence[do.Action]) -> Iterator[Command]:
    def of(kind: type[A]) -> list[A]:
        return [action for action in actions if type(action) is kind]

    yield from _tellings(of(do.Tell))
    # Only `down` ends the job on every version, and only `power_down_force` calls SuspendProgram.
    yield from _on_hosts(of(do.PowerDown), "state=down", _our_reason)
    yield from _on_hosts(of(do.PowerDown), "state=power_down_force", _our_reason)
    yield from _on_hosts(of(do.Retire), "state=power_down_asap", _our_reason)
    yield from _on_hosts(of(do.SetIdle), "state=idle")
    yield from _on_hosts(of(do.HandBack), "state=resume")
    yield from _on_hosts(of(do.Undrain), "state=undrain")
    yield from _on_hosts(of(do.Drain), "state=drain", _given_reason)
    yield from _on_hosts(of(do.SetFail), "state=fail", _given_reason)
    yield from _on_hosts(of(do.PowerDownAgain), "state=power_down")
    yield from _on_hosts(of(do.PowerUp), "state=power_up")
    for job in _once_each(of(do.Requeue)):
        yield Command(("requeue", job.job.id), (job,))
    for it in _once_each(of(do.SetDependency)):
        yield Command(("update", f"jobid={it.job.id}", f"dependency={it.dependency}"), (it,))
    for late in _once_each(of(do.Expedite)):
        yield Command(("update", f"jobid={late.job.id}", "starttime=now"), (late,))
    for pool in of(do.Recount):
        yield Command(("update", f"partitionname={pool.slice.pool}", f"minnodes={pool.min_nodes}"), (pool,))
    yield from _on_hosts(of(do.Annotate), "", lambda action: f"comment={action.reason}")


def _our_reason(action: do.Action) -> str:
    return f"reason={for_slurm(OURS + action.reason)}"


def _given_reason(action: do.Action) -> str:
    return f"reason={for_slurm(action.reason)}"


def _on_hosts(
    actions: Sequence[do.OnHosts], state: str, text_of: Callable[[do.Action], str] = lambda _: ""
) -> Iterator[Command]:
    groups: dict[str, list[do.OnHosts]] = defaultdict(list)
    for action in actions:
        groups[text_of(action)].append(action)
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
    for action in _once_each(actions):
        job = action.job
        if job.holds_hosts and not job.batch:
            # `srun` and `salloc` are not requeued, and this is all that they get to see.
            yield Command(("notify", str(job.number), for_slurm(OURS + action.reason)), (action,))
        comment = with_our_note(job.admin_comment, action.reason)
        yield Command(("update", f"jobid={job.id}", f"admincomment={comment}"), (action,))


def _once_each(actions: Sequence[J]) -> Iterable[J]:
    """Each job gets a command of its own, so that one which cannot be changed holds up no other."""
    return {action.job.id: action for action in reversed(actions)}.values()
