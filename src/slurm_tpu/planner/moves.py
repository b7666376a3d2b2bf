"""Moving a waiting job that takes a slice of any of several sizes to a size that is free.

It waits in the queue of its smallest size whose partition is up, and is in another only while that alone
has a slice for it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from math import inf
from typing import NamedTuple

from slurm_tpu.core.alternatives import Alternatives
from slurm_tpu.core.fleet import Fleet, Pool
from slurm_tpu.core.jobs import Job
from slurm_tpu.planner.chips import Holding, ZoneQuota, holdings
from slurm_tpu.planner.slice import Slice

_IN_LINE = ("", "Priority", "Licenses", "PartitionDown", "PartitionInactive")
_REFUSALS = ("Partition", "BadConstraints", "MaxMemPerLimit")
_Sizes = Mapping[int, tuple[str, ...]]


class Move(NamedTuple):
    job: Job
    pools: tuple[str, ...]
    admin_comment: str
    """It has the new size."""
    comment_if_refused: str
    """It has the old size, and gives up the new one."""


def moves(jobs: Iterable[Job], slices: Sequence[Slice], fleet: Fleet, now: float) -> Iterator[Move]:
    """The oldest job chooses first."""

    @cache  # The jobs of a sweep are alike.
    def choices(comment: str, partitions: tuple[str, ...], nodes: int) -> tuple[Alternatives, _Sizes] | None:
        """A job whose owner has since changed its partitions or its nodes stays as they made it."""
        asked = Alternatives.of(comment)
        if asked is None or asked.hosts != nodes:
            return None
        sizes = _sizes(asked, fleet)
        return (asked, sizes) if len(sizes) > 1 and set(partitions) == set(sizes.get(nodes, ())) else None

    waiting = (job for job in jobs if job.pending and job.admin_comment)
    movable = [
        (job, it) for job in waiting if (it := choices(job.admin_comment, job.partitions, job.node_count))
    ]
    if not movable:
        return
    closed = {s.id.pool for s in slices if s.hosts and s.id.pool in s.hosts[0].closed_partitions}
    free = _free_slices(slices, fleet, now)
    for job, (asked, sizes) in sorted(movable, key=lambda it: it[0].number):
        given_up = asked.given_up
        if _is_refused(job, min(sizes)):
            given_up = given_up.union(sizes[job.node_count])
            sizes = {size: pools for size, pools in sizes.items() if size != job.node_count}
        elif not (job.lacks_nodes or job.reason in _IN_LINE or job.reason.startswith("ReqNodeNotAvail")):
            continue
        offers = sorted((size, name) for size, pools in sizes.items() for name in pools if name not in closed)
        if not offers:
            continue
        size, pool = next((it for it in offers if free[it[1]] > 0), offers[0])
        free[pool] -= job.tasks
        if size != job.node_count:
            moved = replace(asked, hosts=size, given_up=given_up)
            refused = replace(asked, given_up=asked.given_up.union(sizes[size]))
            yield Move(job, sizes[size], *(it.in_comment(job.admin_comment) for it in (moved, refused)))


def _sizes(asked: Alternatives, fleet: Fleet) -> _Sizes:
    """The pools that are left to a job, by the hosts of a slice."""
    sizes: dict[int, tuple[str, ...]] = {}
    for name in asked.pools:
        if name in fleet.pools and name not in asked.given_up:
            hosts = fleet.pools[name].shape.hosts
            sizes[hosts] = (*sizes.get(hosts, ()), name)
    return sizes


def _is_refused(job: Job, smallest: int) -> bool:
    """Whether its size stands in its way. An account's limit that holds the smallest would hold any."""
    limited = job.reason.startswith(("Assoc", "QOS")) and job.node_count > smallest
    return limited or (job.reason.startswith(_REFUSALS) and job.reason not in _IN_LINE)


def _free_slices(slices: Sequence[Slice], fleet: Fleet, now: float) -> Counter[str]:
    """How many more jobs each pool could start now."""
    free = [s for s in slices if s.pool and s.hosts and all(host.free for host in s.hosts)]
    warm, held = Counter(s.id.pool for s in free if s.up), holdings(slices, fleet)
    return Counter(
        {
            name: int(min(count, max(warm[name], _room(fleet.pools[name], held, fleet, now))))
            for name, count in Counter(s.id.pool for s in free).items()
        }
    )


def _room(pool: Pool, held: Mapping[ZoneQuota, list[Holding]], fleet: Fleet, now: float) -> float:
    """How many slices the quotas allow it, once idle slices have made way."""
    slices = 0.0
    for zone in pool.zones:
        left = (
            quota.allows(now) - sum(chips for s, chips in held[quota, zone] if s.busy or s.static)
            for quota in fleet.quotas_of(pool, zone)
        )
        slices += min((max(chips, 0) // pool.shape.chips for chips in left), default=inf)
    return slices
