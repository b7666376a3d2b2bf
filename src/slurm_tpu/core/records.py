"""What the state database remembers, because neither Slurm nor the cloud does.

These classes are stored field by field. A new field needs a default, and any other change needs a migration.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

from slurm_tpu.core import reasons
from slurm_tpu.core.backoff import backoff
from slurm_tpu.core.clock import Time
from slurm_tpu.core.cloud import Location
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.rate_limit import LONGEST_RETRY_AFTER, RateLimit
from slurm_tpu.core.reasons import Code, Reason

LONGEST_BACKOFF = 60
LANDING_TIME = 60
"""How long after it was sent a request that got no answer may still take effect."""
OPERATION_TIMEOUT = 3600
"""After this we stop waiting for an operation, and go by the listing alone."""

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
    sent_at: Time
    tries: int = 1
    operations: tuple[str, ...] = ()
    fault: Fault | None = _NO_REPLY
    accepted: bool = False
    """If so, `fault` is the operation's and not the request's."""
    short: bool = False
    """See `Progress.short`."""

    @property
    def retry_at(self) -> float:
        if self.fault is None:
            return self.sent_at
        # The clock's microseconds are as good as a random number, and keep the planner pure.
        pause = backoff(
            1 if self.rate_limited else self.tries, 1, LONGEST_BACKOFF, chance=self.sent_at * 1000 % 1
        )
        return self.sent_at + max(pause, min(self.fault.retry_after or 0, LONGEST_RETRY_AFTER))

    @property
    def rate_limited(self) -> bool:
        """Such a create waits for the rate limit that all of them share, and needs no backoff of its own."""
        throttled = self.fault is not None and self.fault.cause is Cause.THROTTLED
        return throttled and self.verb is Verb.CREATE and not self.accepted

    @property
    def surely_failed(self) -> bool:
        return self.fault is not None and (self.accepted or self.fault.cause is not Cause.UNKNOWN)

    @property
    def succeeded(self) -> bool:
        return self.fault is None and not self.operations

    def under_way(self, now: float) -> bool:
        return bool(self.operations) and now < self.sent_at + OPERATION_TIMEOUT

    def may_yet_create(self, now: float) -> bool:
        landing = self.fault is not None and not self.surely_failed and now < self.sent_at + LANDING_TIME
        return self.verb is Verb.CREATE and (self.under_way(now) or landing)


@dataclass(frozen=True)
class Placement:
    """The search for a zone with capacity. `planner.placement` writes it."""

    location: Location | None = None
    since: Time = 0
    errors: tuple[tuple[str, Fault], ...] = ()
    """The zones that have been given up, each with its create error."""
    not_before: Time = 0
    granted_at: Time | None = None
    """When the slice got capacity, which starts the boot timeout."""


@dataclass(frozen=True)
class Launching:
    """From Slurm's request until every slurmd has registered. `planner.launch` writes it."""

    requested_at: Time
    placement: Placement = Placement()
    for_job: bool = False
    """Otherwise the slice is static, or an admin powered it up."""
    job_gone_at: Time | None = None
    creates_ended: int = 0
    """How many creates have ended without a slice. Each needs a request id of its own."""
    has_addresses: bool = False
    leftover: Reason | None = None
    """Why what the cloud holds under the slice's name must be deleted first."""
    leftover_since: Time = 0
    waited_for_room: float = 0
    """Seconds in line for a quota's chips, which the launch's other deadlines leave out."""
    kind: Literal["launching"] = "launching"

    @property
    def timed_from(self) -> float:
        return self.requested_at + self.waited_for_room


@dataclass(frozen=True)
class Running:
    """`planner.running` writes it."""

    requested_at: Time
    replace_reason: Reason | None = None
    repairing_since: Time | None = None
    outlived: float = 0
    """When the latest job ended after which the slice was still seen to be sound."""
    kind: Literal["running"] = "running"


@dataclass(frozen=True)
class Failed:
    """Its hosts are being sent down. `planner.failure` writes it."""

    reason: Reason
    quiet_at: Time = 0
    """When slurmctld stops repeating its order to kill the slice's jobs."""
    was: Launching | Running | None = None
    """What it goes back to if Slurm never hears of the failure, so that no deadline starts again."""
    kind: Literal["failed"] = "failed"


@dataclass(frozen=True)
class Terminating:
    """Slurm or an admin is done with it, so it gets no grace. `planner.terminate` writes it."""

    reason: Reason
    failed: bool = False
    quiet_at: Time = 0
    deleting_since: Time | None = None
    kind: Literal["terminating"] = "terminating"


@dataclass(frozen=True)
class Orphaned:
    """`planner.orphans` writes it."""

    since: Time
    silent_since: Time | None = None
    """Since when no slurmd has answered on it."""
    kind: Literal["orphaned"] = "orphaned"


Lifecycle = Launching | Running | Failed | Terminating | Orphaned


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
class AffectedJob:
    """A run that ended with its slice. We follow the job until it is ready to run again."""

    run: Run
    reason: Reason
    until: Time
    slice_lost: bool = False
    """If so, a crash was not the job's own fault, and we requeue it."""
    notice_at: float | None = None
    """From this time on even a clean exit was caused by a preemption notice."""
    not_before: Time = 0
    """Until then slurmctld may still be trying to launch the run, and that failure would end the next."""
    dependents: tuple[Dependent, ...] = ()
    requeue_lent: bool = False
    """It may not be requeued, but has not started. We allow it for this once, and forbid it again."""
    postponed_until: Time = 0
    hold: bool = False
    """These two are for a job that would only buy slices again and fail."""


@dataclass(frozen=True)
class AdminDrain:
    """One that a power-down or our own commands wipe, and that is not back yet."""

    host: str
    reason: str
    failing: bool = False


@dataclass(frozen=True)
class SliceRecord:
    """Only the planner makes a changed one. The empty record is not stored."""

    location: Location | None = None
    """Where the slice is, or may be. Only a 404 there clears it."""
    last_call: Call | None = None
    lifecycle: Lifecycle | None = None
    runs: tuple[Run, ...] = ()
    """Slurm forgets a requeued job's nodes, so this is how we know which jobs it requeued."""
    dependents: tuple[Dependent, ...] = ()
    affected_jobs: tuple[AffectedJob, ...] = ()
    admin_drains: tuple[AdminDrain, ...] = ()
    creates_sent: tuple[float, float] | None = None
    """When the first and the last create went to `location`. They identify a request that lost its labels."""

    @property
    def launch(self) -> Launching | None:
        return self.lifecycle if isinstance(self.lifecycle, Launching) else None

    @property
    def running(self) -> Running | None:
        return self.lifecycle if isinstance(self.lifecycle, Running) else None

    @property
    def terminating(self) -> Terminating | None:
        return self.lifecycle if isinstance(self.lifecycle, Terminating) else None

    @property
    def failure(self) -> Reason | None:
        match self.lifecycle:
            case Failed(reason) | Terminating(reason, failed=True):
                return reason
        return None

    @property
    def replace_reason(self) -> Reason | None:
        """Why what exists in the cloud must be deleted, rather than used or stopped."""
        match self.lifecycle:
            case Launching(leftover=reason) | Running(replace_reason=reason):
                return reason
            case Failed(reason) | Terminating(reason) if reason.code is not Code.IDLE:
                return reason
        return None


NO_RECORD = SliceRecord()


@dataclass(frozen=True)
class FailingJob:
    """A job whose slices were given up before it started, because they could not all be had."""

    id: str
    restarts: int
    failures: int = 0
    chip_limits: tuple[tuple[str, int], ...] = ()
    """The zones whose quota is less than the job needs, each with that quota."""


@dataclass(frozen=True)
class PoolRecord:
    cooling_until: Time = 0
    cooling: str = ""
    paused: str = ""
    paused_revision: str = ""
    boot_failures: int = 0
    """In a row."""
    avoided: tuple[str, ...] = ()
    """Zones that had no room for a multislice job since the last cooldown, and so are tried last."""
    passed_over: int = 0
    """The number of a job that Slurm does not start, although slices are free for it."""
    passed_over_since: Time = 0
    recounted: bool = False
    """Since then, Slurm has been made to count the pool's allocated resources again."""
    stuck: str = ""
    errors: int = 0
    """How many reconciles in a row have failed a slice on an error that may be permanent."""
    paused_by_admin: bool = False
    probe_at: Time = 0
    probe: int | None = None
    """The number of the one slice that a paused pool may create, once `probe_at` has passed."""
    probes_failed: int = 0
    failing_jobs: tuple[FailingJob, ...] = ()
    over_limit: str = ""
    """Why quotas or the budget allow it no slice in any of its zones."""
    told: tuple[tuple[int, str], ...] = ()
    """What each waiting `srun` or `salloc` was last told, by job number. `planner.progress` writes it."""

    @property
    def closed(self) -> Reason | None:
        """Why the pool takes no new slices, if so."""
        if self.paused_by_admin:
            return reasons.paused(self.paused)
        if self.over_limit:
            return reasons.closed(self.over_limit)
        if self.paused:
            return reasons.paused_until_probed(self.paused, self.probe_at if self.probe is None else None)
        return reasons.cooldown(self.cooling_until, self.cooling) if self.cooling else None


@dataclass(frozen=True)
class State:
    slices: Mapping[SliceId, SliceRecord] = field(default_factory=dict)
    pools: Mapping[str, PoolRecord] = field(default_factory=dict)
    locations: frozenset[Location] = frozenset()
    """Every location that was ever listed in full. Each slice of ours there has a record."""
    rate_limit: RateLimit = field(default_factory=RateLimit)

    @property
    def occupied(self) -> set[Location]:
        """Where some slice is, or may be."""
        return {record.location for record in self.slices.values() if record.location}

    @property
    def followed_jobs(self) -> set[str]:
        """The ids or numbers of the jobs that the records name."""
        records = self.slices.values()
        affected = [job for record in records for job in record.affected_jobs]
        runs = [run for record in records for run in record.runs] + [job.run for job in affected]
        dependents = [it.dependents for it in records] + [job.dependents for job in affected]
        return {run.job for run in runs} | {str(it.number) for each in dependents for it in each}


@dataclass(frozen=True)
class Event:
    """A line of a slice's history."""

    time: float
    slice: SliceId
    kind: str
    text: str
