"""Cooldowns and pauses: what the outcomes of its slices mean for a pool.

A pause that we set ends by itself. From time to time one slice, the probe, may be created, and the pool
opens when a slice boots.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from slurm_tpu.core.backoff import backoff
from slurm_tpu.core.faults import PERMANENT
from slurm_tpu.core.fleet import Pool
from slurm_tpu.core.records import Failed, Launching, PoolRecord
from slurm_tpu.planner import admission
from slurm_tpu.planner.decision import Decision, Outcome
from slurm_tpu.planner.drains import is_out_of_service
from slurm_tpu.planner.slice import Slice

BOOT_FAILURES_TO_PAUSE = 3
ERRORS_TO_PAUSE = 2
FIRST_PROBE, LONGEST_PROBE_INTERVAL = 45, 3600


def current(record: PoolRecord, pool: Pool, members: Sequence[Slice], now: float) -> PoolRecord:
    """The record as the time, the config and the listings leave it, before any slice is handled."""
    if record.paused and not record.paused_by_admin:
        if record.paused_revision != pool.revision:
            return PoolRecord()
        return replace(record, probe=_probe(record, members)) if now >= record.probe_at else record
    # A slice that failed on a refused listing is not offered again while that lasts, so it cannot fail twice.
    refused = (s.record.failure for s in members if s.unknown and s.unknown.cause in PERMANENT)
    if record.errors and (why := next(filter(None, refused), None)):
        return _paused(pool, why.text, now)
    return replace(record, cooling="", cooling_until=0) if now >= record.cooling_until else record


def _probe(record: PoolRecord, members: Sequence[Slice]) -> int | None:
    """The one that is being tried. Until then it is chosen anew, so that no slow delete holds up the pool."""
    usable = [
        s
        for s in members
        if not (admission.obstacle_to(s) or any(is_out_of_service(it, s) for it in s.hosts))
    ]
    if any(s.id.number == record.probe and s.active and (s.record.launch or not s.up) for s in usable):
        return record.probe

    def rank(s: Slice) -> tuple[bool, bool, bool]:
        """A static slice comes before others, as it needs no job to be tried."""
        may_still_exist = bool(s.unknown or s.found) and not s.kept_stopped
        return may_still_exist, not s.static, s.id.number != record.probe

    best = min((s for s in usable if not s.active), key=rank, default=None)
    return best.id.number if best else None


def after(record: PoolRecord, pool: Pool, decisions: Collection[Decision], now: float) -> PoolRecord:
    if record.paused_by_admin:
        return record
    if any(decision.outcome is Outcome.BOOTED for decision in decisions):
        record = _recovered(record)
    failures = [(it.outcome, failed) for it in decisions if isinstance(failed := it.record.lifecycle, Failed)]
    before = record
    for outcome, failed in failures:
        if record.paused:
            record = _after_a_probe(record, pool, outcome, failed, now)
        elif outcome is Outcome.PERMANENT_ERROR:
            # One reply can fail a whole batch, and that is still one error.
            record = replace(record, errors=before.errors + 1)
            if record.errors >= ERRORS_TO_PAUSE:
                record = _paused(pool, failed.reason.text, now)
        elif outcome is Outcome.BOOT_FAILED:
            record = replace(record, boot_failures=record.boot_failures + 1)
            if record.boot_failures >= BOOT_FAILURES_TO_PAUSE:
                why = f"{record.boot_failures} boots failed in a row; the last: {failed.reason}"
                record = _paused(pool, why, now)
        elif outcome is Outcome.NO_CAPACITY:
            record = _after_no_capacity(replace(record, errors=0), {*before.avoided}, pool, failed, now)
    return record


def _recovered(record: PoolRecord) -> PoolRecord:
    return PoolRecord() if record.paused else replace(record, boot_failures=0, errors=0, avoided=())


def _paused(pool: Pool, why: str, now: float) -> PoolRecord:
    return PoolRecord(paused=why, paused_revision=pool.revision, probe_at=now + FIRST_PROBE)


def _after_a_probe(
    record: PoolRecord, pool: Pool, outcome: Outcome | None, failed: Failed, now: float
) -> PoolRecord:
    """Until `probe_at`, only slices from before the pause can fail, and they tell nothing new."""
    if outcome is None or now < record.probe_at:
        return record
    if outcome is Outcome.NO_CAPACITY:
        return replace(record, probe=None, probe_at=now + max(pool.cooldown, 1))
    tries = record.probes_failed + 1
    probe_at = now + backoff(tries + 1, FIRST_PROBE, LONGEST_PROBE_INTERVAL)
    return replace(record, paused=failed.reason.text, probe=None, probe_at=probe_at, probes_failed=tries)


def _after_no_capacity(
    record: PoolRecord, avoided: set[str], pool: Pool, failed: Failed, now: float
) -> PoolRecord:
    if not isinstance(failed.was, Launching):
        return record
    tried = {zone for zone, _ in failed.was.placement.errors}
    # A multislice job cannot change zones within one launch, so its next launch does.
    if tried - avoided and set(pool.zones) - tried - avoided:
        return replace(record, avoided=tuple(sorted({*record.avoided, *tried})))
    if not pool.cooldown:
        return replace(record, avoided=())
    return replace(record, cooling=failed.reason.text, cooling_until=now + pool.cooldown, avoided=())
