"""The jobs that depend on one which ended with its slice, and which we requeue.

Slurm judges a dependency once, as soon as the job ends. It cancels or strands those that needed a success,
and releases those that waited for a failure. A dependent that has already started elsewhere is left to run.
"""

from collections.abc import Sequence

from slurm_tpu.core.actions import Action, ClearBeginTime, Requeue, SetDependency
from slurm_tpu.core.dependencies import conditions, dependents_of, names_of
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import Dependent
from slurm_tpu.planner.decision import Context

MOST_TASKS = 1000
_NEVER_SATISFIED = "DependencyNeverSatisfied"


def restore(slice_id: SliceId, job: Job, remembered: Sequence[Dependent], context: Context) -> list[Action]:
    """For a job that has been requeued, or that has ended and is requeued by an earlier action."""
    reason, names = Reason(Code.LOST, f"job {job.id} runs again"), names_of(job)
    before = {it.number: it.dependency for it in remembered}
    released = [it for it in context.jobs.values() if it.number in before] if before else []
    actions: list[Action] = []
    seen: set[str] = set()
    # Cancelling one dependent fails the dependencies on it in turn.
    queue = [*released, *dependents_of(job, context.dependents)]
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
        whole = separator.join([*(it.text for it in now), *dropped])
        dependency = _task_by_task(whole, job, context) if job.ended or failed or dropped else whole
        if failed & running_again or dropped or hidden or dependency != whole:
            actions.append(SetDependency(slice_id, reason, dependent, dependency))
            if dependent.ended:
                actions += [Requeue(slice_id, reason, dependent), ClearBeginTime(slice_id, reason, dependent)]
        running_again |= names_of(dependent)
        queue += dependents_of(dependent, context.dependents)
    return actions


def _task_by_task(dependency: str, job: Job, context: Context) -> str:
    """Slurm holds a task's failure against its whole array for good, so name the tasks that are left."""
    array = job.id.partition("_")[0]
    left = [it for it in context.jobs.values() if it.id.startswith(f"{array}_") and it.state != "COMPLETED"]
    if 0 < sum(it.tasks for it in left) <= MOST_TASKS:
        tasks = sorted({task for it in left for each in it.task_ranges for task in each})
        for kind, separator, other in (("afterok", ",", "?"), ("afternotok", "?", ",")):
            if other not in dependency:
                by_task = separator.join(f"{kind}:{array}_{task}" for task in tasks)
                dependency = dependency.replace(f"{kind}:{array}_*", by_task)
    return dependency


def _was_cancelled_by_slurm(job: Job) -> bool:
    """As with `kill_invalid_depend`."""
    return job.state == "CANCELLED" and job.reason == _NEVER_SATISFIED and job.batch and job.may_requeue
