"""Replacing the static slices of a pool whose settings have changed, a few at a time.

Their capacity may not come back. If a replacement does not boot, the other slices keep their old settings.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

from slurm_tpu.planner.slice import Slice

AT_ONCE = 0.25
"""The share of a pool's static slices that may be out of service."""


def take_turns(members: Sequence[Slice]) -> list[Slice]:
    static = [s for s in members if s.static and not any(host.drained_by_admin for host in s.hosts)]
    serving = [s for s in static if s.up and not (s.starting or s.leaving or s.record.replace_reason)]
    turns = max(ceil(len(static) * AT_ONCE) - (len(static) - len(serving)), 0)
    idle_first = sorted((s for s in serving if s.drifted), key=lambda s: s.busy)
    waiting = {s.id for s in idle_first[turns:]}
    return [replace(s, awaits_its_turn=True) if s.id in waiting else s for s in members]
