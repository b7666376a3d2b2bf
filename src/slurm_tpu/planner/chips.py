"""Which slices hold the chips of each quota, in each of its zones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from slurm_tpu.core.cloud import Phase
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.limits import Quota
from slurm_tpu.planner.slice import Slice

ZoneQuota = tuple[Quota, str]
"""A quota and one of its zones, each of which it counts apart."""


class Holding(NamedTuple):
    slice: Slice
    chips: int


def holdings(slices: Iterable[Slice], fleet: Fleet) -> dict[ZoneQuota, list[Holding]]:
    """A quota of which nothing is held gives an empty list."""
    held: dict[ZoneQuota, list[Holding]] = defaultdict(list)
    for s in slices if fleet.quotas else ():
        # A slice that was made from other settings may be of another capacity type than its pool now is.
        capacity = s.pool.capacity if s.pool and not s.drifted else None
        for generation, chips, zone in _held_by(s):
            for quota in fleet.quotas:
                if quota.covers(generation, capacity, zone):
                    held[quota, zone].append(Holding(s, chips))
    return held


def chips_of(held: Iterable[Holding]) -> int:
    return sum(it.chips for it in held)


def holds_chips(s: Slice) -> bool:
    return (s.phase is not Phase.STOPPED or s.being_started) if s.found else s.record.location is not None


def _held_by(s: Slice) -> Iterator[tuple[str, int, str]]:
    """Google counts a slice from its create until it is gone, in the queue too, unless it is stopped."""
    for found in filter(None, (s.found, *s.duplicates)):
        if (found.phase is not Phase.STOPPED or s.being_started) and (shape := s.shape_of(found)):
            yield *shape, found.zone
    if s.found is None and s.record.location and s.pool:
        yield s.pool.shape.generation, s.pool.shape.chips, s.record.location.zone
