"""Each slice, from both sides."""

from collections import Counter
from dataclasses import dataclass

from slurm_tpu.planner import Plan
from slurm_tpu.planner.pool_health import closure
from slurm_tpu.planner.snapshot import Slice
from slurm_tpu.planner.stuck import advice
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.reconciler.reconcile import preview
from slurm_tpu.reconciler.sync import SYNC


@dataclass(frozen=True)
class SliceStatus:
    """The fields are the keys of `status --json`."""

    slice: str
    pool: str
    name: str
    nodes: list[str]
    slurm_state: str
    cloud_state: str | None
    zone: str | None
    jobs: list[str]
    age_seconds: int | None
    note: str


@dataclass(frozen=True)
class Status:
    slices: list[SliceStatus]
    closed_pools: dict[str, str]
    stuck_pools: dict[str, str]
    last_sync_age_seconds: int | None
    ledger_readable: bool
    problems: list[str]


def status(cluster: Cluster) -> Status:
    seen = preview(cluster)
    snapshot, now = seen.snapshot, cluster.clock.time()
    slices = seen.plan.all_slices(snapshot, cluster.fleet)
    pools = seen.plan.pools or snapshot.memory.pools
    synced_at = cluster.ledger.time_of(SYNC)
    return Status(
        [
            slice_status(cluster, s, seen.plan, snapshot.hosts is not None, now)
            for s in slices
            if s.pool or s.found or s.hosts
        ],
        {name: closure(record) for name, record in pools.items() if closure(record)},
        seen.stuck_pools,
        None if synced_at is None else max(int(now - synced_at), 0),
        not seen.ledger_problem,
        seen.unseen
        + [f"pool {name} is stuck: {why}; {advice(name)}" for name, why in seen.stuck_pools.items()],
    )


def slice_status(cluster: Cluster, s: Slice, plan: Plan, slurm_known: bool, now: float) -> SliceStatus:
    step, found = plan.steps.get(s.id), s.found
    drain = next((f"{host.name} is drained: {host.reason}" for host in s.hosts if host.drained_by_admin), "")
    if not drain and any(host.off and host.not_responding and host.takes_jobs for host in s.hosts):
        drain = "Slurm has it as not responding, and may give it no job until `sync` has put that right"
    return SliceStatus(
        slice=str(s.id),
        pool=s.id.pool,
        name=s.id.cloud_name(cluster.fleet.cluster),
        nodes=[host.name for host in s.hosts],
        slurm_state=_slurm_state(s) if slurm_known else "unknown",
        cloud_state=found.shown_state if found else "UNKNOWN" if s.doubt else None,
        zone=found.zone if found else None,
        jobs=s.job_ids,
        age_seconds=found.age(now) if found else None,
        note=(step and (step.problem or step.record.failed or step.note)) or drain,
    )


def _slurm_state(s: Slice) -> str:
    states = Counter(host.state for host in s.hosts)
    if len(states) > 1:
        return ",".join(f"{state}:{hosts}" for state, hosts in states.most_common())
    return next(iter(states), "absent")
