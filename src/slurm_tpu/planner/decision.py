"""What the planner decides for one slice, and what it knows of the slice's surroundings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from slurm_tpu.core.actions import Action
from slurm_tpu.core.cloud import Place
from slurm_tpu.core.faults import Fault
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.records import PoolRecord, Record

SLURMS_TURN = 0.5
"""How soon to look again when the next move is Slurm's."""
LOOK_AGAIN = 3
"""The same for something that could not be seen, or that takes its own time."""


@dataclass(frozen=True)
class Scene:
    """The same for all slices of a pool."""

    now: float
    pool: PoolRecord
    jobs: Mapping[str, Job]
    unreadable: Mapping[Place, Fault]
    creates_open_at: float
    jobs_pending: bool = False
    message_timeout: float = 10
    dependents: Mapping[str, Sequence[Job]] = field(default_factory=dict)
    """By the name that their dependency gives a job."""
    pins: Mapping[SliceId, Place] | None = None
    """In a multislice pool, the slices that tie all others to their zone."""


class Lesson(Enum):
    """What the fate of one slice says about its pool."""

    BOOTED = "booted"
    BOOT_FAILED = "boot failed"
    NO_CAPACITY = "no capacity"
    INCURABLE = "incurable"


@dataclass(frozen=True)
class Step:
    record: Record
    """What to remember. It is stored before any action is taken."""
    actions: tuple[Action, ...] = ()
    note: str = ""
    """What the slice is waiting for."""
    public: bool = False
    """Whether the note is one that a job's owner could not guess, and so is left for `why`."""
    problem: str = ""
    """Something that an admin should know, and that stays wrong after this pass."""
    due: float | None = None
    """When a hook must run another pass. A slice with neither this nor `watch` is settled."""
    watch: bool = False
    """The cloud is at work, and a hook must wait for it."""
    lesson: Lesson | None = None
    resting: bool = False
    """Nothing runs and nothing is wanted. What its hosts need depends on the state of the pool."""

    def preceded_by(self, *actions: Action) -> Step:
        return replace(self, actions=(*actions, *self.actions)) if actions else self

    def followed_by(self, *actions: Action) -> Step:
        return replace(self, actions=(*self.actions, *actions)) if actions else self

    def due_by(self, time: float) -> Step:
        return replace(self, due=time if self.due is None else min(self.due, time))
