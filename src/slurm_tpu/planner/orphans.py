"""A slice of ours that Slurm neither wants nor has told us to delete."""

from dataclasses import replace

from slurm_tpu.core.cloud import Phase
from slurm_tpu.core.text import moment
from slurm_tpu.planner import calls
from slurm_tpu.planner.decision import Scene, Step
from slurm_tpu.planner.snapshot import Slice

_ALIVE = (
    "but a slurmd answers on it, so Slurm may have lost its state; "
    "if nothing on it matters, run `slurm-tpu cleanup --force`"
)


def orphan(s: Slice, scene: Scene) -> Step:
    if s.phase is Phase.STOPPED and s.record.spoiled:
        return _delete(s, scene, s.record.spoiled)
    since = scene.now if s.record.orphaned_at is None else s.record.orphaned_at
    silent_at = (s.record.silent_at or scene.now) if s.silent else None
    record = replace(s.record, orphaned_at=since, silent_at=silent_at)
    ends_at = max(since + s.orphan_grace, silent_at + s.silence_needed if silent_at else 0)
    if scene.now < ends_at:
        return Step(record, note=f"an orphan, to be deleted at {moment(ends_at)}")
    if not s.silent:
        return Step(record, problem=f"{why(s)}, {_ALIVE}")
    return _delete(s, scene, f"an orphan: {why(s)}")


def why(s: Slice) -> str:
    return "Slurm has it powered down" if s.hosts else "Slurm does not know it"


def _delete(s: Slice, scene: Scene, reason: str) -> Step:
    return calls.delete(s, replace(s.record, released=True, spoiled=reason), reason, scene.now)
