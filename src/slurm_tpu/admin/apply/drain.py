"""Clearing slices of their jobs and out of the cloud, before their nodes change or leave Slurm's files."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace

from slurm_tpu.core.actions import NO_SLICE, Action, Drain, SetIdle, Undrain
from slurm_tpu.core.cloud import cannot_list
from slurm_tpu.core.errors import Error
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.hosts import HELD
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.text import span
from slurm_tpu.planner import Teardown
from slurm_tpu.planner.snapshot import Slice
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.reconciler.reconcile import preview, run_pass

REASON = "slurm-tpu apply: the config is changing; if no apply is running, run it again"
"""To the loop this is an admin's drain, which it keeps through a power-down and never lifts."""

DELETE_PATIENCE = 1800
LONGEST_PAUSE = 10


def jobs_on(nodes: Collection[str], jobs: Iterable[Job]) -> list[Job]:
    using = (job for job in jobs if job.holds_hosts and any(host in nodes for host in job.hosts))
    return sorted(using, key=lambda job: job.number)


def in_the_way(jobs: Iterable[Job]) -> str:
    return ", ".join(f"job {job.id} of {job.user} on {fold(job.hosts)}" for job in jobs)


def keep_jobs_off(cluster: Cluster, nodes: Mapping[str, SliceId]) -> list[Job]:
    """Drain the nodes, and return the jobs that got there first. The caller holds the lock."""
    hosts = cluster.hosts().values()
    open_ = tuple(it.name for it in hosts if it.name in nodes and not (it.drained_by_admin or it.leaving))
    if open_:
        _perform(cluster, Drain(NO_SLICE, REASON, open_))
    return jobs_on(nodes, cluster.slurm.jobs({it.pool for it in nodes.values()}).values())


def let_jobs_on(cluster: Cluster) -> bool:
    """Lift our drains, even those of an apply that was killed. Returns whether there were any."""
    with cluster.lock.held():
        # The loop notes a drain that a power-down will wipe, and would put it back later.
        records = {
            slice_id: replace(record, drains=kept)
            for slice_id, record in cluster.ledger.memory().slices.items()
            if (kept := tuple(note for note in record.drains if note[1] != REASON)) != record.drains
        }
        cluster.ledger.save(records)
        drained = [it for it in cluster.hosts().values() if it.drained and it.reason == REASON]
        for kind, reason, hosts in (
            (Undrain, "", [it for it in drained if it.active]),
            (SetIdle, "", [it for it in drained if it.off]),
            # Its slice may still exist. SuspendProgram hands it back.
            (Drain, HELD + "until the slice is gone", [it for it in drained if it.powering_down]),
        ):
            if hosts:
                _perform(cluster, kind(NO_SLICE, reason, tuple(it.name for it in hosts)))
    return bool(records or drained)


def vacate(
    opened: Callable[[], AbstractContextManager[Cluster]],
    nodes: Mapping[str, SliceId],
    job_patience: float,
    report: Callable[[str], None],
) -> None:
    """Returns when the nodes are drained and their slices are gone. Afterwards, call `let_jobs_on`."""
    slices = frozenset(nodes.values())
    teardown = Teardown(slices, orphans_only=False, reason="an admin is changing the config")
    started_at, idle_since, said, pause = None, None, "", 0.0
    while True:
        with opened() as cluster, cluster.lock.held():
            cluster.insist_on_control()
            clock, jobs = cluster.clock, keep_jobs_off(cluster, nodes)
            now = clock.time()
            started_at = started_at or now
            if jobs and now >= started_at + job_patience:
                waited = f" after {span(job_patience)}" if job_patience else ""
                raise Error(f"still in the way{waited}: {in_the_way(jobs)}; the config was not changed")
            done = run_pass(cluster, thorough=True, teardown=teardown)
        left = [str(s.id) for s in done.plan.slices if s.id in slices and _may_exist(s, now)]
        if not (jobs or left or done.snapshot.slurm_problem):
            return
        idle_since = None if jobs else idle_since or now
        waiting = in_the_way(jobs) or "; ".join([f"{fold(left)} to be deleted", *done.problems])
        if idle_since and now >= idle_since + DELETE_PATIENCE:
            raise Error(f"waited {span(DELETE_PATIENCE)} for {waiting}; the config was not changed")
        if waiting != said:
            report(f"waiting for {waiting}")
            said, pause = waiting, 0
        pause = min(pause + 0.5, LONGEST_PAUSE)
        clock.sleep(pause)


def remains(cluster: Cluster) -> str:
    """What of ours the cloud holds or may hold, in words."""
    seen, now = preview(cluster), cluster.clock.time()
    memory = seen.snapshot.memory
    # Nothing was created where we never could list. So a mistyped project can still be corrected.
    unseen = [
        cannot_list(place, fault)
        for place, fault in seen.snapshot.listing.unreadable.items()
        if place in memory.places
    ]
    left = [
        str(s.id) for s in seen.plan.slices if s.found or s.active or (s.record.place and _may_exist(s, now))
    ]
    there = [f"still there: {fold(left)}"] if left else []
    return "; ".join(filter(None, [*there, *unseen, seen.snapshot.slurm_problem]))


def _may_exist(s: Slice, now: float) -> bool:
    creating = s.record.call is not None and s.record.call.may_yet_create(now)
    return bool(s.found or s.active or s.busy or creating or (s.doubt and s.record.place))


def _perform(cluster: Cluster, action: Action) -> None:
    for error in cluster.slurm.perform([action]).values():
        raise Error(action.failure(error))
