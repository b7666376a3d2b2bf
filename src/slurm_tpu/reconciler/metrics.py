"""What a reconcile saw, as a file for node_exporter's textfile collector."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from math import inf

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from slurm_tpu.core.cloud import Phase
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.reasons import Code
from slurm_tpu.core.records import Lifecycle, Orphaned, Terminating
from slurm_tpu.planner.chips import holdings
from slurm_tpu.planner.slice import Slice
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.reconciler.reconcile import Reconciliation
from slurm_tpu.slurm.files import replace_file
from slurm_tpu.usage.metering import chips

log = logging.getLogger(__name__)

Values = dict[tuple[str, ...], float]
Metric = tuple[str, str, tuple[str, ...], Values]
"""A name, its help, the names of its labels, and a value for each combination of those."""


class Textfile:
    """Called after each reconcile. A file that cannot be written is logged once, and stops nothing."""

    def __init__(self) -> None:
        self._problem = ""

    def __call__(self, cluster: Cluster, done: Reconciliation) -> None:
        if (path := cluster.config.sync.metrics_file) is None:
            return
        problem = ""
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, exposition(cluster.fleet, done))
        except OSError as error:
            fix = "let SlurmUser write in its directory"
            problem = f"cannot write the metrics to {path} ({error.strerror}); {fix}"
        if problem and problem != self._problem:
            log.warning("%s", problem)
        self._problem = problem


def exposition(fleet: Fleet, done: Reconciliation) -> str:
    registry = CollectorRegistry()
    metrics = (*_of_the_reconcile(done), *_of_limits(fleet, done), *_of_pools(fleet, done))
    for name, text, labels, values in metrics:
        gauge = Gauge(f"slurm_tpu_{name}", text, ("cluster", *labels), registry=registry)
        for key, value in values.items():
            gauge.labels(fleet.cluster, *key).set(value)
    return generate_latest(registry).decode()


def _of_the_reconcile(done: Reconciliation) -> Iterator[Metric]:
    snapshot = done.snapshot
    for name, text, value in (
        ("last_sync_timestamp_seconds", "When the last sync ended.", done.polled_at),
        ("sync_duration_seconds", "How long it took.", done.polled_at - done.started_at),
        ("slurm_readable", "Whether Slurm answered.", snapshot.hosts is not None),
        ("ledger_ok", "Whether the state database could be read and written.", not done.database_problem),
    ):
        yield name, text, (), {(): value}
    readable: Values = {it: it not in snapshot.listing.unreadable for it in sorted(snapshot.locations)}
    yield "zone_readable", "Whether the zone could be listed.", ("api", "zone"), readable


def _of_limits(fleet: Fleet, done: Reconciliation) -> Iterator[Metric]:
    held = holdings(done.plan.slices, fleet)
    accounts = [(quota, zone) for quota in fleet.quotas for zone in quota.zones]
    used: Values = {(it.name, zone): sum(each.chips for each in held[it, zone]) for it, zone in accounts}
    allowed: Values = {(it.name, zone): it.allows(done.started_at) for it, zone in accounts}
    ends: Values = {(it.name,): it.ends_at for it in fleet.quotas if it.ends_at < inf}
    yield "quota_chips_used", "Chips that count against the quota.", ("quota", "zone"), used
    yield "quota_chips_allowed", "Chips that the quota allows now.", ("quota", "zone"), allowed
    yield "quota_expiry_timestamp_seconds", "When the quota ends.", ("quota",), ends
    if fleet.budget.is_set:
        yield "budget_spent", "What has been spent this month.", (), {(): done.spent}
        yield "budget_monthly", "The most to spend in a month.", (), {(): fleet.budget.monthly}


def _of_pools(fleet: Fleet, done: Reconciliation) -> Iterator[Metric]:
    """Every series is there even at zero, so that a rule can see it change."""
    slices = done.plan.slices
    pools = sorted({*fleet.pools, *(s.id.pool for s in slices if s.found)})
    phases = Counter((s.id.pool, it.phase) for s in slices for it in (s.found, *s.duplicates) if it)
    by_phase: Values = {(pool, phase.value): phases[pool, phase] for pool in pools for phase in Phase}
    yield "slices", "Slices in the cloud.", ("pool", "phase"), by_phase

    def by_pool(name: str, text: str, values: Mapping[str, float]) -> Metric:
        return name, text, ("pool",), {(pool,): values.get(pool, 0) for pool in pools}

    records = done.plan.pools or done.snapshot.state.pools
    sizes = {name: pool.slices for name, pool in fleet.pools.items()}
    paused = {name: bool(record.paused) for name, record in records.items()}
    cooling = {name: bool(record.cooling) for name, record in records.items()}
    yield by_pool("slices_configured", "The most slices at once.", sizes)
    yield by_pool("pool_paused", "Whether it is paused, by an admin or after errors.", paused)
    yield by_pool("pool_cooling", "Whether it waits after a stockout.", cooling)
    closed = {name: bool(record.over_limit) for name, record in records.items()}
    yield by_pool("pool_closed", "Whether quotas or the budget allow it no slice.", closed)
    stuck = dict.fromkeys(done.stuck_pools, True)
    yield by_pool("pool_stuck", "Whether a job waits although slices are free for it.", stuck)
    if done.snapshot.hosts is None:
        return

    in_use: Values = {(pool, use): 0 for pool in pools for use in ("job", "boot", "idle", "static_idle")}
    for s in slices:
        if s.found and s.alive:
            in_use[s.id.pool, _use(s)] += chips(s, s.found)
    yield "chips", "Chips that are billed, by what they do.", ("pool", "use"), in_use
    orphans = (s for s in slices if s.found and _is_orphan(done.plan.decisions[s.id].record.lifecycle))
    troubled = (s for s in slices if str(s.id) in done.problems)
    yield by_pool("orphan_slices", "Slices that Slurm does not want.", Counter(s.id.pool for s in orphans))
    yield by_pool("troubled_slices", "Slices that need an admin.", Counter(s.id.pool for s in troubled))
    yield by_pool("pending_jobs", "Jobs that wait for nodes.", done.snapshot.pending_jobs)


def _use(s: Slice) -> str:
    if s.runs_job:
        return "job"
    return "boot" if s.starting else "static_idle" if s.static and s.up else "idle"


def _is_orphan(it: Lifecycle | None) -> bool:
    return isinstance(it, Orphaned) or (isinstance(it, Terminating) and it.reason.code is Code.ORPHANED)
