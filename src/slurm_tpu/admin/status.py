"""The pools, the quotas and the budget, and each slice's state in Slurm and in the cloud."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from slurm_tpu.core.fleet import Fleet, Pool
from slurm_tpu.core.limits import Month, last_day
from slurm_tpu.planner.chips import holdings
from slurm_tpu.planner.plan import Plan
from slurm_tpu.planner.slice import Slice
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.reconciler.reconcile import Reconciliation, preview
from slurm_tpu.reconciler.sync import SYNC, warnings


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
    state: str | None
    """The planner's name for it. None if Slurm could not be read."""
    health: str | None
    symptoms: list[str]
    """These two are Google's own words, where its API has them."""

    @property
    def at_rest(self) -> bool:
        """It is powered down, with nothing to tell. A drain without a note is that of a closed pool."""
        return self.slurm_state in ("powered-down", "drained") and not (self.cloud_state or self.note)


@dataclass(frozen=True)
class PoolStatus:
    name: str
    accelerator: str
    capacity: str
    slices: int
    in_cloud: int
    running_jobs: int | None
    waiting_jobs: int | None
    """For nodes, or for their slice to come up. These two are None if Slurm could not be read."""


@dataclass(frozen=True)
class QuotaStatus:
    name: str
    generation: str
    capacity: str | None
    chips: int
    used: dict[str, int]
    """By zone."""
    expires: str | None
    expired: bool
    free: bool


@dataclass(frozen=True)
class BudgetStatus:
    month: str
    monthly: float
    spent: float


@dataclass(frozen=True)
class Status:
    slices: list[SliceStatus]
    closed_pools: dict[str, str]
    paused_pools: list[str]
    stuck_pools: dict[str, str]
    last_sync_age_seconds: int | None
    ledger_readable: bool
    problems: list[str]
    pools: list[PoolStatus]
    quotas: list[QuotaStatus]
    budget: BudgetStatus | None
    warnings: list[str]


def status(cluster: Cluster) -> Status:
    seen = preview(cluster)
    snapshot, now = seen.snapshot, cluster.clock.time()
    pools = seen.plan.pools or snapshot.state.pools
    fleet, month = cluster.fleet, str(Month.of(seen.started_at))
    synced_at = cluster.store.time_of(SYNC)
    return Status(
        [slice_status(cluster, s, seen.plan, now) for s in seen.plan.slices if s.pool or s.found or s.hosts],
        {name: record.closed.text for name, record in pools.items() if record.closed},
        [name for name, record in pools.items() if record.paused],
        seen.stuck_pools,
        None if synced_at is None else max(int(now - synced_at), 0),
        not seen.database_problem,
        [*filter(None, [cluster.lock.problem()]), *seen.cluster_problems],
        [_pool_status(pool, seen) for pool in fleet.pools.values()],
        _quotas(fleet, seen.plan.slices, now),
        BudgetStatus(month, fleet.budget.monthly, round(seen.spent, 6)) if fleet.budget.is_set else None,
        warnings(cluster, seen),
    )


def _pool_status(pool: Pool, seen: Reconciliation) -> PoolStatus:
    slices = [s for s in seen.plan.slices if s.id.pool == pool.name]
    jobs = {job.number: job for s in slices for job in s.jobs if job.holds_hosts}.values()
    booting, slurm_known = sum(job.configuring for job in jobs), seen.snapshot.hosts is not None
    return PoolStatus(
        name=pool.name,
        accelerator=pool.shape.type,
        capacity=pool.capacity,
        slices=pool.slices,
        in_cloud=sum(s.found is not None for s in slices),
        running_jobs=len(jobs) - booting if slurm_known else None,
        waiting_jobs=seen.snapshot.pending_jobs.get(pool.name, 0) + booting if slurm_known else None,
    )


def _quotas(fleet: Fleet, slices: Sequence[Slice], now: float) -> list[QuotaStatus]:
    held = holdings(slices, fleet)
    return [
        QuotaStatus(
            name=quota.name,
            generation=quota.generation,
            capacity=quota.capacity,
            chips=quota.chips,
            used={zone: sum(it.chips for it in held[quota, zone]) for zone in quota.zones},
            expires=last_day(quota.ends_at) if quota.ends_at < inf else None,
            expired=now >= quota.ends_at,
            free=quota.free,
        )
        for quota in fleet.quotas
    ]


def slice_status(cluster: Cluster, s: Slice, plan: Plan, now: float) -> SliceStatus:
    decision, state, found = plan.decisions.get(s.id), plan.states.get(s.id), s.found
    out = (host for host in s.hosts if host.drained_by_admin)
    drain = next((f"{it.name} is {'drained' if it.drained else 'down'}: {it.reason}" for it in out), "")
    if not drain and any(host.wrongly_not_responding for host in s.hosts):
        drain = "Slurm has it as not responding, and may give it no job until `sync` has put that right"
    return SliceStatus(
        slice=str(s.id),
        pool=s.id.pool,
        name=s.id.cloud_name(cluster.fleet.cluster),
        nodes=[host.name for host in s.hosts],
        slurm_state=_slurm_state(s) if state else "unknown",
        cloud_state=found.shown_state if found else "UNKNOWN" if s.unknown else None,
        zone=found.zone if found else None,
        jobs=s.job_ids,
        age_seconds=found.age(now) if found else None,
        note=(decision and (decision.problem or str(decision.record.failure or decision.note)))
        or drain
        or _health(s),
        state=state.value if state else None,
        health=found.health or None if found else None,
        symptoms=list(found.symptoms) if found else [],
    )


def _health(s: Slice) -> str:
    if s.found is None or not (s.found.symptoms or s.found.health not in ("", "HEALTHY")):
        return ""
    return f"Google reports {', '.join(filter(None, (s.found.health, *s.found.symptoms)))}"


def _slurm_state(s: Slice) -> str:
    states = Counter(host.state for host in s.hosts)
    if len(states) > 1:
        return ",".join(f"{state}:{hosts}" for state, hosts in states.most_common())
    return next(iter(states), "absent")
