"""When a waiting hook looks again, and what one pass leaves for the hooks that share it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from slurm_tpu.core.cloud import Place

EARLY_LOOKS = (1, 3, 5, 6, 10.3, 14.6, 18.9, 23.2, 27.5, 31.8)
"""The ages of a request at which to look. Refusals come early, and should be felt within 5 s."""
LATER_LOOKS = 14.3
"""A real create takes minutes, and each look costs quota."""


@dataclass(frozen=True)
class Wait:
    """A slice that is not settled."""

    note: str
    due: float | None = None
    """When a pass is needed, whatever happens in the cloud."""
    since: float | None = None
    """When the cloud began the work that is to be watched, if any."""
    place: Place | None = None
    operations: tuple[str, ...] = ()
    registered: bool = False


@dataclass(frozen=True)
class LastPass:
    started_at: float = 0
    looked_at: float = 0
    """When anyone last asked whether the cloud had moved on."""
    slurm_problem: str = ""
    waits: Mapping[str, Wait] = field(default_factory=dict)
    problems: Mapping[str, str] = field(default_factory=dict)
    """Like `waits`, by the slice's name."""


def next_look(waits: Iterable[Wait], looked_at: float) -> float | None:
    """The youngest request sets the pace, and each look serves them all."""
    since = max((wait.since for wait in waits if wait.since is not None), default=None)
    if since is None:
        return None
    since = min(since, looked_at)
    return next((since + age for age in EARLY_LOOKS if since + age > looked_at), looked_at + LATER_LOOKS)


def brief_pause(age: float) -> float:
    """For something that should end in moments. The longer it has not, the less it is worth asking."""
    return min(max(age / 2, 0.25), LATER_LOOKS)


def next_pass(waits: Iterable[Wait]) -> float | None:
    return min((wait.due for wait in waits if wait.due is not None), default=None)
