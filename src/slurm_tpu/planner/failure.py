"""Failing a slice: its jobs are told why, and its hosts go down."""

from dataclasses import replace

from slurm_tpu.core.actions import AllowRequeue, PowerDownForce, SetAdminComment
from slurm_tpu.core.faults import Cause
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.hosts import RESUME_TIMEOUT
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import Failed
from slurm_tpu.core.text import span
from slurm_tpu.planner import admission, placement, requeue
from slurm_tpu.planner.decision import Context, Decision, Outcome
from slurm_tpu.planner.launch import placeholders
from slurm_tpu.planner.slice import Slice


def fail(
    s: Slice, context: Context, reason: Reason, outcome: Outcome | None = None, *, lost: bool = False
) -> Decision:
    """Nothing is deleted here. That follows when Slurm shows every host as powering down."""
    before = s.record.lifecycle
    failed = before if isinstance(before, Failed) else Failed(reason, was=s.record.launch or s.record.running)
    # A new slurmd that got one of slurmctld's repeated orders to kill would end the job's next run.
    quiet_at = context.now + context.message_timeout if s.up else failed.quiet_at
    affected = requeue.affected_jobs(s, context, reason, lost=lost)
    tell = [SetAdminComment(s.id, reason, it) for it in s.jobs if it.holds_hosts and it.state != "COMPLETING"]
    hosts = s.names(lambda host: not host.powering_down)
    keep = [
        AllowRequeue(s.id, Reason(Code.OTHER, "it has not started"), it)
        for it in requeue.needing_a_requeue(s)
    ]
    actions = (*placeholders(s), *keep, *tell, *([PowerDownForce(s.id, reason, hosts)] if hosts else []))
    record = replace(
        s.record, lifecycle=replace(failed, reason=reason, quiet_at=quiet_at), affected_jobs=affected
    )
    return Decision(record, actions, "failed", due=context.now, outcome=outcome)


def lost(s: Slice, context: Context) -> Decision:
    return fail(s, context, loss(s), lost=True)


def loss(s: Slice) -> Reason:
    if any(host.has_reason(Code.PREEMPTION_NOTICE) for host in s.hosts):
        return Reason(Code.PREEMPTED, f"{s.id} was preempted" + (f" in {s.found.zone}" if s.found else ""))
    if s.found is None:
        where = s.record.location.zone if s.record.location else "the cloud"
        return Reason(Code.LOST, f"{s.id} vanished from {where}")
    if s.found.state == "PREEMPTED":
        return Reason(Code.PREEMPTED, f"{s.id} was preempted in {s.found.zone}")
    state = s.found.state or s.found.phase.value
    return Reason(Code.LOST, f"{s.id} was preempted or shut down in {s.found.zone} (it is {state})")


def node_down(s: Slice, context: Context) -> Decision:
    down = [host for host in s.hosts if host.down]
    if any(host.has_reason(Code.PREEMPTION_NOTICE) for host in s.hosts):
        return lost(s, context)
    if ours := down[0].our_reason:
        # An earlier reconcile was interrupted while it failed this slice.
        return fail(s, context, s.record.failure or ours)
    never_booted = any("invalid_reg" in host.flags or host.reason == RESUME_TIMEOUT for host in down)
    text = f"{fold([host.name for host in down])} went down ({s.failed_stage or down[0].reason})"
    outcome = Outcome.BOOT_FAILED if never_booted and s.found else None
    return fail(s, context, Reason(Code.NODE_DOWN, text), outcome)


def boot_failed(s: Slice, context: Context) -> Decision:
    reason = Reason(Code.BOOT_FAILED, f"{s.id} failed to boot: {s.boot_error}")
    return fail(s, context, reason, Outcome.BOOT_FAILED)


def over_limit(s: Slice, context: Context) -> Decision:
    return fail(s, context, Reason(Code.OVER_LIMIT, f"{s.id} was deleted: {s.must_go}"))


def denied(s: Slice, context: Context) -> Decision:
    denial = admission.check(s, context)
    assert denial is not None
    code = denial.reason.code
    text = f"pool {s.id.pool} is" if code is Code.PAUSED else f"{s.id} cannot be created:"
    outcome = Outcome.PERMANENT_ERROR if code is Code.CANNOT_LIST else None
    return fail(s, context, Reason(Code.BLOCKED, f"{text} {denial.reason}"), outcome)


def no_capacity(s: Slice, context: Context) -> Decision:
    assert s.pool and s.record.launch
    errors, outcome = s.record.launch.placement.errors, Outcome.NO_CAPACITY
    faults = [fault for _, fault in errors]
    text = "could not be created: "
    text += "; ".join(f"{fault.cause.value} in {zone} ({fault.message})" for zone, fault in errors)
    if not errors:
        text = "cannot be created while other slices of its pool are in a zone that has left the config"
    elif len(faults) >= len(s.pool.locations) and all(
        placement.may_be_permanent(it, s.pool) for it in faults
    ):
        outcome = Outcome.PERMANENT_ERROR
        if any(fault.cause is Cause.QUOTA for fault in faults):
            text += f"; a {s.pool.shape.type} will never fit that quota"
    only_preempted = bool(faults) and all(fault.cause is Cause.PREEMPTED for fault in faults)
    return fail(s, context, Reason(Code.CREATE_FAILED, f"{s.id} {text}"), None if only_preempted else outcome)


def timed_out(s: Slice, context: Context) -> Decision:
    launch, call = s.record.launch, s.record.last_call
    assert s.pool and launch
    if s.unknown or not launch.has_addresses:
        stage = f"it was still {s.found.phase.value} in {s.found.zone}" if s.found else "it was still waiting"
        why = (
            s.unknown or (call and call.fault) or (s.waits_for_room and f"it was {s.waits_for_room}") or stage
        )
        text = f"{s.id} was not created in {span(context.now - launch.requested_at)}; {why}"
        return fail(s, context, Reason(Code.TIMED_OUT, text))
    text = f"{fold(s.names(lambda host: not host.up))} did not register"
    text += f" within the boot timeout of {span(s.pool.boot_timeout)}"
    if s.slow_stage:
        text += f", still in stage {s.slow_stage}"
    return fail(s, context, Reason(Code.BOOT_FAILED, text), Outcome.BOOT_FAILED)
