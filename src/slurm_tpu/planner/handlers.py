"""What is done about a slice in each state."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from slurm_tpu.core.actions import DeleteDuplicate
from slurm_tpu.core.cloud import ALIVE, Phase
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import Failed
from slurm_tpu.planner import bad_chips, cancel, failure, launch, orphans, running, terminate
from slurm_tpu.planner.classify import SliceState, classify
from slurm_tpu.planner.decision import Context, Decision
from slurm_tpu.planner.slice import Slice, registered_from

HANDLERS: Mapping[SliceState, Callable[[Slice, Context], Decision]] = {
    SliceState.POWERING_DOWN: terminate.wait_for_power_down,
    SliceState.CHECKPOINTING: running.wait_for_checkpoint,
    SliceState.CLOUD_UNKNOWN: terminate.keep_as_it_is,
    SliceState.LOST: failure.lost,
    SliceState.REPAIRING: running.wait_for_repair,
    SliceState.NODE_DOWN: failure.node_down,
    SliceState.PARTLY_RELEASED: cancel.release_the_rest,
    SliceState.BOOT_FAILED: failure.boot_failed,
    SliceState.OVER_LIMIT: failure.over_limit,
    SliceState.DRAINING: running.drain,
    SliceState.RUNNING: running.serve,
    SliceState.TERMINATING: terminate.terminate,
    SliceState.ORPHANED: orphans.delete_after_grace,
    SliceState.POWERED_DOWN: terminate.rest,
    SliceState.CANCELLED: cancel.cancel,
    SliceState.PARTLY_RUNNING: running.let_it_finish,
    SliceState.DENIED: failure.denied,
    SliceState.NO_CAPACITY: failure.no_capacity,
    SliceState.TIMED_OUT: failure.timed_out,
    SliceState.REPLACING: launch.delete_leftover,
    SliceState.BOOTING: launch.set_addresses,
    SliceState.QUEUED: launch.wait_for_capacity,
    SliceState.WAITING_FOR_CLOUD: launch.wait_for_cloud,
    SliceState.WAITING_FOR_SLURM: launch.wait_for_slurm,
    SliceState.THROTTLED: launch.wait_for_admission,
    SliceState.RESTARTING: launch.start,
    SliceState.CREATING: launch.create,
}


class Handled(NamedTuple):
    state: SliceState
    decision: Decision


def handle(observed: Slice, context: Context) -> Handled:
    s = launch.track(track_location(_undo_unsent_failure(observed), context.now), context)
    s = bad_chips.track(s, context)
    state = classify(s, context)
    decision = HANDLERS[state](s, context).followed_by(*_duplicates_to_delete(observed))
    decision = bad_chips.keep_drained(s, decision, context)
    # A failure counts against its pool once, however often it has to be sent.
    return Handled(state, replace(decision, outcome=None) if observed.record.failure else decision)


def _undo_unsent_failure(s: Slice) -> Slice:
    """We were killed, or Slurm refused the command. The failure is then decided anew, from what is seen."""
    untouched = s.hosts and all(host.active and host.addressed and not host.down for host in s.hosts)
    if untouched and isinstance(failed := s.record.lifecycle, Failed):
        return replace(s, record=replace(s.record, lifecycle=failed.was))
    return s


def track_location(s: Slice, now: float) -> Slice:
    """Note where the slice is. Forget that only when it is surely not there, nor on its way."""
    call, location = s.record.last_call, s.found.ref.location if s.found else None
    may_be_there = s.unknown or s.up or (call and call.may_yet_create(now))
    # Listings hold only TPUs. Any other VM with our name is seen only while we ask for it by that name.
    in_conflict = s.name_conflict and s.name_conflict.ref.location == s.record.location
    if location == s.record.location or (location is None and (may_be_there or in_conflict)):
        return s
    return replace(s, record=replace(s.record, location=location))


def _duplicates_to_delete(s: Slice) -> list[DeleteDuplicate]:
    """Ours in two zones: keep the registered one. While that is unclear, keep all that could be it."""
    if s.found is None:
        return []
    # Any copy of an orphan may run a job that Slurm has forgotten, so they share its grace and its probe.
    clear = registered_from(s.hosts, s.found) if s.up else s.active or s.released or s.kept_stopped
    return [
        DeleteDuplicate(s.id, Reason(Code.LEFTOVER, f"it also exists in {s.found.zone}"), duplicate)
        for duplicate in s.duplicates
        if duplicate.phase is not Phase.DELETING
        if duplicate.phase not in ALIVE or (clear and not registered_from(s.hosts, duplicate))
    ]
