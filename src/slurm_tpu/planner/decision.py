"""What the planner decides for one slice, and what it knows of the slice's surroundings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from slurm_tpu.core.actions import Action
from slurm_tpu.core.cloud import Location
from slurm_tpu.core.faults import Fault
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Reason
from slurm_tpu.core.records import PoolRecord, SliceRecord

SLURM_DELAY = 0.5
"""How soon to look again when the next move is Slurm's."""
CLOUD_DELAY = 3
"""The same when it is the cloud's, and no operation tells us when it has moved."""


@dataclass(frozen=True)
class Context:
    """The same for all slices of a pool."""

    now: float
    pool: PoolRecord = field(default_factory=PoolRecord)
    jobs: Mapping[str, Job] = field(default_factory=dict)
    jobs_pending: bool = False
    lacking_nodes: Sequence[Job] = ()
    """The pending jobs that would start now, if they had nodes."""
    dependents: Mapping[str, Sequence[Job]] = field(default_factory=dict)
    """By the name that their dependency gives a job."""
    message_timeout: float = 10
    unreadable: Mapping[Location, Fault] = field(default_factory=dict)
    creates_open_at: float = 0
    barred: Mapping[str, Reason] = field(default_factory=dict)
    """The zones in which a quota or the budget allows the pool no slice."""
    ceilings: Mapping[str, int] = field(default_factory=dict)
    """The zones in which the pool has a quota, each with the least."""
    pins: Mapping[SliceId, Location] = field(default_factory=dict)
    """In a multislice pool, the slices that tie all others to their zone."""


class Outcome(Enum):
    """What the fate of one slice says about its pool."""

    BOOTED = "booted"
    BOOT_FAILED = "boot failed"
    NO_CAPACITY = "no capacity"
    PERMANENT_ERROR = "permanent error"
    """Or one that we do not know. Either is believed only when it repeats."""


@dataclass(frozen=True)
class Decision:
    record: SliceRecord
    """It is stored before any action is taken."""
    actions: tuple[Action, ...] = ()
    note: str = ""
    """What the slice is waiting for."""
    comment: Reason | None = None
    """What a job's owner could not guess. It is left in the hosts' comment, for `why`."""
    problem: str = ""
    """Something that an admin should know, and that stays wrong after this reconcile."""
    due: float | None = None
    """When a hook must reconcile again. A slice with neither this nor `watch` has converged."""
    watch: bool = False
    """The cloud is at work, and a hook must poll it."""
    timer: float | None = None
    """When `sync` must reconcile again. No hook stays for this."""
    outcome: Outcome | None = None
    at_rest: bool = False
    """Nothing runs and nothing is wanted. What its hosts need depends on the health of the pool."""

    def preceded_by(self, *actions: Action) -> Decision:
        return replace(self, actions=(*actions, *self.actions)) if actions else self

    def followed_by(self, *actions: Action) -> Decision:
        return replace(self, actions=(*self.actions, *actions)) if actions else self

    def due_by(self, time: float) -> Decision:
        return replace(self, due=time if self.due is None else min(self.due, time))

    def with_timer(self, time: float) -> Decision:
        return replace(self, timer=time if self.timer is None else min(self.timer, time))
