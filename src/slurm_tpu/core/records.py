"""What the ledger remembers, because neither Slurm nor the cloud does.

These classes are stored field by field. A new field needs a default, and no field may be renamed.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from slurm_tpu.core.cloud import Place, Progress
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.rate_limit import Throttle

LONGEST_BACKOFF = 60
LANDING_TIME = 60
"""How long after it was sent a request that got no answer may still take effect."""

OPERATION_PATIENCE = 3600
"""After this, an operation that has not ended holds nothing up: the listing alone decides."""

_NO_REPLY = Fault(Cause.UNKNOWN, "the request was interrupted")


class Verb(Enum):
    CREATE = "create"
    DELETE = "delete"
    START = "start"
    STOP = "stop"


@dataclass(frozen=True)
class Call:
    """The latest request to the cloud about a slice. It is stored before it is sent, as unanswered."""

    verb: Verb
    sent_at: float
    tries: int = 1
    operations: tuple[str, ...] = ()
    fault: Fault | None = _NO_REPLY
    accepted: bool = False
    """If so, `fault` is the operation's and not the request's."""
    brief: bool = False

    def answered(self, progress: Progress) -> Call:
        accepted = self.accepted or progress.fault is None
        brief = self.brief or progress.brief
        return Call(self.verb, self.sent_at, self.tries, progress.operations, progress.fault, accepted, brief)

    @property
    def retry_at(self) -> float:
        if self.fault is None:
            return self.sent_at
        # A throttled create waits for the limiter that all of them share, and needs no backoff of its own.
        limited = self.verb is Verb.CREATE and self.fault.cause is Cause.THROTTLED and not self.accepted
        backoff = 1 if limited else min(2.0 ** min(self.tries - 1, 10), LONGEST_BACKOFF)
        # The clock's microseconds are as good as a random number, and keep the planner pure.
        jitter = 0.75 + self.sent_at * 1000 % 1 / 4
        return self.sent_at + max(backoff * jitter, self.fault.retry_after or 0)

    @property
    def surely_failed(self) -> bool:
        return self.fault is not None and (self.accepted or self.fault.cause is not Cause.UNKNOWN)

    @property
    def succeeded(self) -> bool:
        return self.fault is None and not self.operations

    def under_way(self, now: float) -> bool:
        return bool(self.operations) and now < self.sent_at + OPERATION_PATIENCE

    def may_yet_create(self, now: float) -> bool:
        landing = self.fault is not None and not self.surely_failed and now < self.sent_at + LANDING_TIME
        return self.verb is Verb.CREATE and (self.under_way(now) or landing)


@dataclass(frozen=True)
class Refusal:
    """A zone's definite no."""

    zone: str
    fault: Fault


@dataclass(frozen=True)
class Attempt:
    """One request of Slurm's for a slice, from power-up to power-down."""

    wanted_at: float
    for_job: bool = False
    """Otherwise the slice is static, or an admin powered it up."""
    abandoned_at: float | None = None
    place: Place | None = None
    placed_at: float = 0
    """When the attempt turned to `place`."""
    orders: int = 0
    """How many creates have ended without a slice. Request ids must differ from one to the next."""
    not_before: float = 0
    refusals: tuple[Refusal, ...] = ()
    granted_at: float | None = None
    """When the slice got capacity, which starts the boot deadline."""
    registered: bool = False
    """Slurm has been given the workers' addresses."""
    up: bool = False
    """Every slurmd has registered."""


@dataclass(frozen=True)
class Run:
    """One run of a job. A requeue starts another."""

    job: str
    restarts: int
    started_at: float | None = None
    """None while its slice boots."""


@dataclass(frozen=True)
class Dependent:
    """A job that waits for a run to end. Slurm forgets this when the run ends, even if it is requeued."""

    number: int
    dependency: str


@dataclass(frozen=True)
class Casualty:
    """A run that a failed slice ended, followed until its job is ready to run again."""

    run: Run
    reason: str
    until: float
    revive: bool = False
    """The slice was lost, so a crash was not the job's own fault."""
    noticed_at: float | None = None
    """From this time on even a clean exit was caused by the loss."""
    not_before: float = 0
    """Until then slurmctld may still be trying to launch the run, and its failure would end the next."""
    dependents: tuple[Dependent, ...] = ()


@dataclass(frozen=True)
class Record:
    """All that is remembered of one slice. The empty record is not stored."""

    place: Place | None = None
    """Where the slice is, or may be. Only a 404 there clears it."""
    attempt: Attempt | None = None
    call: Call | None = None
    spoiled: str = ""
    """Why what exists in the cloud must be deleted rather than used or stopped."""
    failed: str = ""
    """Why the slice was failed, as its jobs are told."""
    quiet_at: float = 0
    """When slurmctld stops repeating its order to kill the jobs of a slice that failed under them."""
    released: bool = False
    """Slurm or an admin has let it go, so it is deleted without an orphan's grace."""
    ending_at: float | None = None
    """When we began to delete or stop it."""
    orphaned_at: float | None = None
    silent_at: float | None = None
    """Since when no probe of this orphan has been answered."""
    repairing_at: float | None = None
    outlived: float = 0
    """When the latest job ended that the slice was seen to outlive, and so cannot have harmed."""
    runs: tuple[Run, ...] = ()
    """Slurm forgets a requeued job's nodes, so this is how we know whom it requeued."""
    dependents: tuple[Dependent, ...] = ()
    casualties: tuple[Casualty, ...] = ()
    drains: tuple[tuple[str, str], ...] = ()
    """An admin's drains, as host and reason, that our own commands wipe and that are not back yet."""
    failing: tuple[str, ...] = ()
    """Those of the hosts in `drains` that the admin had set to `state=fail`."""

    def cleared(self) -> Record:
        """Without the slice, but with what is still owed to its jobs and to the admin."""
        return Record(casualties=self.casualties, drains=self.drains, failing=self.failing)


@dataclass(frozen=True)
class PoolRecord:
    cooling_until: float = 0
    cooling: str = ""
    paused: str = ""
    paused_revision: str = ""
    boot_failures: int = 0
    """In a row."""
    avoided: tuple[str, ...] = ()
    """Zones that refused a multislice job since the last cooldown, and so are tried last."""
    passed_over: int = 0
    """The number of a job that Slurm does not start, although slices are free for it."""
    passed_over_since: float = 0
    recounted: bool = False
    """Slurm has been made to count the pool's resources again since then."""
    stuck: str = ""


@dataclass(frozen=True)
class Memory:
    slices: Mapping[SliceId, Record] = field(default_factory=dict)
    pools: Mapping[str, PoolRecord] = field(default_factory=dict)
    places: frozenset[Place] = frozenset()
    """Every place that was ever listed in full. Each slice of ours there has a record."""
    throttle: Throttle = field(default_factory=Throttle)

    @property
    def occupied(self) -> set[Place]:
        """Where some slice is, or may be."""
        return {record.place for record in self.slices.values() if record.place}

    @property
    def followed_jobs(self) -> set[str]:
        """The ids or numbers of the jobs that the records name."""
        jobs: set[str] = set()
        for record in self.slices.values():
            jobs.update(run.job for run in (*record.runs, *(it.run for it in record.casualties)))
            for holder in (record, *record.casualties):
                jobs.update(str(dependent.number) for dependent in holder.dependents)  # type: ignore[attr-defined]
        return jobs


@dataclass(frozen=True)
class Event:
    """A line of a slice's history."""

    time: float
    slice: SliceId
    kind: str
    text: str
