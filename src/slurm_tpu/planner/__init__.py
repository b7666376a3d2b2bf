"""The planner: from what a pass has seen to what it should do. `table` is the place to start reading."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from slurm_tpu.core.actions import Action, Annotate
from slurm_tpu.core.dependencies import dependents_by_name
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.hosts import with_our_note
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.records import PoolRecord
from slurm_tpu.planner import drains, handlers, multislice, pool_health, requeue, stuck
from slurm_tpu.planner import teardown as cleanup
from slurm_tpu.planner.decision import Scene, Step
from slurm_tpu.planner.snapshot import Slice, Snapshot, slices_of
from slurm_tpu.planner.teardown import Teardown

__all__ = ["Plan", "Teardown", "plan"]


@dataclass(frozen=True)
class Plan:
    slices: Sequence[Slice] = ()
    steps: Mapping[SliceId, Step] = field(default_factory=dict)
    pools: Mapping[str, PoolRecord] = field(default_factory=dict)

    @property
    def actions(self) -> list[Action]:
        return [action for step in self.steps.values() for action in step.actions]

    def all_slices(self, snapshot: Snapshot, fleet: Fleet) -> Sequence[Slice]:
        """Without Slurm the plan is empty, but the cloud's slices are still shown and billed."""
        return self.slices or slices_of(snapshot, fleet)


def plan(snapshot: Snapshot, fleet: Fleet, now: float, teardown: Teardown | None = None) -> Plan:
    slurm_known = snapshot.hosts is not None
    if not slurm_known and teardown is None:
        return Plan()
    slices = slices_of(snapshot, fleet, other_controllers=teardown is not None and teardown.force)
    by_pool: dict[str, list[Slice]] = defaultdict(list)
    for s in slices:
        by_pool[s.id.pool].append(s)
    pending = snapshot.pending_jobs
    creates_open_at = snapshot.memory.throttle.opens_at(now, fleet.creates_per_minute)
    dependents = dependents_by_name(snapshot.jobs.values())
    lacking_nodes = [job for job in snapshot.jobs.values() if job.lacks_nodes]

    steps: dict[SliceId, Step] = {}
    records: dict[str, PoolRecord] = {}
    for name, members in by_pool.items():
        pool, record = fleet.pools.get(name), snapshot.memory.pools.get(name, PoolRecord())
        record = pool_health.current(record, pool, now) if pool else PoolRecord()
        scene = Scene(
            now,
            record,
            snapshot.jobs,
            snapshot.listing.unreadable,
            creates_open_at,
            name in pending,
            fleet.message_timeout,
            dependents,
        )
        if teardown:
            members = [s for s in members if teardown.covers(s, slurm_known=slurm_known)]
            decided = {s.id: cleanup.decide(s, scene, teardown, slurm_known=slurm_known) for s in members}
        elif pool and pool.slices_per_job > 1:
            decided = multislice.decide(members, scene)
        else:
            decided = {s.id: handlers.decide(s, scene) for s in members}
        if pool:
            scene = replace(scene, pool=pool_health.learn(record, pool, decided.values(), now))
        if pool and not teardown:
            waiting = [job for job in lacking_nodes if name in job.partitions]
            record, changed = stuck.watch(members, decided, waiting, scene)
            scene, decided = replace(scene, pool=record), decided | changed
        records[name] = scene.pool
        steps |= {s.id: _finish(s, decided[s.id], scene) if slurm_known else decided[s.id] for s in members}
    return Plan(slices, steps, records)


def _finish(s: Slice, step: Step, scene: Scene) -> Step:
    """What follows from a row, whichever it was."""
    if step.resting:
        step = pool_health.rest(s, step, scene)
    step = drains.keep(s, requeue.follow(s, step, scene), scene.now)

    by_comment: dict[str, list[str]] = defaultdict(list)
    for host in s.hosts:
        if (comment := with_our_note(host.comment, step.note if step.public else "")) != host.comment:
            by_comment[comment].append(host.name)
    return step.followed_by(*(Annotate(s.id, comment, tuple(names)) for comment, names in by_comment.items()))
