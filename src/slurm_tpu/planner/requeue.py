"""The jobs of a failed slice: each is told why, requeued once, and spared the requeue delay."""

from dataclasses import replace

from slurm_tpu.core.actions import Action, Expedite, Requeue, Tell
from slurm_tpu.core.hosts import OURS, PREEMPTION_NOTICE, for_slurm
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.records import Casualty, Run
from slurm_tpu.planner import dependents
from slurm_tpu.planner.decision import SLURMS_TURN, Scene, Step
from slurm_tpu.planner.snapshot import Slice

CRASH_WINDOW = 45
"""A job is taken to have died of a loss, unless its slice was seen to be sound this long after the crash."""
LONGEST_HINDSIGHT = 600
"""However long nobody was looking, a crash that is older than this stays one."""
NOTICE_WINDOW = 3
"""The signal of a preemption notice can reach a job this long before the worker has told Slurm."""
FOLLOW_FOR = 300
LAUNCH_MARGIN = 5
"""How much later than MessageTimeout slurmctld may act on a launch that got no answer."""


def of(s: Slice, scene: Scene, reason: str, *, lost: bool) -> tuple[Casualty, ...]:
    """The slice's casualties so far, and those that it makes by failing now."""
    runs = [*current_runs(s), *_requeued_by_slurm(s, scene)]
    launches = {run: (run.started_at or scene.now) + scene.message_timeout + LAUNCH_MARGIN for run in runs}
    noticed_at = None
    if lost:
        runs += [Run(job.id, job.restarts, job.started_at) for job in _just_ended(s, scene.now)]
        notices = [host.reason_at for host in s.hosts if host.reason == PREEMPTION_NOTICE and host.reason_at]
        noticed_at = min(notices) - NOTICE_WINDOW if notices else None
    known = {(it.run.job, it.run.restarts): it for it in s.record.casualties}
    for run in runs:
        not_before = launches.get(run, 0) if s.up else 0
        new = Casualty(run, reason, 0, not_before=not_before, dependents=s.record.dependents)
        before = known.get((run.job, run.restarts), new)
        known[run.job, run.restarts] = replace(
            before,
            reason=reason,
            until=scene.now + FOLLOW_FOR,
            revive=before.revive or lost,
            noticed_at=before.noticed_at or noticed_at,
        )
    return tuple(known.values())


def current_runs(s: Slice) -> tuple[Run, ...]:
    return tuple(
        Run(job.id, job.restarts, None if job.state == "CONFIGURING" else job.started_at)
        for job in s.jobs
        if job.holds_hosts
    )


def runs_to_remember(s: Slice, scene: Scene) -> tuple[Run, ...]:
    """Hosts are read before jobs. Busy hosts may have gone down in between, and requeued their job."""
    requeued = tuple(_requeued_by_slurm(s, scene)) if s.busy else ()
    # While it completes, a requeued job still shows on its hosts, but with the count of its next run.
    completing = {run.job for run in requeued}
    return tuple(run for run in current_runs(s) if run.job not in completing) or requeued


def outlived(s: Slice, now: float) -> float:
    """For a slice that is sound now. It changes only after a job has ended, which spares the ledger."""
    ends = (job.ended_at for job in s.jobs if job.ended and job.ended_at)
    return max([s.record.outlived, *(end for end in ends if end < now - CRASH_WINDOW)])


def _requeued_by_slurm(s: Slice, scene: Scene) -> list[Run]:
    return [run for run in s.record.runs if _requeued(scene.jobs.get(run.job), run)]


def _requeued(job: Job | None, run: Run) -> bool:
    """A launch that times out requeues the job once more."""
    return job is not None and job.restarts > run.restarts and (job.pending or job.state == "COMPLETING")


def _just_ended(s: Slice, now: float) -> list[Job]:
    since = now - CRASH_WINDOW
    if attempt := s.record.attempt:
        since = max(now - LONGEST_HINDSIGHT, attempt.wanted_at - 1, s.record.outlived + 1)
    ended = sorted((job for job in s.jobs if job.ended_since(since)), key=lambda job: job.ended_at or 0)
    # A job that ran to its end proves that the slice was sound for those before it.
    sound = [position for position, job in enumerate(ended) if job.state == "COMPLETED"]
    return ended[max(sound, default=0) :]


def follow(s: Slice, step: Step, scene: Scene) -> Step:
    """Add what the casualties need next to a step, and forget those that need nothing more."""
    if not step.record.casualties:
        return step
    # Requeued any sooner, a job would go straight back to the dead slice. Its successor is no danger.
    dead = step.record.failed or step.record.repairing_at
    out_of_reach = not (dead and any(host.takes_jobs and host.active for host in s.hosts))
    kept: list[Casualty] = []
    actions: list[Action] = []
    due: list[float] = []
    for casualty in step.record.casualties:
        job = scene.jobs.get(casualty.run.job)
        if job is None or scene.now > casualty.until:
            continue
        needs_care = _needs_care(job, casualty, scene.now)
        requeue = needs_care and job.ended and out_of_reach
        runs_again = requeue or (job.restarts > casualty.run.restarts and not job.ended)
        repairs = dependents.restore(s.id, job, casualty.dependents, scene) if runs_again else []
        if not (needs_care or repairs):
            continue
        kept.append(casualty)
        actions += repairs
        # A job that runs on, as it may through a repair, needs no haste.
        if job.state != "RUNNING":
            due.append(
                max(scene.now + SLURMS_TURN, casualty.not_before if job.pending and not repairs else 0)
            )
        if job.holds_hosts or not out_of_reach or not needs_care:
            continue
        if not job.admin_comment.endswith(for_slurm(OURS + casualty.reason)):
            actions.append(Tell(s.id, casualty.reason, job))
        if requeue or scene.now >= casualty.not_before:
            actions.append((Requeue if requeue else Expedite)(s.id, casualty.reason, job))
    step = replace(step, record=replace(step.record, casualties=tuple(kept))).followed_by(*actions)
    return step.due_by(min(due)) if due else step


def _needs_care(job: Job, casualty: Casualty, now: float) -> bool:
    if _requeued(job, casualty.run):
        return not job.pending or (job.eligible_at or 0) > now
    if job.restarts != casualty.run.restarts:
        return False
    if not job.ended:
        return job.holds_hosts
    signalled = casualty.noticed_at is not None and job.ended_since(casualty.noticed_at)
    harmed = job.crashed or (job.state == "COMPLETED" and signalled)
    return casualty.revive and harmed and job.batch and job.may_requeue
