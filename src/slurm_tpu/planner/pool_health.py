"""Cooldowns and pauses: what the outcomes of its slices mean for a pool."""

from collections.abc import Iterable
from dataclasses import replace

from slurm_tpu.core.fleet import Pool
from slurm_tpu.core.records import Failed, Launching, PoolRecord
from slurm_tpu.planner.decision import Decision, Outcome

BOOT_FAILURES_TO_PAUSE = 3


def current(record: PoolRecord, pool: Pool, now: float) -> PoolRecord:
    """Without a cooldown that is over, or a pause whose cause a change of the config may have fixed."""
    if record.paused and record.paused_revision != pool.revision:
        return PoolRecord()
    return replace(record, cooling="", cooling_until=0) if now >= record.cooling_until else record


def paused(record: PoolRecord, pool: Pool, why: str) -> PoolRecord:
    return record if record.paused else PoolRecord(paused=why, paused_revision=pool.revision)


def after(record: PoolRecord, pool: Pool, decisions: Iterable[Decision], now: float) -> PoolRecord:
    avoided = {*record.avoided}
    for decision in decisions:
        failed = decision.record.lifecycle
        if decision.outcome is Outcome.BOOTED:
            record = replace(record, boot_failures=0, avoided=())
        elif not isinstance(failed, Failed):
            continue
        elif decision.outcome is Outcome.PERMANENT_ERROR:
            record = paused(record, pool, failed.reason.text)
        elif decision.outcome is Outcome.BOOT_FAILED:
            record = replace(record, boot_failures=record.boot_failures + 1)
            if record.boot_failures >= BOOT_FAILURES_TO_PAUSE:
                why = f"{record.boot_failures} boots failed in a row; the last: {failed.reason}"
                record = paused(record, pool, why)
        elif decision.outcome is Outcome.NO_CAPACITY and isinstance(failed.was, Launching):
            tried = {zone for zone, _ in failed.was.placement.errors}
            # A multislice job cannot change zones within one launch, so its next launch does.
            if tried - avoided and {location.zone for location in pool.locations} - tried - avoided:
                record = replace(record, avoided=tuple(sorted({*record.avoided, *tried})))
            else:
                until = now + pool.cooldown
                record = replace(record, cooling=failed.reason.text, cooling_until=until, avoided=())
    return current(record, pool, now)
