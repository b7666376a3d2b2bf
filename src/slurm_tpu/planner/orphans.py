"""A slice of ours that Slurm neither wants nor has told us to delete."""

from dataclasses import replace

from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import Orphaned
from slurm_tpu.core.text import moment
from slurm_tpu.planner import terminate
from slurm_tpu.planner.decision import Context, Decision
from slurm_tpu.planner.slice import Slice

SILENCE = 60
"""How long an orphan's workers must be silent. One probe without an answer may be the network's doing."""
_ALIVE = (
    "but a slurmd answers on it, so Slurm may have lost its state; "
    "if nothing on it matters, run `slurm-tpu cleanup --force`"
)


def delete_after_grace(s: Slice, context: Context) -> Decision:
    before, now = _orphaned(s, context.now), context.now
    orphaned = Orphaned(before.since, (before.silent_since or now) if s.silent else None)
    record = replace(s.record, lifecycle=orphaned)
    silence_ends_at = orphaned.silent_since + _silence(s) if orphaned.silent_since else 0
    if now < (ends_at := max(orphaned.since + s.orphan_grace, silence_ends_at)):
        timer = probe_from(s, now) if now < probe_from(s, now) else ends_at
        return Decision(record, note=f"an orphan, to be deleted at {moment(ends_at)}", timer=timer)
    if not s.silent:
        return Decision(record, problem=f"{why(s)}, {_ALIVE}")
    reason = Reason(Code.ORPHANED, f"an orphan: {why(s)}")
    return terminate.delete_or_stop(replace(s, record=terminate.terminating(record, reason)), now)


def probe_from(s: Slice, now: float) -> float:
    return _orphaned(s, now).since + s.orphan_grace - _silence(s)


def why(s: Slice) -> str:
    return "Slurm has it powered down" if s.hosts else "Slurm does not know it"


def _orphaned(s: Slice, now: float) -> Orphaned:
    return s.record.lifecycle if isinstance(s.record.lifecycle, Orphaned) else Orphaned(now)


def _silence(s: Slice) -> float:
    return min(SILENCE, s.orphan_grace)
