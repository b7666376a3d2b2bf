"""Clearing slices of their jobs and out of the cloud, before their nodes change or leave Slurm's files."""

from collections.abc import Callable, Collection, Iterable, Mapping

from slurm_tpu.core import reasons
from slurm_tpu.core.actions import NO_SLICE, Action, Drain, SetIdle, Undrain
from slurm_tpu.core.cloud import cannot_list
from slurm_tpu.core.errors import Error
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.text import span
from slurm_tpu.planner import overrides
from slurm_tpu.planner.slice import Slice
from slurm_tpu.planner.teardown import Teardown
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.reconciler.loop import repeat
from slurm_tpu.reconciler.reconcile import Reconciliation, preview, reconcile

_WHY = "slurm-tpu apply: the config is changing; if no apply is running, run it again"
REASON = Reason(Code.ADMIN_DRAIN, _WHY)
"""To the planner this is an admin's drain, which it keeps through a power-down and never lifts."""

DELETE_TIMEOUT = 1800


def jobs_on(nodes: Collection[str], jobs: Iterable[Job]) -> list[Job]:
    using = (job for job in jobs if job.holds_hosts and any(host in nodes for host in job.hosts))
    return sorted(using, key=lambda job: job.number)


def in_the_way(jobs: Iterable[Job]) -> str:
    return ", ".join(f"job {job.id} of {job.user} on {fold(job.hosts)}" for job in jobs)


def drain_nodes(cluster: Cluster, nodes: Mapping[str, SliceId]) -> list[Job]:
    """Drain the nodes, and return the jobs that got there first. The caller holds the lock."""
    hosts = cluster.hosts().values()
    open_ = tuple(it.name for it in hosts if it.name in nodes and not (it.drained_by_admin or it.leaving))
    if open_:
        _perform(cluster, Drain(NO_SLICE, REASON, open_))
    return jobs_on(nodes, cluster.slurm.jobs({it.pool for it in nodes.values()}).values())


def undrain_nodes(cluster: Cluster) -> bool:
    """Lift our drains, even those of an apply that was killed. Returns whether there were any."""
    with cluster.lock.held():
        records = overrides.forget_drains(cluster.store.state(), REASON.text)
        cluster.store.save(records)
        drained = [it for it in cluster.hosts().values() if it.drained and it.reason == REASON.text]
        for kind, reason, hosts in (
            (Undrain, REASON, [it for it in drained if it.active]),
            (SetIdle, REASON, [it for it in drained if it.off]),
            # Its slice may still exist. SuspendProgram resumes it.
            (Drain, reasons.until_deleted(), [it for it in drained if it.powering_down]),
        ):
            if hosts:
                _perform(cluster, kind(NO_SLICE, reason, tuple(it.name for it in hosts)))
    return bool(records or drained)


def drain_and_delete(
    cluster: Cluster, nodes: Mapping[str, SliceId], job_timeout: float, report: Callable[[str], None]
) -> None:
    """Returns when the nodes are drained and their slices are gone. Afterwards, call `undrain_nodes`."""
    slices, clock = frozenset(nodes.values()), cluster.clock
    teardown = Teardown(slices, orphans_only=False, why="an admin is changing the config")
    started_at = busy_at = clock.time()
    jobs: list[Job] = []

    def step(cluster: Cluster) -> Reconciliation:
        jobs[:] = drain_nodes(cluster, nodes)
        if jobs and clock.time() >= started_at + job_timeout:
            waited = f" after {span(job_timeout)}" if job_timeout else ""
            raise Error(f"still in the way{waited}: {in_the_way(jobs)}; the config was not changed")
        return reconcile(cluster, all_zones=True, teardown=teardown)

    waiting = ""
    for done in repeat(lambda: cluster, step, job_timeout + DELETE_TIMEOUT):
        left = [str(s.id) for s in done.plan.slices if s.id in slices and _may_exist(s, done.started_at)]
        if not (jobs or left or done.slurm_problem):
            return
        before = waiting
        waiting = in_the_way(jobs) or "; ".join([f"{fold(left)} to be deleted", *done.all_problems])
        if waiting != before:
            report(f"waiting for {waiting}")
        busy_at = done.started_at if jobs else busy_at
        if done.started_at >= busy_at + DELETE_TIMEOUT:
            break
    raise Error(f"waited {span(DELETE_TIMEOUT)} for {waiting}; the config was not changed")


def remains(cluster: Cluster) -> str:
    """Describe the slices of ours that exist or may exist. Empty if there are none."""
    seen, now = preview(cluster), cluster.clock.time()
    state = seen.snapshot.state
    # A zone that was never listed holds nothing of ours, so a mistyped project can still be corrected.
    unreadable = seen.snapshot.listing.unreadable
    unseen = [cannot_list(it, fault) for it, fault in unreadable.items() if it in state.locations]
    tracked = (s for s in seen.plan.slices if s.found or s.active or s.record.location)
    left = [str(s.id) for s in tracked if _may_exist(s, now)]
    there = [f"still there: {fold(left)}"] if left else []
    return "; ".join(filter(None, [*there, *unseen, seen.snapshot.slurm_problem]))


def _may_exist(s: Slice, now: float) -> bool:
    creating = s.record.last_call is not None and s.record.last_call.may_yet_create(now)
    return bool(s.found or s.active or s.busy or creating or (s.unknown and s.record.location))


def _perform(cluster: Cluster, action: Action) -> None:
    for error in cluster.slurm.perform([action]).values():
        raise Error(action.failure(error))
