"""What researchers can run on, from nothing but what Slurm shows to any user."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low

from slurm_tpu.core.accelerators import GENERATIONS
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.limits import last_day
from slurm_tpu.core.names import SliceId, slice_of_node
from slurm_tpu.core.published import PoolFacts, QuotaFacts, from_extra
from slurm_tpu.core.reasons import Code, from_slurm
from slurm_tpu.slurm.offers import Partition

_Slices = Mapping[SliceId, Sequence[Host]]
_CLOSED = {Code.PAUSED: "paused", Code.CLOSED: "closed", Code.COOLDOWN: "cooling-down"}


@dataclass(frozen=True)
class QuotaOffer:
    name: str
    zones: list[str]
    """Those of the pool's that it covers. The next two are sums over them."""
    chips: int
    available_chips: int
    """Held by no job and by no other pool's static slice. Idle slices make way."""
    free_of_charge: bool
    expires: str | None


@dataclass(frozen=True)
class Offer:
    """The keys of `pools --json`. What the controller has not published is None."""

    name: str
    accelerator: str
    topology: str | None
    chips: int
    hosts: int
    capacity: str | None
    zones: list[str] | None
    price_per_chip_hour: float | None
    """Outside `free_zones`. It is 0 if those are all its zones."""
    free_zones: list[str] | None
    slices: int
    warm_slices: int
    """Up and idle, so that a job starts on one at once."""
    busy_slices: int
    quotas: list[QuotaOffer] | None
    available_chips: int | None
    """What the quotas together have left for it. None if one of its zones has no quota."""
    start_seconds: int | None
    """The median of its latest slices."""
    time_limit: str | None
    groups: list[str]
    state: str
    reason: str | None
    sbatch: str


def offers(partitions: Mapping[str, Partition], hosts: Mapping[str, Host], now: float) -> list[Offer]:
    pools: dict[str, dict[SliceId, list[Host]]] = defaultdict(lambda: defaultdict(list))
    for host in hosts.values():
        if (slice_id := slice_of_node(host.name, host.features)) and slice_id.pool in partitions:
            pools[slice_id.pool][slice_id].append(host)
    facts = {name: it for name, slices in pools.items() if (it := _pool_facts(slices))}
    found = []
    for name in filter(pools.__contains__, partitions):
        held: Counter[tuple[str, str]] = Counter()
        for other, its_facts in facts.items():
            kept = 0 if other == name else its_facts.static_slices
            for zone in _zones_held(pools[other], kept):
                covering = ((quota.name, zone) for quota in its_facts.quotas if zone in quota.zones)
                held.update(dict.fromkeys(covering, _chips(partitions[other])))
        found.append(_offer(partitions[name], pools[name], facts.get(name), held, now))
    return found


def _chips(partition: Partition) -> int:
    return partition.hosts * partition.chips_per_host


def _pool_facts(slices: _Slices) -> PoolFacts | None:
    published = (from_extra(host.extra) for hosts in slices.values() for host in hosts)
    return next((it.pool for it in published if it and it.pool), None)


def _zones_held(slices: _Slices, static_slices: int) -> Iterator[str]:
    """The zone of each slice that would not make way for another."""
    for slice_id, hosts in slices.items():
        if any(host.busy or (host.active and slice_id.number < static_slices) for host in hosts):
            yield from (it.zone for host in hosts if (it := from_extra(host.extra)))


def _offer(
    partition: Partition, slices: _Slices, facts: PoolFacts | None, held: Counter[tuple[str, str]], now: float
) -> Offer:
    generation = GENERATIONS.get(partition.generation)
    size = _chips(partition) * (generation.units_per_chip if generation else 1)
    state, reason = _state(partition, slices, facts)
    zones, quotas = (facts.zones, facts.quotas) if facts else ((), ())
    left = {
        (quota, zone): max(_allows(quota, now) - held[quota.name, zone], 0)
        for quota in quotas
        for zone in zones
        if zone in quota.zones
    }
    by_zone = [[chips for (_, where), chips in left.items() if where == zone] for zone in zones]
    free_zones = [it for it in zones if any(q.free and _allows(q, now) and it in q.zones for q in quotas)]
    return Offer(
        name=partition.name,
        accelerator=f"{partition.generation}-{size}",
        topology=facts.topology if facts else None,
        chips=_chips(partition),
        hosts=partition.hosts,
        capacity=facts.capacity if facts else None,
        zones=list(zones) if facts else None,
        price_per_chip_hour=None if facts is None else 0 if len(free_zones) == len(zones) else facts.price,
        free_zones=free_zones if facts else None,
        slices=len(slices),
        warm_slices=sum(all(host.up and host.free for host in hosts) for hosts in slices.values()),
        busy_slices=sum(any(host.busy for host in hosts) for hosts in slices.values()),
        quotas=[_quota_offer(quota, left, now) for quota in quotas] if facts else None,
        available_chips=sum(map(min, by_zone)) if by_zone and all(by_zone) else None,
        start_seconds=median_low(facts.starts) if facts and facts.starts else None,
        time_limit=partition.time_limit,
        groups=list(partition.groups),
        state=state,
        reason=reason,
        # Without the submit filter, a site's EnforcePartLimits may refuse a job that has no node count.
        sbatch=f"sbatch -p {partition.name} -N {partition.hosts} job.sh",
    )


def _allows(quota: QuotaFacts, now: float) -> int:
    return quota.chips if quota.ends_at is None or now < quota.ends_at else 0


def _quota_offer(quota: QuotaFacts, left: Mapping[tuple[QuotaFacts, str], int], now: float) -> QuotaOffer:
    own = {zone: chips for (it, zone), chips in left.items() if it == quota}
    expires = last_day(quota.ends_at) if quota.ends_at else None
    return QuotaOffer(
        quota.name, list(own), _allows(quota, now) * len(own), sum(own.values()), quota.free, expires
    )


def _state(partition: Partition, slices: _Slices, facts: PoolFacts | None) -> tuple[str, str | None]:
    """One word, and unless it is `open`, what follows `the pool is`."""
    if partition.state != "up":
        return "closed", f"closed: an admin has set its partition to {partition.state}"
    drains = (host.our_reason for hosts in slices.values() for host in hosts if host.drained_by_us)
    for reason in [from_slurm(facts.closed)] if facts else drains:
        if reason and reason.code in _CLOSED:
            return _CLOSED[reason.code], reason.text
    drained = [next((it for it in hosts if it.drained_by_admin), None) for hosts in slices.values()]
    if all(drained) and drained[0]:
        return "closed", f"closed: an admin has drained its nodes: {drained[0].reason}"
    return "open", None
