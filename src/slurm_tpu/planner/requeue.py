"""The jobs of a failed slice: each is told why, is requeued once, and skips Slurm's requeue delay."""

from dataclasses import replace
from math import ceil

from slurm_tpu.core.actions import (
    Action,
    ClearBeginTime,
    ForbidRequeue,
    Hold,
    Postpone,
    Requeue,
    SetAdminComment,
)
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import AffectedJob, Run
from slurm_tpu.planner import dependents
from slurm_tpu.planner.decision import SLURM_DELAY, Context, Decision
from slurm_tpu.planner.runs import current_runs, is_requeued, requeued_runs
from slurm_tpu.planner.slice import Slice

CRASH_WINDOW = 45
"""A job is taken to have died with its slice, unless the slice was seen to be sound this long afterwards."""
OLDEST_CRASH = 600
"""However long nobody was looking, a job that crashed longer ago than this stays failed."""
NOTICE_WINDOW = 3
"""The signal of a preemption notice can reach a job this long before the worker has told Slurm."""
LAUNCH_MARGIN = 5
"""How much later than MessageTimeout slurmctld may act on a launch that got no answer."""
HOLD_MARGIN = 10
"""A job that is to be held is held at the latest this long before Slurm's requeue delay ends."""
FOLLOW_FOR = 300


def affected_jobs(s: Slice, context: Context, reason: Reason, *, lost: bool) -> tuple[AffectedJob, ...]:
    """Those on record, and those that the slice's failure affects now."""
    now, launch_timeout = context.now, context.message_timeout + LAUNCH_MARGIN
    requeued = requeued_runs(s, context)
    # While it completes, a requeued job shows the count of its next run, which this failure does not affect.
    runs = (*(run for run in current_runs(s) if all(run.job != it.job for it in requeued)), *requeued)
    not_before = {run: min(run.started_at or now, now) + launch_timeout if s.up else 0 for run in runs}
    warned = (host for host in s.hosts if lost and host.has_reason(Code.PREEMPTION_NOTICE))
    notices = [host.reason_at for host in warned if host.reason_at]
    if lost:
        not_before |= {Run(job.id, job.restarts, job.started_at): 0 for job in _just_ended(s, now)}

    known = {(it.run.job, it.run.restarts): it for it in s.record.affected_jobs}
    for run, time in not_before.items():
        new = AffectedJob(run, reason, until=0, not_before=time, dependents=s.record.dependents)
        before = known.get((run.job, run.restarts), new)
        notice_at = before.notice_at or (min(notices) - NOTICE_WINDOW if notices else None)
        updated = replace(before, reason=reason, until=now + FOLLOW_FOR, notice_at=notice_at)
        lent = before.requeue_lent or any(job.id == run.job for job in needing_a_requeue(s))
        known[run.job, run.restarts] = replace(
            updated, slice_lost=before.slice_lost or lost, requeue_lent=lent
        )
    return tuple(known.values())


def needing_a_requeue(s: Slice) -> list[Job]:
    """`--no-requeue` and `JobRequeue=0` keep a job from running twice, and these have not run at all."""
    return [job for job in s.jobs if job.configuring and job.batch and not job.may_requeue]


def last_outlived(s: Slice, now: float) -> float:
    """For a slice that is sound now: the end of the latest job that cannot have died with it."""
    ends = (job.ended_at for job in s.jobs if job.ended and job.ended_at)
    return max((end for end in ends if end < now - CRASH_WINDOW), default=0)


def _just_ended(s: Slice, now: float) -> list[Job]:
    """Times that Slurm noted before the clock stepped back lie in the future, and prove nothing."""
    since = now - CRASH_WINDOW
    if lifecycle := s.record.launch or s.record.running:
        outlived = min(s.record.running.outlived, since) if s.record.running else 0
        since = max(now - OLDEST_CRASH, lifecycle.requested_at - 1, outlived + 1)
    recent = (job for job in s.jobs if job.ended_since(since) and not job.ended_since(now + CRASH_WINDOW))
    ended = sorted(recent, key=lambda job: job.ended_at or 0)
    # A job that ran to its end proves that the slice was sound for those before it.
    sound = [position for position, job in enumerate(ended) if job.state == "COMPLETED"]
    return ended[max(sound, default=0) :]


def follow(s: Slice, decision: Decision, context: Context) -> Decision:
    """Add what the affected jobs need next, and forget those that need nothing more."""
    record, now = decision.record, context.now
    # Requeued any sooner, a job would go straight back to the dead slice. Its successor is no danger.
    dead = record.failure or (record.running and record.running.repairing_since)
    out_of_reach = not (dead and any(host.takes_jobs and host.active for host in s.hosts))
    kept: list[AffectedJob] = []
    for affected in record.affected_jobs:
        job = context.jobs.get(affected.run.job)
        if job is None or now > affected.until:
            continue
        unfinished = _is_unfinished(job, affected, now)
        actions = _next_actions(s, job, affected, now) if unfinished and out_of_reach else []
        runs_again = bool(actions) if job.ended else job.restarts > affected.run.restarts
        repairs = dependents.restore(s.id, job, affected.dependents, context) if runs_again else []
        if _is_to_be_forbidden(job, affected):
            repairs.append(ForbidRequeue(s.id, Reason(Code.OTHER, "as it was submitted"), job))
        if unfinished or repairs:
            kept.append(affected)
            decision = decision.followed_by(*actions, *repairs)
            # A job that runs on, as it may through a repair, needs no haste.
            if job.state != "RUNNING":
                waits_until = affected.not_before if job.pending and not repairs else 0
                decision = decision.due_by(max(now + SLURM_DELAY, waits_until))
    return replace(decision, record=replace(record, affected_jobs=tuple(kept)))


def _is_to_be_forbidden(job: Job, affected: AffectedJob) -> bool:
    still_needs_it = job.configuring and job.restarts == affected.run.restarts
    return affected.requeue_lent and job.may_requeue and not (still_needs_it or job.ended)


def _is_unfinished(job: Job, affected: AffectedJob, now: float) -> bool:
    if is_requeued(job, affected.run):
        if job.held or not job.pending:
            return not job.held
        if affected.postponed_until:
            return (job.eligible_at or 0) < int(affected.postponed_until)
        return affected.hold or (job.eligible_at or 0) > now
    if job.restarts != affected.run.restarts:
        return False
    if not job.ended:
        return job.holds_hosts
    signalled = affected.notice_at is not None and job.ended_since(affected.notice_at)
    harmed = job.crashed or (job.state == "COMPLETED" and signalled)
    return affected.slice_lost and harmed and job.batch and job.may_requeue


def _next_actions(s: Slice, job: Job, affected: AffectedJob, now: float) -> list[Action]:
    if job.holds_hosts:
        return []
    # Slurm refuses a comment for a job that has ended, so that follows the requeue.
    told = job.ended or job.admin_comment.endswith(affected.reason.for_slurm())
    actions: list[Action] = [] if told else [SetAdminComment(s.id, affected.reason, job)]
    if job.ended:
        actions.append(Requeue(s.id, affected.reason, job))
    elif affected.hold:
        actions += [Hold(s.id, affected.reason, job)] if _is_time_to_hold(job, now) else []
    elif affected.postponed_until:
        actions.append(Postpone(s.id, affected.reason, job, max(ceil(affected.postponed_until - now), 1)))
    elif now >= affected.not_before:
        actions.append(ClearBeginTime(s.id, affected.reason, job))
    return actions


def _is_time_to_hold(job: Job, now: float) -> bool:
    """While a PrologSlurmctld of the last run goes on, Slurm turns an owner's hold into an admin's.

    Its scheduler gives the reason BeginTime only once that run has been cleaned up.
    """
    return job.reason == "BeginTime" or (job.eligible_at or 0) <= now + HOLD_MARGIN
