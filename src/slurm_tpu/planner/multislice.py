"""A pool whose jobs may take several slices: those share a zone, and start or fail together."""

from collections.abc import Sequence
from dataclasses import replace

from slurm_tpu.core.cloud import Location, Phase
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Reason
from slurm_tpu.planner import failure
from slurm_tpu.planner.decision import Context
from slurm_tpu.planner.handlers import Handled, handle, track_location
from slurm_tpu.planner.placement import DEFINITE
from slurm_tpu.planner.slice import Slice


def handle_together(members: Sequence[Slice], context: Context) -> dict[SliceId, Handled]:
    pins = pins_of(members)
    context = replace(context, pins=pins)
    handled: dict[SliceId, Handled] = {}
    failures: dict[str, Reason] = {}
    for s in members:
        handled[s.id] = handle(s, context)
        record = handled[s.id].decision.record
        if s.starting and record.launch and record.launch.placement.location and not s.waits_for_room:
            # Those that come later in this same reconcile must follow this one's choice of zone.
            pins[s.id] = record.launch.placement.location
        elif s.starting and record.failure:
            failures |= dict.fromkeys(s.job_ids, record.failure)
    # When one slice of a starting job fails, its others would bill for nothing.
    for s in members:
        state, decision = handled[s.id]
        reason = next((failures[job] for job in s.job_ids if job in failures), None)
        if reason and not (decision.record.failure or s.runs_job):
            handled[s.id] = Handled(state, failure.fail(track_location(s, context.now), context, reason))
    return handled


def pins_of(members: Sequence[Slice]) -> dict[SliceId, Location]:
    return {s.id: location for s in members if (location := _pin(s))}


def _pin(s: Slice) -> Location | None:
    """Slurm may give any of the slices to one job, so all that can take jobs share a zone."""
    if s.record.replace_reason or s.must_go or s.released or s.leaving:
        return None
    if s.found:
        usable = s.phase not in (Phase.FAILED, Phase.LOST, Phase.DELETING)
        return s.found.ref.location if usable and (s.active or s.phase is Phase.STOPPED) else None
    call = s.record.last_call
    return None if call and call.fault and call.fault.cause in DEFINITE else s.record.location
