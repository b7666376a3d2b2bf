"""What the cloud holds, in words that are the same for every API."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from slurm_tpu.core.faults import Fault


class Location(NamedTuple):
    """Where a slice can be. The planner passes `api` along and never looks at it."""

    api: str
    zone: str


class Ref(NamedTuple):
    location: Location
    name: str


class Phase(Enum):
    UNFINISHED = "unfinished"
    """Some of its parts exist. Another create adds the next; a delete removes the next."""
    QUEUED = "queued"
    """Waiting for capacity, and not billed."""
    CREATING = "creating"
    READY = "ready"
    REPAIRING = "repairing"
    STOPPING = "stopping"
    STOPPED = "stopped"
    STARTING = "starting"
    LOST = "lost"
    """It had capacity, which was taken away for good. Only a delete helps."""
    FAILED = "failed"
    """It never got capacity and never will; `fault` says why. Only a delete helps."""
    DELETING = "deleting"


ALIVE = (Phase.CREATING, Phase.STARTING, Phase.READY, Phase.REPAIRING)
"""The phases in which a worker may be running."""
IN_TRANSITION = (Phase.CREATING, Phase.STARTING, Phase.STOPPING, Phase.DELETING)
"""While a listing shows one of these, polling the slice's operation would only say the same."""


@dataclass(frozen=True)
class CloudSlice:
    """One slice, ours or not, with whatever belongs to it: a queued request, a template, a policy."""

    ref: Ref
    phase: Phase
    state: str = ""
    """The cloud's own word for the phase, such as PREEMPTED."""
    labels: Mapping[str, str] = field(default_factory=dict)
    created: float | None = None
    addresses: tuple[str, ...] = ()
    """One for each worker, in worker order; empty until all that the cloud lists have one."""
    accelerator: str = ""
    runtime: str = ""
    fault: Fault | None = None
    """Why it is FAILED, or still QUEUED."""
    maintenance: str = ""
    """When upcoming maintenance starts, if any is announced."""
    health: str = ""
    """The cloud's own word for its health, where the API has one."""
    symptoms: tuple[str, ...] = ()
    """What the cloud has seen go wrong on its hosts."""
    unhealthy: bool = False
    """Its health says that it should take no more jobs."""
    cause_pending: bool = False
    """It is LOST, but the cloud is still taking it down. Only then will it say whether its create failed."""
    labels_lost: bool = False
    """It is a queued request for one slice of this name, and shows no labels at all. Google may have dropped
    them, so it is ours if we have a record of sending it."""
    parts: tuple[str, ...] = ()
    """The names of the resources that it consists of. Only its backend interprets them."""

    @property
    def name(self) -> str:
        return self.ref.name

    @property
    def zone(self) -> str:
        return self.ref.location.zone

    @property
    def shown_state(self) -> str:
        return self.state or self.phase.name

    def age(self, now: float) -> int | None:
        """In whole seconds. The cloud's clock may be ahead of ours."""
        return max(int(now - self.created), 0) if self.created else None


@dataclass(frozen=True)
class Listing:
    slices: tuple[CloudSlice, ...] = ()
    unreadable: Mapping[Location, Fault] = field(default_factory=dict)
    """Locations where absence from `slices` proves nothing."""

    @property
    def problems(self) -> list[str]:
        return [cannot_list(location, fault) for location, fault in self.unreadable.items()]


def cannot_list(location: Location, fault: Fault) -> str:
    return f"cannot list {location.zone}: {fault}"


@dataclass(frozen=True)
class Progress:
    """Where a request stands: under way (`operations`), refused or failed (`fault`), or else done."""

    operations: tuple[str, ...] = ()
    fault: Fault | None = None
    short: bool = False
    """The operations start and stop no VM: they end in moments, and the next step is waiting."""
    unreadable: bool = False
    """The fault is that we may not read the operation."""
