"""The planner: from what a pass has seen to what it should do. `table` is the place to start reading."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from slurm_tpu.core.actions import Action, Annotate
from slurm_tpu.core.fleet import Fleet, Pool
from slurm_tpu.core.hosts import OURS, for_slurm
from slurm_tpu.core.memory import PoolRecord
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.planner import capacity, casualties, drains, failure, pools, table
from slurm_tpu.core.planner import teardown as cleanup
from slurm_tpu.core.planner.step import Scene, Step
from slurm_tpu.core.planner.teardown import Teardown
from slurm_tpu.core.snapshot import Slice, Snapshot, slices_of

__all__ = ["Plan", "Teardown", "plan"]


@dataclass(frozen=True)
class Plan:
    slices: Sequence[Slice] = ()
    steps: Mapping[SliceId, Step] = field(default_factory=dict)
    pools: Mapping[str, PoolRecord] = field(default_factory=dict)

    @property
    def actions(self) -> list[Action]:
        return [action for step in self.steps.values() for action in step.actions]


def plan(snapshot: Snapshot, fleet: Fleet, now: float, teardown: Teardown | None = None) -> Plan:
    slurm_known = snapshot.hosts is not None
    if not slurm_known and teardown is None:
        return Plan()
    slices = slices_of(snapshot, fleet, other_controllers=teardown is not None and teardown.force)
    by_pool: dict[str, list[Slice]] = defaultdict(list)
    for s in slices:
        by_pool[s.id.pool].append(s)
    pending = {name for job in snapshot.jobs.values() if job.pending for name in job.partitions}
    creates_open_at = snapshot.memory.throttle.opens_at(now, fleet.creates_per_minute)

    steps: dict[SliceId, Step] = {}
    records: dict[str, PoolRecord] = {}
    for name, members in by_pool.items():
        pool, record = fleet.pools.get(name), snapshot.memory.pools.get(name, PoolRecord())
        record = pools.current(record, pool, now) if pool else PoolRecord()
        scene = Scene(
            now, record, snapshot.jobs, snapshot.listing.unreadable, creates_open_at, name in pending
        )
        if teardown:
            members = [s for s in members if teardown.covers(s, slurm_known=slurm_known)]
            decided = {s.id: cleanup.decide(s, scene, teardown, slurm_known=slurm_known) for s in members}
        else:
            decided = _decide(members, pool, scene)
        if pool:
            scene = replace(scene, pool=pools.learn(record, pool, decided.values(), now))
        records[name] = scene.pool
        steps |= {s.id: _finish(s, decided[s.id], scene) if slurm_known else decided[s.id] for s in members}
    return Plan(slices, steps, records)


def _decide(members: Sequence[Slice], pool: Pool | None, scene: Scene) -> dict[SliceId, Step]:
    if pool is None or pool.slices_per_job == 1:
        return {s.id: table.decide(s, scene) for s in members}

    pins = {s.id: place for s in members if (place := capacity.pin(s))}
    scene = replace(scene, pins=pins)
    steps: dict[SliceId, Step] = {}
    for s in members:
        steps[s.id] = step = table.decide(s, scene)
        # Those that come later in this same pass must follow this one's choice of zone.
        if s.starting and step.record.attempt and step.record.attempt.place and not step.record.failed:
            pins[s.id] = step.record.attempt.place

    # The slices that were started for one job fail together, or the rest would bill for nothing.
    failed = {job.id: steps[s.id].record.failed for s in members if s.starting for job in s.jobs
              if job.holds_hosts and steps[s.id].record.failed}  # fmt: skip
    for s in members:
        reason = next((failed[job.id] for job in s.jobs if job.id in failed), "")
        if reason and not steps[s.id].record.failed and not s.running:
            steps[s.id] = failure.fail(table.remembering_its_place(s, scene.now), scene, reason)
    return steps


def _finish(s: Slice, step: Step, scene: Scene) -> Step:
    """What follows from a row, whichever it was."""
    if step.resting:
        step = pools.rest(s, step, scene)
    step = drains.keep(s, casualties.follow(s, step, scene), scene.now)

    comment = for_slurm(OURS + step.note) if step.public else ""
    stale = [
        host for host in s.hosts if host.comment != comment and (comment or host.comment.startswith(OURS))
    ]
    return step.followed_by(Annotate(s.id, comment, tuple(host.name for host in stale))) if stale else step
