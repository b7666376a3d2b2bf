"""What a waiting `srun` or `salloc` is told, once for each change. `failure` tells it why it ends."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from slurm_tpu.core.actions import Notify
from slurm_tpu.core.availability import fits
from slurm_tpu.core.fleet import Fleet, Pool
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.limits import Quota
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import PoolRecord
from slurm_tpu.planner.classify import SliceState
from slurm_tpu.planner.decision import Decision
from slurm_tpu.planner.slice import Slice

_STAGES = (
    SliceState.WAITING_FOR_SLURM,
    SliceState.REPLACING,
    SliceState.WAITING_FOR_CLOUD,
    SliceState.THROTTLED,
    SliceState.QUEUED,
    SliceState.CREATING,
    SliceState.RESTARTING,
    SliceState.BOOTING,
    SliceState.RUNNING,
)
"""A slice's way to a job. A job of several slices hears of the one that is furthest behind."""


class Planned(NamedTuple):
    """A slice, and what this reconcile has made of it."""

    slice: Slice
    state: SliceState
    decision: Decision


def waiting_jobs(jobs: Mapping[str, Job]) -> list[Job]:
    """Slurm would write a batch job's messages into its output."""
    return [job for job in jobs.values() if not job.batch and (job.pending or job.configuring)]


def report(
    jobs: Sequence[Job], planned: Sequence[Planned], pools: Mapping[str, PoolRecord], fleet: Fleet, now: float
) -> Iterator[Notify]:
    """What each job waits for now. There is nothing for one that is the site's, or that waits for Slurm."""
    by_job, by_pool = defaultdict(list), defaultdict(list)
    for it in planned:
        by_pool[it.slice.id.pool].append(it.slice)
        for job_id in it.slice.job_ids:
            by_job[job_id].append(it)
    in_use = _chips_of_jobs([it.slice for it in planned], fleet)
    for job in jobs:
        if job.id in by_job:
            slice_id, text = by_job[job.id][0].slice.id, _for_slices(by_job[job.id])
        elif _is_due(job, now) and all(name in fleet.pools for name in job.partitions):
            waits = [
                _for_pool(job, fleet.pools[name], pools[name], by_pool[name], fleet, in_use)
                for name in job.partitions
            ]
            slice_id, text = SliceId(job.partitions[0], 0), "; ".join(waits) if all(waits) else ""
        else:
            continue
        if text:
            yield Notify(slice_id, Reason(Code.OTHER, text), job)


def _for_slices(planned: Sequence[Planned]) -> str:
    if any(it.state not in _STAGES for it in planned):
        return ""
    # Two states cover a create: until the cloud lists the slice, and until its VMs are there.
    s, state, decision = min(planned, key=lambda it: (_STAGES.index(it.state), not it.decision.watch))
    subject = str(s.id) if len(planned) == 1 else f"a slice of {s.id.pool}"
    match state:
        case SliceState.WAITING_FOR_SLURM | SliceState.RUNNING:
            return ""
        case SliceState.REPLACING:
            return f"{subject} is waiting for an earlier slice of that name to be deleted"
        case _:
            return f"{subject} is {decision.note}"


def _is_due(job: Job, now: float) -> bool:
    """Whether it is pending for any reason but its owner's own choice."""
    return job.pending and not (job.held or job.dependency) and (job.eligible_at or 0) <= now


def _for_pool(
    job: Job, pool: Pool, record: PoolRecord, members: Sequence[Slice], fleet: Fleet, in_use: Counter[Quota]
) -> str:
    """What keeps a pending job out of the pool. Counts are left out, as each change would be a message."""
    has_slices = fits(job, (s.hosts for s in members))
    if record.closed and not has_slices:
        return f"pool {pool.name} is {record.closed}"
    needed = max(job.node_count * pool.shape.chips_per_host, pool.shape.chips)
    for quota in fleet.quotas_in_every_zone(pool):
        if in_use[quota] + needed > quota.chips * len(quota.zones):
            return f"quota {quota.name} has no room for this job in pool {pool.name} until others end"
    return "" if has_slices else f"pool {pool.name} has too few free slices"


def _chips_of_jobs(slices: Sequence[Slice], fleet: Fleet) -> Counter[Quota]:
    """As Slurm counts its licenses. It gives that as a reason only to the first job that lacks them."""
    chips: Counter[Quota] = Counter()
    for s in slices:
        if s.pool and s.job_ids:
            chips.update(dict.fromkeys(fleet.quotas_in_every_zone(s.pool), s.pool.shape.chips))
    return chips
