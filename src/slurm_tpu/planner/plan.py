"""One plan for all slices, made in three passes.

1. Across pools, `limits` and `quotas` mark the slices that must go, that have room, or that wait for it.
2. For each slice, `classify` names its state, and `handlers` has what is done in that state.
3. Each pool is judged by how its slices fared, and `_finish` adds what a slice needs in any state.

Last, `progress` words the outcome for each `srun` and `salloc` that waits.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf

from slurm_tpu.core.actions import Action, Create, Notify, SetComment
from slurm_tpu.core.dependencies import dependents_by_name
from slurm_tpu.core.fleet import Fleet, Pool
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Code, Reason, in_comment
from slurm_tpu.core.records import PoolRecord
from slurm_tpu.planner import (
    drains,
    failing_jobs,
    limits,
    multislice,
    pool_health,
    powered_down,
    progress,
    quotas,
    requeue,
    rollout,
    runs,
    stuck,
)
from slurm_tpu.planner.classify import SliceState
from slurm_tpu.planner.decision import Context, Decision
from slurm_tpu.planner.handlers import handle, track_location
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
    messages: list[Notify] = field(default_factory=list)
    """They change nothing, so they are not among the `actions`."""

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
    if not (slurm_known or teardown):
        return result
    slices = [limits.with_bar(s, fleet, snapshot, now) for s in result.slices]
    contexts = _contexts(_by_pool(slices), snapshot, fleet, now)
    if fleet.quotas and not teardown:
        slices = quotas.share_out([track_location(s, now) for s in slices], fleet, contexts, now)
    for name, members in _by_pool(slices).items():
        pool = fleet.pools.get(name)
        _plan_pool(result, pool, rollout.take_turns(members), contexts[name], teardown, slurm_known)
    if not teardown:
        _tell_waiting_jobs(result, snapshot, fleet, now)
    return result


def _by_pool(slices: Iterable[Slice]) -> dict[str, list[Slice]]:
    by_pool = defaultdict(list)
    for s in slices:
        by_pool[s.id.pool].append(s)
    return by_pool


def _contexts(
    by_pool: Mapping[str, Sequence[Slice]], snapshot: Snapshot, fleet: Fleet, now: float
) -> dict[str, Context]:
    pending, lacking_nodes = snapshot.pending_jobs, [job for job in snapshot.jobs.values() if job.lacks_nodes]
    shared = Context(
        now,
        jobs=snapshot.jobs,
        dependents=dependents_by_name(snapshot.jobs.values()),
        message_timeout=fleet.message_timeout,
        unreadable=snapshot.listing.unreadable,
        creates_open_at=snapshot.state.rate_limit.opens_at(now, fleet.creates_per_minute),
    )

    def context_of(name: str, members: Sequence[Slice]) -> Context:
        if (pool := fleet.pools.get(name)) is None:
            return replace(shared, jobs_pending=name in pending)
        record = pool_health.current(snapshot.state.pools.get(name, PoolRecord()), pool, members, now)
        barred = limits.barred_zones(pool, fleet, snapshot.spent, now)
        return replace(
            shared,
            pool=replace(record, over_limit=limits.why_closed(pool, barred)),
            jobs_pending=name in pending,
            lacking_nodes=[job for job in lacking_nodes if name in job.partitions],
            barred=barred,
            ceilings=limits.ceilings(pool, fleet, now),
            pins=multislice.pins_of(members) if pool.slices_per_job > 1 else {},
        )

    return {name: context_of(name, members) for name, members in by_pool.items()}


def _plan_pool(
    result: Plan,
    pool: Pool | None,
    members: list[Slice],
    context: Context,
    teardown: Teardown | None,
    slurm_known: bool,
) -> None:
    """Adds the pool and its slices to `result`. `pool` is None if it has left the config."""
    name, now = members[0].id.pool, context.now
    if teardown:
        members = [s for s in members if teardown.covers(s, slurm_known=slurm_known)]
        handled = {s.id: tear_down(s, context, teardown, slurm_known=slurm_known) for s in members}
    elif pool and pool.slices_per_job > 1:
        handled = multislice.handle_together(members, context)
    else:
        handled = {s.id: handle(s, context) for s in members}
    decisions = {slice_id: it.decision for slice_id, it in handled.items()}

    if pool:
        record = pool_health.after(context.pool, pool, decisions.values(), now)
        context = replace(context, pool=replace(record, over_limit=context.pool.over_limit))
    if pool and not teardown:
        record, slowed = failing_jobs.slow_down(pool, members, decisions, context)
        record, repaired = stuck.check(record, members, context.lacking_nodes, decisions | slowed, now)
        context, decisions = replace(context, pool=record), decisions | slowed | repaired
    result.pools[name] = context.pool
    for s in members:
        result.states[s.id] = handled[s.id].state
        result.decisions[s.id] = _finish(s, decisions[s.id], context) if slurm_known else decisions[s.id]


def _tell_waiting_jobs(result: Plan, snapshot: Snapshot, fleet: Fleet, now: float) -> None:
    """Adds to `result` the messages that are news, and the record of what each job has then been told."""
    told: dict[str, list[tuple[int, str]]] = defaultdict(list)
    if jobs := progress.waiting_jobs(snapshot.jobs):
        planned = [progress.Planned(s, result.states[s.id], result.decisions[s.id]) for s in result.slices]
        current = {it.job.number: it for it in progress.report(jobs, planned, result.pools, fleet, now)}
        last = {job: (name, text) for name, pool in snapshot.state.pools.items() for job, text in pool.told}
        for job in jobs:
            name, text = last.get(job.number, ("", ""))
            if (message := current.get(job.number)) and message.reason.text != text:
                result.messages.append(message)
                name, text = message.slice.pool, message.reason.text
            told[name].append((job.number, text))
    for name, record in result.pools.items():
        result.pools[name] = replace(record, told=tuple(sorted(told[name])))


def _finish(s: Slice, decision: Decision, context: Context) -> Decision:
    """What a slice needs in any state, now that the health of its pool is known."""
    if decision.at_rest:
        decision = powered_down.offer_or_drain(s, decision, context)
    if decision.record.affected_jobs:
        decision = requeue.follow(s, decision, context)
    decision = drains.keep(s, replace(decision, record=runs.track(s, decision.record, context)), context.now)
    return _with_comments(s, decision)


def _with_comments(s: Slice, decision: Decision) -> Decision:
    """Brings the note in each host's comment up to date, with one action for the hosts that read alike."""
    outdated: dict[str, list[str]] = defaultdict(list)
    for host in s.hosts:
        if (comment := in_comment(host.comment, decision.comment)) != host.comment:
            outdated[comment].append(host.name)
    reason = decision.comment or _NO_NOTE
    return decision.followed_by(*(SetComment(s.id, reason, tuple(it), text) for text, it in outdated.items()))
