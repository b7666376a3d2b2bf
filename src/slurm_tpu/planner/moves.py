"""Moving a waiting job that takes a slice of any of several sizes to a size that is free.

It waits in the queue of its smallest size, and is in another only while that alone has a slice for it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

from slurm_tpu.core.alternatives import Alternatives
from slurm_tpu.core.fleet import Fleet, Pool
from slurm_tpu.core.jobs import Job
from slurm_tpu.planner.chips import Holding, ZoneQuota, holdings
from slurm_tpu.planner.slice import Slice

_IN_LINE = ("", "Priority", "Licenses")


class Move(NamedTuple):
    job: Job
    pools: tuple[str, ...]
    admin_comment: str
    """It has the new size."""


def moves(jobs: Iterable[Job], slices: Sequence[Slice], fleet: Fleet, now: float) -> Iterator[Move]:
    """The oldest job chooses first."""
    movable = [(job, it) for job in jobs if job.pending and (it := _alternatives(job, fleet))]
    free = _free_slices(slices, fleet, now) if movable else Counter()
    for job, asked in sorted(movable, key=lambda it: it[0].number):
        sizes, given_up = _sizes(asked, fleet), asked.given_up
        if _is_refused(job, min(sizes)) and len(sizes) > 1:
            given_up = given_up.union(sizes.pop(job.node_count))
        elif not (job.lacks_nodes or job.reason in _IN_LINE or job.reason.startswith("ReqNodeNotAvail")):
            continue
        size = min((it for it in sizes if any(free[name] > 0 for name in sizes[it])), default=min(sizes))
        free[max(sizes[size], key=free.__getitem__)] -= job.tasks
        if size != job.node_count:
            note = replace(asked, hosts=size, given_up=given_up)
            yield Move(job, sizes[size], note.in_comment(job.admin_comment))


def _alternatives(job: Job, fleet: Fleet) -> Alternatives | None:
    """A job whose owner has since changed its partitions or its nodes stays as they made it."""
    asked = Alternatives.of(job.admin_comment)
    if asked is None or asked.hosts != job.node_count:
        return None
    return asked if set(job.partitions) == set(_sizes(asked, fleet).get(job.node_count, ())) else None


def _sizes(asked: Alternatives, fleet: Fleet) -> dict[int, tuple[str, ...]]:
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
    return limited or job.reason.startswith("Partition")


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
    for zone in (location.zone for location in pool.locations):
        left = (
            quota.allows(now) - sum(chips for s, chips in held[quota, zone] if s.busy or s.static)
            for quota in fleet.quotas_of(pool, zone)
        )
        slices += min((max(chips, 0) // pool.shape.chips for chips in left), default=inf)
    return slices
