"""Which slices give up their chips, when a quota has too few."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from math import inf

from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.planner.chips import Holding
from slurm_tpu.planner.slice import Slice


def evicted(slices: Iterable[Slice], why: str) -> dict[SliceId, Slice]:
    """A marked slice takes no further job, and goes once it is idle. One that boots is marked later."""
    reason = Reason(Code.EVICTED, why)
    return {s.id: replace(s, must_go=reason) for s in slices if not (is_going(s) or s.starting)}


def is_going(s: Slice) -> bool:
    """Whether or not anyone needs its chips."""
    return bool(s.must_go or s.leaving or s.record.failure or not s.active or (s.up and s.replace_reason))


def is_taken(s: Slice) -> bool:
    """Its chips come free only when a job ends."""
    return (s.busy or s.starting) and not s.released


def cheapest(candidates: Iterable[Holding], chips: int) -> list[Holding]:
    """Those to give up for so many chips, or all if they have too few."""
    left, chosen, lacking = list(candidates), [], chips
    while left and lacking > 0:
        best = min(left, key=partial(_cost, lacking=lacking))
        left.remove(best)
        chosen.append(best)
        lacking -= best.chips
    # The last choice may bring so many chips that an earlier one can stay.
    for holding in reversed(chosen[:-1]):
        if lacking + holding.chips <= 0:
            chosen.remove(holding)
            lacking += holding.chips
    return chosen


def _cost(holding: Holding, lacking: int) -> tuple[float, ...]:
    """Idle slices come before busy ones, and of either kind those that are going anyway.

    Then of busy slices the first to end, and of idle ones the smallest that is enough, or else the largest.
    """
    s, taken = holding.slice, is_taken(holding.slice)
    ends_at = max((job.ended_at or inf for job in s.jobs if taken and job.holds_hosts), default=0)
    return taken, not is_going(s), s.starting, ends_at, holding.chips < lacking, abs(holding.chips - lacking)
