"""A job that gets only some of what it needs, again and again. It is postponed, or held if it can never fit.

A cooldown would not do: each try buys slices that are deleted unused, and smaller jobs could still run.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from slurm_tpu.core.backoff import backoff
from slurm_tpu.core.fleet import Pool
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.records import AffectedJob, Failed, FailingJob, Launching, PoolRecord
from slurm_tpu.core.text import listed, moment
from slurm_tpu.planner.decision import Context, Decision
from slurm_tpu.planner.slice import Slice

FIRST_DELAY, LONGEST_DELAY = 300, 12 * 3600
"""The first failure costs no delay, as the next try may be in another zone."""


def slow_down(
    pool: Pool, members: Sequence[Slice], decisions: Mapping[SliceId, Decision], context: Context
) -> tuple[PoolRecord, dict[SliceId, Decision]]:
    """The pool's record, and those of the decisions that change."""
    waiting = (it for it in context.pool.failing_jobs if _has_yet_to_start(context.jobs.get(it.id)))
    known = {it.id: it for it in waiting}
    changed: dict[SliceId, Decision] = {}
    for job, slices in _failed_together(members, decisions).items():
        failing = known.get(job.id, FailingJob(job.id, restarts=-1))
        if failing.restarts != job.restarts:
            failing = _one_more(failing, job, pool, slices, decisions, context)
        known[job.id] = failing
        for s in slices:
            record = changed.get(s.id, decisions[s.id]).record
            affected = tuple(_judged(it, failing, job, pool, context.now) for it in record.affected_jobs)
            changed[s.id] = replace(decisions[s.id], record=replace(record, affected_jobs=affected))
    return replace(context.pool, failing_jobs=tuple(known.values())), changed


def _has_yet_to_start(job: Job | None) -> bool:
    """A job that is released from a hold starts afresh."""
    return job is not None and not (job.held or job.ended or job.state == "RUNNING")


def _failed_together(
    members: Sequence[Slice], decisions: Mapping[SliceId, Decision]
) -> dict[Job, list[Slice]]:
    """The waiting jobs that have hosts in several slices, each with those of its slices that now fail."""
    failed = defaultdict(list)
    for s in members:
        if isinstance(decisions[s.id].record.lifecycle, Failed):
            for job in s.jobs:
                if job.configuring and {*job.hosts} - {host.name for host in s.hosts}:
                    failed[job].append(s)
    return failed


def _one_more(
    failing: FailingJob,
    job: Job,
    pool: Pool,
    slices: Sequence[Slice],
    decisions: Mapping[SliceId, Decision],
    context: Context,
) -> FailingJob:
    """A try that bought nothing is not counted, so a plain stockout delays the job no more than any other."""
    limits = dict(failing.chip_limits)
    for s in slices:
        failed = decisions[s.id].record.lifecycle
        if isinstance(failed, Failed) and isinstance(failed.was, Launching):
            for zone, fault in failed.was.placement.errors:
                limits.pop(zone, None)
                # Below one slice, no job fits, and the pool is paused.
                if fault.chip_limit is not None and pool.shape.chips <= fault.chip_limit < _chips(job, pool):
                    limits[zone] = fault.chip_limit
    # The config's own quotas count as Google's do, unless they have closed the whole pool.
    if not context.pool.over_limit:
        limits |= {zone: chips for zone, chips in context.ceilings.items() if chips < _chips(job, pool)}
    counts = any(s.alive or s.scattered_job for s in slices)
    return FailingJob(job.id, job.restarts, failing.failures + counts, tuple(limits.items()))


def _judged(affected: AffectedJob, failing: FailingJob, job: Job, pool: Pool, now: float) -> AffectedJob:
    if (affected.run.job, affected.run.restarts) != (job.id, job.restarts):
        return affected
    limits = dict(failing.chip_limits)
    if all(zone in limits for zone in pool.zones):
        quotas = listed([f"{chips} in {zone}" for zone, chips in limits.items()])
        text = f"it needs {_chips(job, pool)} chips at once, and the quota is {quotas}"
        return replace(
            affected,
            hold=True,
            reason=replace(affected.reason, text=f"{text}; ask for fewer slices or more quota"),
        )
    if failing.failures < 2:
        return affected
    until = now + backoff(failing.failures - 1, FIRST_DELAY, LONGEST_DELAY)
    text = f"{affected.reason.text[:400]}; it needs {_chips(job, pool)} chips at once, and has not got them"
    text += f" in {failing.failures} tries, so the next is at {moment(until)}"
    return replace(affected, postponed_until=until, reason=replace(affected.reason, text=text))


def _chips(job: Job, pool: Pool) -> int:
    return len(job.hosts) * pool.shape.chips_per_host
