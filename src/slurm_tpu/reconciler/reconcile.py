"""One reconcile: observe, plan, act. Everything that changes a slice goes through here."""

import logging
from collections.abc import Collection
from dataclasses import dataclass

from slurm_tpu.core.cloud import Location
from slurm_tpu.core.records import SliceRecord
from slurm_tpu.core.schedule import Summary, Wait, short_pause
from slurm_tpu.core.text import span
from slurm_tpu.planner import clock_step
from slurm_tpu.planner.decision import Decision
from slurm_tpu.planner.plan import Plan, plan
from slurm_tpu.planner.snapshot import Snapshot
from slurm_tpu.planner.stuck import advice
from slurm_tpu.planner.teardown import Teardown
from slurm_tpu.reconciler import researchers
from slurm_tpu.reconciler.act import Executor
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.reconciler.observe import observe
from slurm_tpu.state.store import CLOCK, StateStore
from slurm_tpu.usage import spending
from slurm_tpu.usage.store import Meter

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Reconciliation(Summary):
    snapshot: Snapshot
    plan: Plan
    database_problem: str

    @property
    def unreadable(self) -> list[str]:
        return [*filter(None, [self.database_problem, self.slurm_problem]), *self.snapshot.listing.problems]

    @property
    def stuck_pools(self) -> dict[str, str]:
        return {name: record.stuck for name, record in self.plan.pools.items() if record.stuck}

    @property
    def cluster_problems(self) -> list[str]:
        stuck = [f"pool {name} is stuck: {why}; {advice(name)}" for name, why in self.stuck_pools.items()]
        return self.unreadable + stuck

    @property
    def all_problems(self) -> list[str]:
        return self.cluster_problems + [f"{name}: {problem}" for name, problem in self.problems.items()]


def reconcile(
    cluster: Cluster,
    *,
    all_zones: bool = False,
    also: Collection[Location] = (),
    teardown: Teardown | None = None,
    dry_run: bool = False,
) -> Reconciliation:
    """The caller holds the lock, except for a dry run, which changes nothing."""
    started_at = cluster.clock.time()
    if not dry_run:
        _note_the_time(cluster.store, started_at)
    snapshot = observe(
        cluster, all_zones=all_zones, also=also, probe_now=teardown is not None, under_lock=not dry_run
    )
    state_dir, meter = cluster.store.database.path.parent, Meter(cluster.store.database)
    budgeted = cluster.fleet.budget.is_set
    if budgeted:
        snapshot = spending.added_to(snapshot, state_dir, meter, cluster.fleet, started_at)
    planned = plan(snapshot, cluster.fleet, cluster.clock.time(), teardown)
    executor = Executor(cluster, snapshot, planned)
    if not dry_run:
        executor.run()
        meter.record(cluster.fleet, snapshot, planned.slices, cluster.clock.time())
    if not (dry_run or teardown or snapshot.slurm_problem):
        researchers.serve(cluster, snapshot, planned)
    if budgeted and not dry_run:
        spending.write(state_dir, spending.read(state_dir, meter, cluster.fleet, cluster.clock.time()))

    now, waits, problems = cluster.clock.time(), {}, {}
    for slice_id, decision in planned.decisions.items():
        if wait := _wait(decision, executor.records[slice_id], executor.retry_in.get(slice_id), now):
            waits[str(slice_id)] = wait
        if problem := executor.problems.get(slice_id, decision.problem):
            problems[str(slice_id)] = problem
    timers = [it.timer for it in planned.decisions.values() if it.timer and it.timer > started_at]
    summary = Summary(
        started_at, now, snapshot.slurm_problem, waits, problems, min(timers, default=None), snapshot.spent
    )
    if teardown is None and not dry_run:
        cluster.store.set_last_summary(summary)
    database_problem = cluster.store.database.take_problem()
    return Reconciliation(**vars(summary), snapshot=snapshot, plan=planned, database_problem=database_problem)


def preview(
    cluster: Cluster, *, also: Collection[Location] = (), teardown: Teardown | None = None
) -> Reconciliation:
    return reconcile(cluster, all_zones=True, also=also, teardown=teardown, dry_run=True)


def _note_the_time(store: StateStore, now: float) -> None:
    """As the first write, this also shows whether the records that are read next can be up to date."""
    seconds_back = (store.time_of(CLOCK) or now) - now
    if seconds_back <= 0:
        store.save(clock_reads=now)
        return
    log.warning(
        "the clock has stepped back by %s or more, and our timers go back with it", span(seconds_back)
    )
    state = clock_step.follow(store.state(), seconds_back)
    store.save(state.slices, state.pools, rate_limit=state.rate_limit, clock_reads=now)


def _wait(decision: Decision, record: SliceRecord, retry_in: float | None, now: float) -> Wait | None:
    """What a slice waits for, given how its requests have fared."""
    call, launch, due, since = record.last_call, record.launch, decision.due, None
    if retry_in is not None:
        due = now + retry_in
    elif decision.watch and call and call.short and call.operations:
        due = now + short_pause(now - call.sent_at)
    elif decision.watch:
        since = call.sent_at if call else launch.placement.since if launch else 0
    if due is None and since is None:
        return None
    operations, awaits_addresses = call.operations if call else (), bool(launch and not launch.has_addresses)
    return Wait(decision.note, due, since, record.location, operations, awaits_addresses)
