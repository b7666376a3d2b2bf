"""A pool whose jobs may take several slices: those share a zone, and start or fail together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from slurm_tpu.core.cloud import Phase, Place
from slurm_tpu.core.names import SliceId
from slurm_tpu.planner import failure, handlers
from slurm_tpu.planner.decision import Scene, Step
from slurm_tpu.planner.placement import DEFINITE
from slurm_tpu.planner.snapshot import Slice


def decide(members: Sequence[Slice], scene: Scene) -> dict[SliceId, Step]:
    pins = {s.id: place for s in members if (place := _pin(s))}
    scene = replace(scene, pins=pins)
    steps: dict[SliceId, Step] = {}
    for s in members:
        steps[s.id] = handlers.decide(s, scene)
        record = steps[s.id].record
        # Those that come later in this same pass must follow this one's choice of zone.
        if s.starting and record.attempt and record.attempt.place and not record.failed:
            pins[s.id] = record.attempt.place
    return steps | _failing_along(members, steps, scene)


def _pin(s: Slice) -> Place | None:
    """Slurm may give any of the slices to one job, so all that can take jobs share a zone."""
    if s.record.spoiled or s.released or any(host.leaving for host in s.hosts):
        return None
    if s.found:
        usable = s.phase not in (Phase.FAILED, Phase.LOST, Phase.DELETING)
        return s.found.ref.place if usable and (s.active or s.phase is Phase.STOPPED) else None
    call = s.record.call
    return None if call and call.fault and call.fault.cause in DEFINITE else s.record.place


def _failing_along(
    members: Sequence[Slice], steps: Mapping[SliceId, Step], scene: Scene
) -> dict[SliceId, Step]:
    """When one slice of a starting job fails, its others would bill for nothing."""
    failed = [s for s in members if s.starting and steps[s.id].record.failed]
    reasons = {job.id: steps[s.id].record.failed for s in failed for job in s.jobs if job.holds_hosts}
    return {
        s.id: failure.fail(handlers.remembering_its_place(s, scene.now), scene, reasons[job.id])
        for s in members
        for job in s.jobs
        if job.id in reasons and not (steps[s.id].record.failed or s.running)
    }
