"""When a waiting hook looks again, and what one pass leaves for the hooks that share it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from slurm_tpu.core.cloud import Place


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


def look_interval(age: float) -> float:
    """Refusals come early and are felt at once; a real create takes minutes, and each look costs quota."""
    if age < 5.5:
        return 2.0 if age < 1 else 1.0
    return 4.0 if age < 29.5 else 14.5


def next_look(waits: Iterable[Wait], looked_at: float) -> float | None:
    ages = [looked_at - wait.since for wait in waits if wait.since is not None]
    return looked_at + min(map(look_interval, ages)) if ages else None


def next_pass(waits: Iterable[Wait]) -> float | None:
    return min((wait.due for wait in waits if wait.due is not None), default=None)
