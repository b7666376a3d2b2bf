"""One plan for all slices. `classify` names each slice's state, and `handlers` has what is done in it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import inf

from slurm_tpu.core.actions import Action, Create, SetComment
from slurm_tpu.core.dependencies import dependents_by_name
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Code, Reason, in_comment
from slurm_tpu.core.records import PoolRecord
from slurm_tpu.planner import (
    drains,
    failing_jobs,
    multislice,
    pool_health,
    powered_down,
    requeue,
    rollout,
    runs,
    stuck,
)
from slurm_tpu.planner.classify import SliceState
from slurm_tpu.planner.decision import Context, Decision
from slurm_tpu.planner.handlers import handle
from slurm_tpu.planner.slice import Slice
from slurm_tpu.planner.snapshot import Snapshot, slices_of
from slurm_tpu.planner.teardown import Teardown, tear_down

_NO_NOTE = Reason(Code.OTHER, "no note")


@dataclass(frozen=True)
class Plan:
    slices: Sequence[Slice]
    states: dict[SliceId, SliceState] = field(default_factory=dict)
    decisions: dict[SliceId, Decision] = field(default_factory=dict)
    pools: dict[str, PoolRecord] = field(default_factory=dict)

    @property
    def actions(self) -> list[Action]:
        return [action for decision in self.decisions.values() for action in decision.actions]

    @property
    def creates(self) -> list[Create]:
        """The oldest request first, since a rate limit may let only some through."""
        jobs = {
            s.id: min((job.number for job in s.jobs if job.holds_hosts), default=inf) for s in self.slices
        }

        def age(create: Create) -> tuple[float, float]:
            launch = self.decisions[create.slice].record.launch
            return launch.requested_at if launch else inf, jobs[create.slice]

        return sorted((it for it in self.actions if isinstance(it, Create)), key=age)


def plan(snapshot: Snapshot, fleet: Fleet, now: float, teardown: Teardown | None = None) -> Plan:
    """Without Slurm nothing is decided, except in a teardown. The plan still lists the slices."""
    slurm_known = snapshot.hosts is not None
    result = Plan(slices_of(snapshot, fleet, other_controllers=teardown is not None and teardown.force))
    by_pool: dict[str, list[Slice]] = defaultdict(list)
    for s in result.slices if slurm_known or teardown else ():
        by_pool[s.id.pool].append(s)
    pending, lacking_nodes = snapshot.pending_jobs, [job for job in snapshot.jobs.values() if job.lacks_nodes]
    shared = Context(
        now,
        jobs=snapshot.jobs,
        dependents=dependents_by_name(snapshot.jobs.values()),
        message_timeout=fleet.message_timeout,
        unreadable=snapshot.listing.unreadable,
        creates_open_at=snapshot.state.rate_limit.opens_at(now, fleet.creates_per_minute),
    )

    for name, members in by_pool.items():
        pool, record = fleet.pools.get(name), snapshot.state.pools.get(name, PoolRecord())
        record = pool_health.current(record, pool, members, now) if pool else PoolRecord()
        waiting = [job for job in lacking_nodes if name in job.partitions]
        context = replace(shared, pool=record, jobs_pending=name in pending, jobs_lack_nodes=bool(waiting))
        members = rollout.take_turns(members)
        if teardown:
            members = [s for s in members if teardown.covers(s, slurm_known=slurm_known)]
            handled = {s.id: tear_down(s, context, teardown, slurm_known=slurm_known) for s in members}
        elif pool and pool.slices_per_job > 1:
            handled = multislice.handle_together(members, context)
        else:
            handled = {s.id: handle(s, context) for s in members}
        decisions = {slice_id: it.decision for slice_id, it in handled.items()}

        if pool:
            context = replace(context, pool=pool_health.after(record, pool, decisions.values(), now))
        if pool and not teardown:
            record, slowed = failing_jobs.slow_down(pool, members, decisions, context)
            record, repaired = stuck.check(record, members, waiting, decisions | slowed, now)
            context, decisions = replace(context, pool=record), decisions | slowed | repaired
        result.pools[name] = context.pool
        for s in members:
            result.states[s.id] = handled[s.id].state
            result.decisions[s.id] = _finish(s, decisions[s.id], context) if slurm_known else decisions[s.id]
    return result


def _finish(s: Slice, decision: Decision, context: Context) -> Decision:
    """What a slice needs in any state, now that the health of its pool is known."""
    if decision.at_rest:
        decision = powered_down.offer_or_drain(s, decision, context)
    if decision.record.affected_jobs:
        decision = requeue.follow(s, decision, context)
    decision = drains.keep(s, replace(decision, record=runs.track(s, decision.record, context)), context.now)

    outdated: dict[str, list[str]] = defaultdict(list)
    for host in s.hosts:
        if (comment := in_comment(host.comment, decision.comment)) != host.comment:
            outdated[comment].append(host.name)
    reason = decision.comment or _NO_NOTE
    return decision.followed_by(*(SetComment(s.id, reason, tuple(it), text) for text, it in outdated.items()))
