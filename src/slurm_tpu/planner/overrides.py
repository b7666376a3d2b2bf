"""The changes to records that an admin's commands ask for. The caller stores them, under the lock."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from slurm_tpu.core.cloud import Phase
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import PoolRecord, SliceRecord, State
from slurm_tpu.planner import running, terminate
from slurm_tpu.planner.slice import Slice

_REIMAGE = Reason(Code.ADMIN, "an admin asked for it to be made anew")


def pause(pools: Iterable[str], why: str) -> dict[str, PoolRecord]:
    return dict.fromkeys(pools, PoolRecord(paused=why, paused_by_admin=True))


def unpause(pools: Collection[str]) -> dict[str, PoolRecord]:
    return dict.fromkeys(pools, PoolRecord())


def reimage(state: State, slices: Iterable[Slice], now: float) -> dict[SliceId, SliceRecord]:
    """An orphan that may be running is deleted only after its grace, as always."""
    records = {}
    for s in (replace(s, record=state.slices.get(s.id, s.record)) for s in slices):
        if s.up:
            records[s.id] = running.to_be_replaced(s, _REIMAGE, now)
        elif s.released or s.phase is Phase.STOPPED:
            records[s.id] = terminate.terminating(s.record, _REIMAGE)
    return records


def forget_drains(state: State, reason: str) -> dict[SliceId, SliceRecord]:
    """The records that note a drain with this reason, without it. Otherwise it would be put back."""
    return {
        slice_id: replace(record, admin_drains=kept)
        for slice_id, record in state.slices.items()
        if (kept := tuple(it for it in record.admin_drains if it.reason != reason)) != record.admin_drains
    }
