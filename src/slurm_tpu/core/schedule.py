"""When to reconcile again, and what one reconcile leaves for the processes that share it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from math import inf

from slurm_tpu.core.cloud import Location

EARLY_POLLS = (1, 3, 5, 6, 10.3, 14.6, 18.9, 23.2, 27.5, 31.8)
"""The ages of a request at which to poll the cloud. Create errors come early, and should show within 5 s."""
LATER_POLLS = 14.3
"""A real create takes minutes, and each poll costs quota."""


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
    has_addresses: bool = False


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
        if not starts:
            return inf
        early = (min(max(starts), self.polled_at) + age for age in EARLY_POLLS)
        return next((time for time in early if time > self.polled_at), self.polled_at + LATER_POLLS)


def short_pause(age: float) -> float:
    """For something that should end in moments. The longer it has not, the less it is worth asking."""
    return min(max(age / 2, 0.25), LATER_POLLS)
