"""The jobs that depend on one which ended with its slice, and which we requeue.

Slurm judges a dependency once, as soon as the job ends. It cancels or strands those that needed a success,
and releases those that waited for a failure. A dependent that has already started elsewhere is left to run.
"""

from collections.abc import Iterator, Sequence

from slurm_tpu.core.actions import Action, Expedite, Requeue, SetDependency
from slurm_tpu.core.dependencies import conditions, names_of
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.records import Dependent
from slurm_tpu.planner.decision import Scene
from slurm_tpu.planner.snapshot import Slice

_NEVER_SATISFIED = "DependencyNeverSatisfied"


def to_remember(s: Slice, scene: Scene) -> tuple[Dependent, ...]:
    """Those that wait for a job on the slice, or did when it ended."""
    ended = {name for job in s.jobs if job.state != "RUNNING" for name in names_of(job)}
    remembered = {
        it.number: it
        for it in s.record.dependents
        if any(condition.job in ended for condition in conditions(it.dependency))
    }
    waiting = (it for job in s.jobs if job.holds_hosts for it in _dependents_of(job, scene) if it.pending)
    current = {it.number: Dependent(it.number, it.dependency) for it in waiting}
    return tuple(dependent for _, dependent in sorted((current | remembered).items()))


def restore(slice_id: SliceId, job: Job, remembered: Sequence[Dependent], scene: Scene) -> list[Action]:
    """For a job that has been requeued, or that has ended and is requeued by an earlier action."""
    reason, names = f"job {job.id} runs again", names_of(job)
    before = {it.number: it.dependency for it in remembered}
    released = [it for it in scene.jobs.values() if it.number in before] if before else []
    actions: list[Action] = []
    seen: set[str] = set()
    # Cancelling one dependent fails the dependencies on it in turn.
    queue = [*released, *_dependents_of(job, scene)]
    running_again = set(names)
    for dependent in queue:
        if dependent.id in seen or not (dependent.pending or _was_cancelled_by_slurm(dependent)):
            continue
        seen.add(dependent.id)
        was, now = before.get(dependent.number, ""), conditions(dependent.dependency)
        separator = "?" if "?" in was + dependent.dependency else ","
        failed = {it.job for it in now if it.failed}
        if separator == "," and not failed <= running_again:
            continue
        # One fulfilled alternative makes Slurm drop them all.
        dropped = [it.text for it in conditions(was) if it.job in names or (separator == "?" and not now)]
        dropped = [text for text in dropped if text not in (it.text for it in now)]
        # squeue shows one line for an array's pending tasks, though `aftercorr` fails them one by one.
        hidden = job.ended and _NEVER_SATISFIED in dependent.reason
        if failed & running_again or dropped or hidden:
            dependency = separator.join([*(it.text for it in now), *dropped])
            actions.append(SetDependency(slice_id, reason, dependent, dependency))
            if dependent.ended:
                actions += [Requeue(slice_id, reason, dependent), Expedite(slice_id, reason, dependent)]
        running_again |= names_of(dependent)
        queue += _dependents_of(dependent, scene)
    return actions


def _dependents_of(job: Job, scene: Scene) -> Iterator[Job]:
    return (dependent for name in sorted(names_of(job)) for dependent in scene.dependents.get(name, ()))


def _was_cancelled_by_slurm(job: Job) -> bool:
    """As with `kill_invalid_depend`."""
    return job.state == "CANCELLED" and job.reason == _NEVER_SATISFIED and job.batch and job.may_requeue
