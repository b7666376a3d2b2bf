"""One pass: observe, plan, act. Everything that changes a slice goes through here."""

from collections.abc import Collection
from dataclasses import dataclass

from slurm_tpu.core.cloud import Place
from slurm_tpu.core.schedule import LastPass, Wait, brief_pause
from slurm_tpu.planner import Plan, Teardown, plan
from slurm_tpu.planner.snapshot import Snapshot
from slurm_tpu.planner.stuck import advice
from slurm_tpu.reconciler.act import Acting
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.reconciler.observe import observe
from slurm_tpu.usage.recording import record_usage

AFTER_AN_ERROR = 2
"""How long to leave Slurm alone after it has refused a command."""


@dataclass(frozen=True)
class Pass:
    snapshot: Snapshot
    plan: Plan
    outcome: LastPass
    ledger_problem: str

    @property
    def unseen(self) -> list[str]:
        """What could not be read."""
        snapshot = self.snapshot
        return [*filter(None, [self.ledger_problem, snapshot.slurm_problem]), *snapshot.listing.problems]

    @property
    def stuck_pools(self) -> dict[str, str]:
        return {name: record.stuck for name, record in self.plan.pools.items() if record.stuck}

    @property
    def problems(self) -> list[str]:
        stuck = [f"pool {name} is stuck: {why}; {advice(name)}" for name, why in self.stuck_pools.items()]
        return self.unseen + [f"{name}: {problem}" for name, problem in self.outcome.problems.items()] + stuck


def preview(cluster: Cluster, *, also: Collection[Place] = (), teardown: Teardown | None = None) -> Pass:
    """What a pass would do. It takes no lock and changes nothing."""
    now = cluster.clock.time()
    snapshot = observe(cluster, thorough=True, also=also, eager=teardown is not None)
    planned = plan(snapshot, cluster.fleet, cluster.clock.time(), teardown)
    problems = {str(slice_id): step.problem for slice_id, step in planned.steps.items() if step.problem}
    outcome = LastPass(now, now, snapshot.slurm_problem, problems=problems)
    return Pass(snapshot, planned, outcome, cluster.ledger.database.take_problem())


def run_pass(
    cluster: Cluster,
    *,
    thorough: bool = False,
    also: Collection[Place] = (),
    teardown: Teardown | None = None,
) -> Pass:
    """The caller holds the lock."""
    started_at = cluster.clock.time()
    snapshot = observe(cluster, thorough=thorough, also=also, eager=teardown is not None)
    planned = plan(snapshot, cluster.fleet, cluster.clock.time(), teardown)
    acting = Acting(cluster, snapshot, planned)
    acting.run()
    record_usage(cluster.ledger.database, cluster.fleet, snapshot, planned, cluster.clock.time())

    outcome = _outcome(planned, acting, snapshot, started_at, cluster.clock.time())
    if teardown is None:
        cluster.ledger.set_last_pass(outcome)
    return Pass(snapshot, planned, outcome, cluster.ledger.database.take_problem())


def _outcome(planned: Plan, acting: Acting, snapshot: Snapshot, started_at: float, now: float) -> LastPass:
    waits, problems = {}, {}
    for slice_id, step in planned.steps.items():
        record, due, since = acting.records[slice_id], step.due, None
        call, attempt = record.call, record.attempt
        if slice_id in acting.refused_by_slurm:
            due = now + AFTER_AN_ERROR
        elif slice_id in acting.deferred or (call is not step.record.call and call and not call.operations):
            # The request was put off, refused or done at once, and the planner has yet to hear of it.
            due = now
        elif step.watch and call and call.brief and call.operations:
            due = now + brief_pause(now - call.sent_at)
        elif step.watch:
            since = call.sent_at if call else attempt.placed_at if attempt else 0
        if due is not None or since is not None:
            registered = attempt is not None and attempt.registered
            waits[str(slice_id)] = Wait(
                step.note, due, since, record.place, call.operations if call else (), registered
            )
        if problem := acting.problems.get(slice_id, step.problem):
            problems[str(slice_id)] = problem
    return LastPass(started_at, now, snapshot.slurm_problem, waits, problems)
