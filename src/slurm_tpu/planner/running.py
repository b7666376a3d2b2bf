"""A slice whose hosts are up."""

from dataclasses import replace

from slurm_tpu.core.actions import Drain, PowerDownAsap, Undrain
from slurm_tpu.core.fleet import DEFAULT_REPAIR_TIMEOUT
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import Running, SliceRecord
from slurm_tpu.core.text import span
from slurm_tpu.planner import failure, requeue
from slurm_tpu.planner.decision import CLOUD_DELAY, SLURM_DELAY, Context, Decision, Outcome
from slurm_tpu.planner.launch import placeholders
from slurm_tpu.planner.slice import Slice

COMPLETING_TIME = 60
"""Twice Slurm's default KillWait, after which a sound host has ended a job by force."""


def serve(s: Slice, context: Context) -> Decision:
    decision = _sound(s, context)
    if s.awaits_its_turn:
        decision = replace(decision, note="has old settings, and is replaced after other static slices")
    if s.pool and s.pool.slices_per_job > 1 and any(host.drained_by_admin for host in s.hosts):
        # Slurm prefers warm hosts, and would keep multislice jobs waiting for these rather than go elsewhere.
        reason, usable = Reason(Code.NODE_DRAINED, "another host of its slice is drained"), _taking_jobs(s)
        return decision.followed_by(Drain(s.id, reason, usable)) if usable else decision
    # Slurm counts an undrain as hearing from the host, and would then miss a reboot under the job.
    drained = s.names(lambda host: host.drained_by_us and not s.busy)
    in_service = Reason(Code.AVAILABLE, "it is in service")
    return decision.followed_by(Undrain(s.id, in_service, drained)) if drained else decision


def drain(s: Slice, context: Context) -> Decision:
    decision = _sound(s, context)
    if reason := s.replace_reason:
        decision = replace(decision, actions=power_down_asap(s, reason), note=f"to be replaced: {reason}")
    if reason and reason.code is not Code.PARTLY_RELEASED:
        record = to_be_replaced(replace(s, record=decision.record), reason, context.now)
        decision = replace(decision, record=record)
    if s.leaving and not s.busy:
        return replace(decision, note="waiting for Slurm to power it down", due=context.now + 2 * SLURM_DELAY)
    return decision


def let_it_finish(s: Slice, context: Context) -> Decision:
    """A job runs on a part of the slice, or it is booting and has left the config. Neither is cut short."""
    if s.runs_job or s.replace_reason is None:
        return Decision(s.record, note="kept until its job ends")
    return Decision(s.record, (*placeholders(s), *power_down_asap(s, s.replace_reason)), "booting")


def wait_for_checkpoint(s: Slice, context: Context) -> Decision:
    """The workers signal the job, and take their nodes down once it has saved."""
    assert s.notice is not None
    hosts, due = _taking_jobs(s), min(context.now + CLOUD_DELAY, s.notice_ends)
    drain = (Drain(s.id, s.notice, hosts),) if hosts else ()
    return Decision(s.record, drain, "has a preemption notice, and its job may save", due=due)


def wait_for_repair(s: Slice, context: Context) -> Decision:
    assert s.found is not None
    running, now = _running(s, context.now), context.now
    timeout = s.pool.repair_timeout if s.pool else DEFAULT_REPAIR_TIMEOUT
    text, since = f"Google is repairing {s.id} in {s.found.zone}", running.repairing_since or now
    # Slurm requeues a job only once its hosts have answered or are down.
    stalled = any(it.state == "COMPLETING" and (it.ended_at or 0) <= now - COMPLETING_TIME for it in s.jobs)
    if stalled or now >= since + timeout:
        text += ", and its hosts do not answer" if stalled else f", and has not finished in {span(timeout)}"
        return failure.fail(s, context, Reason(Code.REPAIR, text), lost=True)
    # A job that still runs may yet live through the repair. One that crashes died of it.
    reason, hosts = Reason(Code.REPAIR, text), _taking_jobs(s)
    affected = requeue.affected_jobs(s, context, reason, lost=True)
    record = replace(s.record, lifecycle=replace(running, repairing_since=since), affected_jobs=affected)
    drain = (Drain(s.id, reason, hosts),) if hosts else ()
    return Decision(record, drain, note=text, comment=reason, timer=since + timeout)


def power_down_asap(s: Slice, reason: Reason) -> tuple[PowerDownAsap, ...]:
    """An admin's drain already keeps jobs away, so it keeps its reason for as long as one runs."""
    hosts = s.names(lambda host: host.active and not host.leaving and not (host.drained_by_admin and s.busy))
    return (PowerDownAsap(s.id, reason, hosts),) if hosts else ()


def to_be_replaced(s: Slice, reason: Reason, now: float) -> SliceRecord:
    lifecycle = replace(_running(s, now), replace_reason=reason)
    return s.record if s.record.failure else replace(s.record, lifecycle=lifecycle)


def _sound(s: Slice, context: Context) -> Decision:
    running = _running(s, context.now)
    outlived = max(running.outlived, requeue.last_outlived(s, context.now))
    lifecycle = replace(running, repairing_since=None, outlived=outlived)
    record = replace(s.record, last_call=None, lifecycle=lifecycle)
    return Decision(record, outcome=None if s.record.running else Outcome.BOOTED)


def _running(s: Slice, now: float) -> Running:
    if s.record.launch:
        return Running(s.record.launch.requested_at)
    created = s.found.created if s.found else None
    return s.record.running or Running(created or now, outlived=requeue.last_outlived(s, now))


def _taking_jobs(s: Slice) -> tuple[str, ...]:
    return s.names(lambda host: host.takes_jobs)
