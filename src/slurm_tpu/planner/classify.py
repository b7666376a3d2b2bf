"""The state of a slice. It is derived from what is observed, and never stored."""

from enum import Enum

from slurm_tpu.core.cloud import Phase
from slurm_tpu.core.reasons import Code
from slurm_tpu.planner import admission, placement
from slurm_tpu.planner.decision import Context
from slurm_tpu.planner.slice import Slice

HANDOVER_TIME = 60
"""How long a cancelled job's request stays in Google's queue, for another pending job to take over."""


class SliceState(Enum):
    """docs/architecture.md describes each. The values appear in the log and in `status --json`."""

    POWERING_DOWN = "powering-down"
    CHECKPOINTING = "checkpointing"
    CLOUD_UNKNOWN = "cloud-unknown"
    LOST = "lost"
    REPAIRING = "repairing"
    NODE_DOWN = "node-down"
    PARTLY_RELEASED = "partly-released"
    BOOT_FAILED = "boot-failed"
    OVER_LIMIT = "over-limit"
    DRAINING = "draining"
    RUNNING = "running"
    TERMINATING = "terminating"
    ORPHANED = "orphaned"
    POWERED_DOWN = "powered-down"
    CANCELLED = "cancelled"
    PARTLY_RUNNING = "partly-running"
    DENIED = "denied"
    NO_CAPACITY = "no-capacity"
    TIMED_OUT = "timed-out"
    REPLACING = "replacing"
    BOOTING = "booting"
    QUEUED = "queued"
    WAITING_FOR_CLOUD = "waiting-for-cloud"
    WAITING_FOR_SLURM = "waiting-for-slurm"
    THROTTLED = "throttled"
    RESTARTING = "restarting"
    CREATING = "creating"


def classify(s: Slice, context: Context) -> SliceState:
    """The first condition that holds decides. `launch.track` must have seen the slice."""
    launch, now = s.record.launch, context.now
    if s.sent_down:
        return SliceState.POWERING_DOWN
    # This comes before `lost`, as the cloud may show the loss as soon as the VMs begin to shut down.
    if s.runs_job and now < s.notice_ends and not s.has_down_host:
        return SliceState.CHECKPOINTING
    if s.unknown and (s.up or not s.starting):
        return SliceState.CLOUD_UNKNOWN
    if s.up and (s.notice or not s.alive):
        return SliceState.LOST
    if s.up and s.phase is Phase.REPAIRING:
        return SliceState.REPAIRING
    if s.has_down_host and (s.active or _went_down_unseen(s)):
        return SliceState.NODE_DOWN
    if s.partly_released:
        return SliceState.PARTLY_RELEASED
    if s.active and s.boot_error:
        return SliceState.BOOT_FAILED
    if s.runs_job and s.up and s.must_go and s.must_go.code is Code.OVER_LIMIT:
        return SliceState.OVER_LIMIT
    if s.up and not s.starting and (s.replace_reason or s.leaving):
        return SliceState.DRAINING
    if s.up and not s.starting:
        return SliceState.RUNNING
    if not s.active and s.released:
        return SliceState.TERMINATING
    if not s.active and s.found and not s.kept_stopped:
        return SliceState.ORPHANED
    if not s.active:
        return SliceState.POWERED_DOWN

    # From here on, Slurm is waiting for the slice.
    assert launch is not None
    denial = admission.check(s, context)
    if not s.busy and (s.leaving or now >= cancel_at(s, context)):
        return SliceState.CANCELLED
    if s.runs_job or (s.pool is None and s.alive):
        return SliceState.PARTLY_RUNNING
    if s.pool is None or (denial and denial.retry_at is None):
        return SliceState.DENIED
    if not (s.unknown or launch.placement.location or placement.candidates(s, launch.placement, context)):
        return SliceState.NO_CAPACITY
    if now >= placement.deadline(s):
        return SliceState.TIMED_OUT
    if s.found and (launch.leftover or s.phase in (Phase.STOPPING, Phase.DELETING)):
        return SliceState.REPLACING
    if s.alive:
        return SliceState.BOOTING
    if s.phase is Phase.QUEUED or now < launch.placement.not_before:
        return SliceState.QUEUED
    if placement.awaited(s, context):
        return SliceState.WAITING_FOR_CLOUD
    if not all(host.powering_up for host in s.hosts):
        return SliceState.WAITING_FOR_SLURM
    if denial:
        return SliceState.THROTTLED
    if s.phase is Phase.STOPPED:
        return SliceState.RESTARTING
    return SliceState.CREATING


def cancel_at(s: Slice, context: Context) -> float:
    """When to give up a slice whose job is gone. One that may have its chips can serve the next job."""
    launch = s.record.launch
    if launch is None or launch.job_gone_at is None or s.alive or s.unknown:
        return float("inf")
    return launch.job_gone_at + (HANDOVER_TIME if context.jobs_pending and s.phase is Phase.QUEUED else 0)


def _went_down_unseen(s: Slice) -> bool:
    """Slurm took all hosts down before we saw anything wrong, as it does at ResumeTimeout."""
    in_use = s.record.launch or s.record.running
    return in_use is not None and any(host.down and not host.drained_by_admin for host in s.hosts)
