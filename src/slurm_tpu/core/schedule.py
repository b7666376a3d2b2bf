"""When to reconcile again, and what one reconcile leaves for the processes that share it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from math import inf

from slurm_tpu.core.cloud import Location

POLL_SHARE = 1 / 6
"""Nobody knows how long a request will take, so each pause is this share of its age. Seeing its end late then
adds at most that share to its time, and the polls grow in number only with the logarithm of that time."""
SHORTEST_POLL = 0.5
"""A poll holds the lock, and this leaves others their turn."""
LONGEST_POLL = 10
"""The default `sync.interval`, so that a slow request needs no polls besides the reconciles of `sync`."""


@dataclass(frozen=True)
class Wait:
    """A slice that has not converged."""

    note: str
    due: float | None = None
    """When to reconcile, whatever happens in the cloud."""
    since: float | None = None
    """When the cloud began the work that is to be polled, if any."""
    location: Location | None = None
    operations: tuple[str, ...] = ()
    awaits_addresses: bool = False


@dataclass(frozen=True)
class Summary:
    started_at: float = 0
    polled_at: float = 0
    """When anyone last asked whether the cloud had moved on."""
    slurm_problem: str = ""
    waits: Mapping[str, Wait] = field(default_factory=dict)
    problems: Mapping[str, str] = field(default_factory=dict)
    """Like `waits`, by the slice's name."""
    timer: float | None = None
    """The next deadline, end of a cooldown or end of a grace. `sync` wakes for it."""
    spent: float = 0

    def waits_of(self, slices: Collection[str] | None) -> Mapping[str, Wait]:
        """Here and below, None means all slices."""
        return {name: wait for name, wait in self.waits.items() if slices is None or name in slices}

    def next_reconcile(self, slices: Collection[str] | None) -> float:
        return min((wait.due for wait in self.waits_of(slices).values() if wait.due is not None), default=inf)

    def next_poll(self, slices: Collection[str] | None) -> float:
        """The youngest request sets the schedule, and each poll serves them all."""
        starts = [wait.since for wait in self.waits_of(slices).values() if wait.since is not None]
        return self.polled_at + poll_pause(self.polled_at - max(starts)) if starts else inf


def poll_pause(age: float) -> float:
    """After a poll that found a request unfinished at this age."""
    return min(max(age * POLL_SHARE, SHORTEST_POLL), LONGEST_POLL)


def short_pause(age: float) -> float:
    """For something that should end in moments. The longer it has not, the less it is worth asking."""
    return min(max(age / 2, 0.25), LONGEST_POLL)
