"""All that one reconcile has observed, and the same sorted by slice."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from slurm_tpu.core.cloud import ALIVE, CloudSlice, Listing, Location
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.core.fleet import DEFAULT_ORPHAN_GRACE, Fleet, Pool
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId, slice_of_node, slices_named
from slurm_tpu.core.records import LANDING_TIME, NO_RECORD, SliceRecord, State
from slurm_tpu.planner.slice import Slice, registered_from

_ELSEWHERE = Fault(Cause.UNKNOWN, "its slurmd answers, but it runs in none of the zones that we know")
_UNCONFIRMED = Fault(Cause.UNKNOWN, "it is not listed, but no 404 has confirmed that it is gone")
CLOCK_SKEW = 60
"""How far Google's clock and ours may be apart."""


@dataclass(frozen=True)
class Snapshot:
    listing: Listing
    hosts: Mapping[str, Host] | None
    """None if Slurm could not be read."""
    jobs: Mapping[str, Job] = field(default_factory=dict)
    state: State = field(default_factory=State)
    slurm_problem: str = ""
    locations: frozenset[Location] = frozenset()
    """Those that were listed, or that we tried to."""
    answered: frozenset[SliceId] = frozenset()
    """Slices whose operations have ended since their records were stored. `state` already says how."""
    gone: frozenset[SliceId] = frozenset()
    """Slices that answered 404 wherever they could be."""
    silent: frozenset[SliceId] = frozenset()
    """Slices that were probed, and on which no slurmd answered."""
    failed_stages: Mapping[SliceId, str] = field(default_factory=dict)
    slow_stages: Mapping[SliceId, str] = field(default_factory=dict)
    spent: float = 0
    """This month, if there is a budget."""
    billed: Mapping[SliceId, bool] = field(default_factory=dict)
    """Once the budget is spent: whether each slice costs anything now, going by the record of usage."""

    @property
    def pending_jobs(self) -> Counter[str]:
        """How many wait, by partition."""
        waiting: Counter[str] = Counter()
        for job in self.jobs.values():
            if job.pending:
                waiting.update(dict.fromkeys(job.partitions, job.tasks))
        return waiting


def slices_of(snapshot: Snapshot, fleet: Fleet, *, other_controllers: bool = False) -> list[Slice]:
    """Every slice that the config, the cloud or the state database knows of, or that Slurm waits for."""
    ours: dict[SliceId, list[CloudSlice]] = defaultdict(list)
    others: dict[str, list[CloudSlice]] = defaultdict(list)
    for found in snapshot.listing.slices:
        slice_id = fleet.labeled(found) if other_controllers else fleet.owned(found)
        slice_id = slice_id or (_sent_by_us(found, snapshot.state, fleet) if found.labels_lost else None)
        (ours[slice_id] if slice_id else others[found.name]).append(found)

    configured = {slice_id: pool for pool in fleet.pools.values() for slice_id in pool.slice_ids()}
    ids = [
        *configured,
        *sorted({*ours, *snapshot.state.slices, *_awaited(snapshot, fleet)} - configured.keys()),
    ]
    hosts = hosts_by_slice(snapshot.hosts or {}, fleet, ids)
    jobs = _jobs_by_slice(snapshot.jobs.values(), hosts)

    def assemble(slice_id: SliceId) -> Slice:
        pool, own_hosts = configured.get(slice_id), tuple(hosts.get(slice_id, ()))
        record = snapshot.state.slices.get(slice_id, NO_RECORD)
        copies = sorted(ours.get(slice_id, ()), key=lambda found: _rank(found, own_hosts, record))
        same_name = others.get(slice_id.cloud_name(fleet.cluster), ())
        former = fleet.pools.get(slice_id.pool)
        unknown = None
        if not copies:
            relabeled = _relabeled(same_name, own_hosts, fleet)
            unknown = relabeled or _unconfirmed(snapshot, slice_id, pool, own_hosts, record)
        s = Slice(
            slice_id,
            pool,
            own_hosts,
            tuple(jobs.get(slice_id, ())),
            record,
            found=copies[0] if copies else None,
            duplicates=tuple(copies[1:]),
            name_conflict=next((it for it in same_name if pool and it.ref.location in pool.locations), None),
            unknown=unknown,
            silent=slice_id in snapshot.silent,
            failed_stage=snapshot.failed_stages.get(slice_id, ""),
            slow_stage=snapshot.slow_stages.get(slice_id, ""),
            orphan_grace=former.orphan_grace if former else DEFAULT_ORPHAN_GRACE,
        )
        return replace(s, unknown=_ELSEWHERE) if s.runs_elsewhere and not (s.unknown or s.silent) else s

    return [assemble(slice_id) for slice_id in ids]


def _awaited(snapshot: Snapshot, fleet: Fleet) -> set[SliceId]:
    """Slices that left the config just after Slurm gave them to a job, which would wait for ever."""
    unknown = (host for name, host in (snapshot.hosts or {}).items() if name not in fleet.slices_by_host)
    return {it for host in unknown if host.starting and (it := slice_of_node(host.name, host.features))}


def _sent_by_us(found: CloudSlice, state: State, fleet: Fleet) -> SliceId | None:
    """A request without labels is ours if it has the name, the zone and the time of a create that we sent."""
    for slice_id, record in state.slices.items():
        if record.creates_sent and found.ref == (record.location, slice_id.cloud_name(fleet.cluster)):
            first, last = record.creates_sent
            if first - CLOCK_SKEW <= (found.created or 0) <= last + LANDING_TIME + CLOCK_SKEW:
                return slice_id
    return None


def hosts_by_slice(
    hosts: Mapping[str, Host], fleet: Fleet, ids: Sequence[SliceId]
) -> dict[SliceId, list[Host]]:
    """Slurm may still have the hosts of a pool that has left the config, or that has changed shape."""
    configured, known = fleet.slices_by_host, frozenset(ids)
    grouped: dict[SliceId, list[Host]] = defaultdict(list)
    for name, host in hosts.items():
        if name in configured:
            grouped[configured[name]].append(host)
        elif "cloud" in host.flags and (former := slices_named(name, known)):
            grouped[former[0]].append(host)
    for group in grouped.values():
        group.sort(key=lambda host: (len(host.name), host.name))
    return grouped


def _jobs_by_slice(jobs: Iterable[Job], hosts: Mapping[SliceId, list[Host]]) -> dict[SliceId, list[Job]]:
    slice_of = {host.name: slice_id for slice_id, group in hosts.items() for host in group}
    grouped: dict[SliceId, list[Job]] = defaultdict(list)
    for job in jobs:
        for slice_id in {slice_of[name] for name in job.hosts if name in slice_of}:
            grouped[slice_id].append(job)
    return grouped


def _rank(found: CloudSlice, hosts: Sequence[Host], record: SliceRecord) -> tuple[bool, bool, bool, float]:
    """Of several slices with one name, the least by this key is the one to keep."""
    elsewhere = found.ref.location != record.location
    return not registered_from(hosts, found), elsewhere, found.phase not in ALIVE, found.created or 0


def _relabeled(same_name: Iterable[CloudSlice], hosts: Sequence[Host], fleet: Fleet) -> Fault | None:
    """Labels were edited, or the controller renamed: the slice has not vanished, and its job must run on."""
    for found in same_name if any(host.up for host in hosts) else ():
        if found.phase in ALIVE and (fleet.labeled(found) or registered_from(hosts, found)):
            return Fault(Cause.UNKNOWN, f"its hosts are up, but {found.name} lacks this controller's labels")
    return None


def _unconfirmed(
    snapshot: Snapshot, slice_id: SliceId, pool: Pool | None, hosts: Sequence[Host], record: SliceRecord
) -> Fault | None:
    """Why we cannot be sure that a slice which no listing shows is absent."""
    unreadable, up = snapshot.listing.unreadable, any(host.up for host in hosts)
    # Zones that were listed before are assumed to hold only the slices on record, unless a job is at stake.
    possible = [it for it in (pool.locations if pool else ()) if up or it not in snapshot.state.locations]
    for location in (record.location, *possible):
        if location and (fault := unreadable.get(location)):
            return Fault(fault.cause, f"cannot list {location.zone}: {fault.message}")
    return _UNCONFIRMED if (record.location or up) and slice_id not in snapshot.gone else None
