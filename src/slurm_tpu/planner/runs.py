"""Remembering which jobs a slice runs, and which jobs wait for those. Slurm forgets both at a requeue."""

from dataclasses import replace

from slurm_tpu.core.dependencies import conditions, dependents_of, names_of
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.records import Dependent, Run, SliceRecord
from slurm_tpu.planner.decision import Context
from slurm_tpu.planner.slice import Slice


def track(s: Slice, record: SliceRecord, context: Context) -> SliceRecord:
    if not s.active:
        return replace(record, runs=(), dependents=()) if record.runs or record.dependents else record
    # Hosts are read before jobs. Busy hosts may have gone down in between, and requeued their job.
    requeued = requeued_runs(s, context) if s.busy or s.has_down_host else ()
    # While it completes, a requeued job still shows on its hosts, but with the count of its next run.
    current = tuple(run for run in current_runs(s) if all(run.job != it.job for it in requeued))
    return replace(record, runs=current or requeued, dependents=_dependents(s, context))


def current_runs(s: Slice) -> tuple[Run, ...]:
    jobs = (job for job in s.jobs if job.holds_hosts)
    return tuple(Run(it.id, it.restarts, None if it.configuring else it.started_at) for it in jobs)


def requeued_runs(s: Slice, context: Context) -> tuple[Run, ...]:
    return tuple(run for run in s.record.runs if is_requeued(context.jobs.get(run.job), run))


def is_requeued(job: Job | None, run: Run) -> bool:
    """A launch that times out adds one more to the count."""
    return job is not None and job.restarts > run.restarts and (job.pending or job.state == "COMPLETING")


def _dependents(s: Slice, context: Context) -> tuple[Dependent, ...]:
    """Those that wait for a job on the slice, or did when it ended."""
    waiting = (it for job in s.jobs if job.holds_hosts for it in dependents_of(job, context.dependents))
    found = {it.number: Dependent(it.number, it.dependency) for it in waiting if it.pending}
    ended = {name for job in s.jobs if job.state != "RUNNING" for name in names_of(job)}
    for before in s.record.dependents:
        if any(condition.job in ended for condition in conditions(before.dependency)):
            found[before.number] = before
    return tuple(dependent for _, dependent in sorted(found.items()))
