"""All that a pass has seen, and the same sorted by slice."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from slurm_tpu.core.cloud import CloudSlice, Listing, Phase, Place
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.core.fleet import DEFAULT_ORPHAN_GRACE, Fleet, Pool
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SPEC_LABEL, SliceId
from slurm_tpu.core.records import Memory, Record

ALIVE = (Phase.CREATING, Phase.STARTING, Phase.READY, Phase.REPAIRING)
"""The phases in which a worker may be running."""
SILENCE = 60
"""How long an orphan's workers must be silent. One probe without an answer may be the network's doing."""

_NO_RECORD = Record()
_ELSEWHERE = Fault(Cause.UNKNOWN, "its slurmd answers, but it runs in none of the zones that we know")
_UNCONFIRMED = Fault(Cause.UNKNOWN, "it is not listed, but no 404 has confirmed that it is gone")


@dataclass(frozen=True)
class Snapshot:
    listing: Listing
    hosts: Mapping[str, Host] | None
    """None if Slurm could not be read."""
    jobs: Mapping[str, Job] = field(default_factory=dict)
    memory: Memory = field(default_factory=Memory)
    slurm_problem: str = ""
    places: frozenset[Place] = frozenset()
    """Those that were listed, or that we tried to."""
    answered: frozenset[SliceId] = frozenset()
    """Slices whose operations have ended since the ledger was written. `memory` already says how."""
    gone: frozenset[SliceId] = frozenset()
    """Slices that answered 404 wherever they could be."""
    silent: frozenset[SliceId] = frozenset()
    """Slices that were probed, and on which no slurmd answered."""
    boot_failures: Mapping[SliceId, str] = field(default_factory=dict)
    slow_stages: Mapping[SliceId, str] = field(default_factory=dict)

    @property
    def pending_jobs(self) -> Counter[str]:
        """How many wait, by partition."""
        waiting: Counter[str] = Counter()
        for job in self.jobs.values():
            if job.pending:
                waiting.update(dict.fromkeys(job.partitions, job.tasks))
        return waiting


@dataclass(frozen=True)
class Slice:
    """One slice, from all sides."""

    id: SliceId
    pool: Pool | None
    """None if the config does not have this slice, or no longer does."""
    hosts: tuple[Host, ...]
    """Those that Slurm knows, in worker order."""
    jobs: tuple[Job, ...]
    """Those that hold its hosts, or did when they ended."""
    record: Record
    found: CloudSlice | None
    doubles: tuple[CloudSlice, ...] = ()
    """Ours under the same name in other places."""
    stranger: CloudSlice | None = None
    """Not ours, but it holds our name in one of the pool's zones."""
    doubt: Fault | None = None
    """Why, with nothing found, we cannot say that there is nothing."""
    silent: bool = False
    boot_failure: str = ""
    slow_stage: str = ""
    orphan_grace: float = DEFAULT_ORPHAN_GRACE

    @property
    def phase(self) -> Phase | None:
        return self.found.phase if self.found else None

    @property
    def up(self) -> bool:
        """Some slurmd has registered."""
        return any(host.up for host in self.hosts)

    @property
    def starting(self) -> bool:
        return any(host.starting for host in self.hosts)

    @property
    def active(self) -> bool:
        return any(host.active for host in self.hosts)

    @property
    def untraced(self) -> bool:
        """Its hosts are up, though nothing that we see runs, and we never saw the slice that they are on."""
        if not self.up or self.phase in ALIVE or (self.found and self.registered_from(self.found)):
            return False
        attempt = self.record.attempt
        return self.record.place is None or (attempt is not None and not (attempt.registered or attempt.up))

    @property
    def sent_down(self) -> bool:
        """Both commands of a power-down were given. Slurm never powers down a host that is powering up."""
        active = [host for host in self.hosts if host.active]
        return bool(active) and all(host.down and host.leaving and not host.powering_up for host in active)

    @property
    def busy(self) -> bool:
        """Slurm shows the hosts of a suspended job as idle."""
        return any(host.busy for host in self.hosts) or any(job.state == "SUSPENDED" for job in self.jobs)

    @property
    def running(self) -> bool:
        """A job has started on it, as opposed to waiting for it to boot."""
        return any(job.holds_hosts and job.state != "CONFIGURING" for job in self.jobs)

    @property
    def job_ids(self) -> list[str]:
        """Of the jobs that hold its hosts now."""
        return [job.id for job in self.jobs if job.holds_hosts]

    @property
    def released(self) -> bool:
        return self.record.released or any(host.released for host in self.hosts)

    @property
    def silence_needed(self) -> float:
        return min(SILENCE, self.orphan_grace)

    @property
    def static(self) -> bool:
        return self.pool is not None and self.id.number < self.pool.static_slices

    @property
    def outdated(self) -> bool:
        """Made from other settings than today's. Hashes of different versions prove nothing."""
        if not (self.found and self.pool):
            return False
        was, now = self.found.labels.get(SPEC_LABEL, ""), self.pool.spec
        return was != now and was.partition("-")[0] == now.partition("-")[0]

    @property
    def places(self) -> tuple[Place, ...]:
        """Where to ask for it, when a listing that lacks it is not proof enough."""
        remembered = (self.record.place,) if self.record.place else ()
        configured = self.pool.places if self.pool and self.up else ()
        return tuple(dict.fromkeys(remembered + configured))

    def registered_from(self, found: CloudSlice) -> bool:
        return _registered_from(self.hosts, found)


def slices_of(snapshot: Snapshot, fleet: Fleet, *, other_controllers: bool = False) -> list[Slice]:
    """Every slice that the config, the cloud or the ledger knows of."""
    ours: dict[SliceId, list[CloudSlice]] = defaultdict(list)
    strangers: dict[str, list[CloudSlice]] = defaultdict(list)
    for found in snapshot.listing.slices:
        slice_id = fleet.marked(found) if other_controllers else fleet.owned(found)
        (ours[slice_id] if slice_id else strangers[found.name]).append(found)

    configured = {slice_id: pool for pool in fleet.pools.values() for slice_id in pool.slice_ids()}
    ids = [*configured, *sorted({*ours, *snapshot.memory.slices} - configured.keys())]
    hosts = hosts_by_slice(snapshot.hosts or {}, fleet, ids)
    jobs = _jobs_by_slice(snapshot.jobs.values(), hosts)

    def assemble(slice_id: SliceId) -> Slice:
        pool, own_hosts = configured.get(slice_id), tuple(hosts.get(slice_id, ()))
        record = snapshot.memory.slices.get(slice_id, _NO_RECORD)
        copies = sorted(ours.get(slice_id, ()), key=lambda found: _claim(found, own_hosts, record))
        namesakes = strangers.get(slice_id.cloud_name(fleet.cluster), ())
        former = fleet.pools.get(slice_id.pool)
        doubt = None
        if not copies:
            disowned = _disowned(namesakes, own_hosts, fleet)
            doubt = disowned or _doubt(snapshot, slice_id, pool, own_hosts, record)
        s = Slice(
            slice_id,
            pool,
            own_hosts,
            tuple(jobs.get(slice_id, ())),
            record,
            found=copies[0] if copies else None,
            doubles=tuple(copies[1:]),
            stranger=next((found for found in namesakes if pool and found.ref.place in pool.places), None),
            doubt=doubt,
            silent=slice_id in snapshot.silent,
            boot_failure=snapshot.boot_failures.get(slice_id, ""),
            slow_stage=snapshot.slow_stages.get(slice_id, ""),
            orphan_grace=former.orphan_grace if former else DEFAULT_ORPHAN_GRACE,
        )
        return replace(s, doubt=_ELSEWHERE) if s.untraced and not (s.doubt or s.silent) else s

    return [assemble(slice_id) for slice_id in ids]


def slice_of_host(name: str, known: frozenset[SliceId]) -> SliceId | None:
    """Which of the known slices a node is named for, as `POOL-SLICE` or as `POOL-SLICE-HOST`."""
    alone = SliceId.parse(name)
    among_others = SliceId.parse(alone.pool) if alone else None
    return next((slice_id for slice_id in (alone, among_others) if slice_id in known), None)


def hosts_by_slice(
    hosts: Mapping[str, Host], fleet: Fleet, ids: Sequence[SliceId]
) -> dict[SliceId, list[Host]]:
    """Slurm may still have the hosts of a pool that has left the config, or that has changed shape."""
    configured, known = fleet.slices_by_host, frozenset(ids)
    grouped: dict[SliceId, list[Host]] = defaultdict(list)
    for name, host in hosts.items():
        slice_id = configured.get(name) or ("cloud" in host.flags and slice_of_host(name, known))
        if slice_id:
            grouped[slice_id].append(host)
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


def _registered_from(hosts: Sequence[Host], found: CloudSlice) -> bool:
    return not {host.address for host in hosts if host.up}.isdisjoint(found.addresses)


def _claim(found: CloudSlice, hosts: Sequence[Host], record: Record) -> tuple[bool, bool, bool, float]:
    """Of several slices with one name, the least by this key is the one to keep."""
    return (
        not _registered_from(hosts, found),
        found.ref.place != record.place,
        found.phase not in ALIVE,
        found.created or 0,
    )


def _disowned(namesakes: Iterable[CloudSlice], hosts: Sequence[Host], fleet: Fleet) -> Fault | None:
    """Labels were edited, or the controller renamed: the slice has not vanished, and its job must run on."""
    for found in namesakes if any(host.up for host in hosts) else ():
        if found.phase in ALIVE and (fleet.marked(found) or _registered_from(hosts, found)):
            return Fault(Cause.UNKNOWN, f"its hosts are up, but {found.name} has lost this controller's mark")
    return None


def _doubt(
    snapshot: Snapshot, slice_id: SliceId, pool: Pool | None, hosts: Sequence[Host], record: Record
) -> Fault | None:
    unreadable, up = snapshot.listing.unreadable, any(host.up for host in hosts)
    # The ledger vouches for a place that it has listed before, but not at the risk of a running job.
    unvouched = [
        place for place in (pool.places if pool else ()) if up or place not in snapshot.memory.places
    ]
    for place in (record.place, *unvouched):
        if place and place in unreadable:
            return Fault(unreadable[place].cause, f"cannot list {place.zone}: {unreadable[place].message}")
    if (record.place or up) and slice_id not in snapshot.gone:
        return _UNCONFIRMED
    return None
