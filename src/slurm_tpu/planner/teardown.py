"""An admin's `cleanup`: the same rows, without the grace, and for slices that Slurm still wants."""

from dataclasses import dataclass, replace

from slurm_tpu.core.actions import DeleteDouble
from slurm_tpu.core.cloud import Phase
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.records import Verb
from slurm_tpu.planner import calls, cancel, failure, handlers, orphans, running, terminate
from slurm_tpu.planner.decision import SLURMS_TURN, Scene, Step
from slurm_tpu.planner.snapshot import Slice

TRIES = 4
"""How often a delete is sent before giving up: an admin is waiting, and can run `cleanup` again."""


@dataclass(frozen=True)
class Teardown:
    slices: frozenset[SliceId] | None = None
    """Only these; None means all."""
    orphans_only: bool = True
    force: bool = False
    started_at: float = 0
    reason: str = "an admin ran cleanup"

    def covers(self, s: Slice, *, slurm_known: bool) -> bool:
        if self.slices is not None and s.id not in self.slices:
            return False
        return not self.orphans_only or (slurm_known and not s.active and not terminate.is_kept_stopped(s))


def spared(s: Slice, teardown: Teardown, *, slurm_known: bool) -> str:
    """Why the slice is left alone, if it is."""
    if teardown.force or s.found is None:
        return ""
    if s.busy:
        jobs = ", ".join(s.job_ids)
        return f"it runs job {jobs}" if jobs else "it runs a job"
    if s.active or s.silent or (s.released and slurm_known) or s.phase is Phase.DELETING:
        return ""
    return "a slurmd answers on it, and Slurm cannot say whether it runs a job"


def reason(s: Slice, *, slurm_known: bool) -> str:
    if s.busy:
        return "forced, though it runs a job"
    if s.active or terminate.is_kept_stopped(s) or not slurm_known:
        return "torn down"
    return "Slurm has released it" if s.released else f"an orphan: {orphans.why(s)}"


def decide(slice_: Slice, scene: Scene, teardown: Teardown, *, slurm_known: bool) -> Step:
    s = handlers.remembering_its_place(slice_, scene.now)
    if why := spared(s, teardown, slurm_known=slurm_known):
        return Step(s.record, problem=f"spared: {why}; --force would delete it")
    if s.active:
        return _power_down(s, scene, teardown)
    if s.found is None:
        return handlers.decide(s, scene) if slurm_known else Step(s.record)

    call = s.record.call
    if call and call.fault and call.sent_at < teardown.started_at:
        call = None
    refusal = call.fault if call and call.verb is Verb.DELETE and s.phase is not Phase.DELETING else None
    if call and refusal and (call.tries >= TRIES or refusal.cause in calls.INCURABLE):
        return Step(s.record, problem=f"cannot delete it: {refusal}")
    record = replace(s.record, call=call, released=True, spoiled=s.record.spoiled or teardown.reason)
    s = replace(s, record=record)
    step = (
        terminate.released(s, scene) if slurm_known else calls.delete(s, record, teardown.reason, scene.now)
    )
    return step.followed_by(
        *(DeleteDouble(s.id, teardown.reason, it) for it in s.doubles if it.phase is not Phase.DELETING)
    )


def _power_down(s: Slice, scene: Scene, teardown: Teardown) -> Step:
    s = replace(s, record=replace(s.record, spoiled=teardown.reason if s.up else s.record.spoiled))
    if s.sent_down:
        return failure.await_power_down(s, scene)
    if s.busy and teardown.force:
        return failure.fail(s, scene, f"{s.id} was deleted: {teardown.reason}")
    if s.busy:
        return Step(s.record)
    if s.starting:
        return cancel.end(s, scene, teardown.reason)
    note = "waiting for Slurm to power it down"
    return Step(s.record, running.retire(s, teardown.reason), note, due=scene.now + 2 * SLURMS_TURN)
