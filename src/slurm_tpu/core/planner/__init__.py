"""The planner: from what a pass has seen to what it should do. `table` is the place to start reading."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from slurm_tpu.core.actions import Action, Annotate
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.hosts import OURS, for_slurm
from slurm_tpu.core.memory import PoolRecord
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.planner import casualties, drains, multislice, pools, table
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
        elif pool and pool.slices_per_job > 1:
            decided = multislice.decide(members, scene)
        else:
            decided = {s.id: table.decide(s, scene) for s in members}
        if pool:
            scene = replace(scene, pool=pools.learn(record, pool, decided.values(), now))
        records[name] = scene.pool
        steps |= {s.id: _finish(s, decided[s.id], scene) if slurm_known else decided[s.id] for s in members}
    return Plan(slices, steps, records)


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
