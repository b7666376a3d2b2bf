"""One slice, as Slurm, the cloud and its record show it together."""

import ipaddress
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from slurm_tpu.core.accelerators import GENERATIONS, ShapeError, shape_of
from slurm_tpu.core.cloud import ALIVE, CloudSlice, Location, Phase
from slurm_tpu.core.faults import Fault
from slurm_tpu.core.fleet import DEFAULT_ORPHAN_GRACE, Pool
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SPEC_LABEL, SliceId
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import NO_RECORD, SliceRecord, Verb
from slurm_tpu.core.text import count

NOTICE_MARGIN = 2
"""How long after its notice has ended a worker may still take its node down by itself."""


@dataclass(frozen=True)
class Slice:
    id: SliceId
    pool: Pool | None
    """None if the config does not have this slice, or no longer does."""
    hosts: tuple[Host, ...]
    """Those that Slurm knows, in worker order."""
    jobs: tuple[Job, ...] = ()
    """Those that hold its hosts, or did when they ended."""
    record: SliceRecord = NO_RECORD
    found: CloudSlice | None = None
    duplicates: tuple[CloudSlice, ...] = ()
    """Ours under the same name in other locations."""
    name_conflict: CloudSlice | None = None
    """Not ours, but it has our name in one of the pool's zones."""
    unknown: Fault | None = None
    """Why the cloud's state is unknown: nothing was found, but we cannot be sure that nothing is there."""
    silent: bool = False
    """It was probed, and no slurmd answered."""
    failed_stage: str = ""
    slow_stage: str = ""
    """These two are what its workers report of their boot."""
    orphan_grace: float = DEFAULT_ORPHAN_GRACE
    awaits_its_turn: bool = False
    """It is static and has old settings, but other static slices are being replaced first."""
    room: Location | None = None
    """Where the quotas have room for it now, if it needs chips."""
    waits_for_room: str = ""
    in_line: bool = False
    """It waits for room, and only for its turn, so its deadlines have yet to start."""
    must_go: Reason | None = None
    """A quota or the budget no longer allows it, or another slice needs its chips."""

    def names(self, chosen: Callable[[Host], object]) -> tuple[str, ...]:
        return tuple(host.name for host in self.hosts if chosen(host))

    # What Slurm shows.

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
    def has_down_host(self) -> bool:
        return any(host.down for host in self.hosts)

    @property
    def leaving(self) -> bool:
        return any(host.leaving for host in self.hosts)

    @property
    def sent_down(self) -> bool:
        """Both commands of a forced power-down were given, and Slurm's power saving has yet to act."""
        active = [host for host in self.hosts if host.active]
        return bool(active) and all(host.down and host.leaving and not host.powering_up for host in active)

    @property
    def released(self) -> bool:
        unwanted = self.record.terminating or (self.record.replace_reason and self.phase is Phase.STOPPED)
        return bool(unwanted) or any(host.released for host in self.hosts)

    @property
    def partly_released(self) -> bool:
        return self.active and any(host.released or (host.off and self.up) for host in self.hosts)

    @property
    def busy(self) -> bool:
        """Slurm shows the hosts of a suspended job as idle."""
        return any(host.busy for host in self.hosts) or any(job.state == "SUSPENDED" for job in self.jobs)

    @property
    def runs_job(self) -> bool:
        """A job has started on it, as opposed to waiting for it to boot."""
        return any(job.holds_hosts and not job.configuring for job in self.jobs)

    @property
    def notice(self) -> Reason | None:
        """The preemption notice that ends first, of those for which its workers have drained their nodes."""
        drained = (host.our_reason for host in self.hosts if host.up and host.drained)
        notices = (it for it in drained if it and it.code is Code.PREEMPTION_NOTICE and it.until)
        return min(notices, key=lambda it: it.until or 0, default=None)

    @property
    def notice_ends(self) -> float:
        return self.notice.until + NOTICE_MARGIN if self.notice and self.notice.until else 0

    @property
    def scattered_job(self) -> Job | None:
        """One that waits for only some of its hosts, and for other hosts too."""
        own = {host.name for host in self.hosts}
        waiting = (job for job in self.jobs if job.configuring)
        return next((job for job in waiting if own - {*job.hosts} and {*job.hosts} - own), None)

    @property
    def job_ids(self) -> list[str]:
        """Of the jobs that hold its hosts now."""
        return [job.id for job in self.jobs if job.holds_hosts]

    # What the cloud shows.

    @property
    def phase(self) -> Phase | None:
        return self.found.phase if self.found else None

    @property
    def alive(self) -> bool:
        return self.phase in ALIVE

    @property
    def addresses(self) -> tuple[str, ...]:
        """Of its workers, once all have one. Nothing says that they all appear at once."""
        addresses = self.found.addresses if self.found else ()
        return addresses if self.phase is Phase.READY or len(addresses) >= len(self.hosts) else ()

    @property
    def drifted(self) -> bool:
        """Made from other settings than today's. Hashes of different versions prove nothing."""
        if not (self.found and self.pool):
            return False
        was, now = self.found.labels.get(SPEC_LABEL, ""), self.pool.spec
        return was not in (now, self.pool.equivalent_spec) and was.partition("-")[0] == now.partition("-")[0]

    @property
    def being_started(self) -> bool:
        """A listing may still show it as stopped."""
        call = self.record.last_call
        return call is not None and call.verb is Verb.START and not call.surely_failed

    def shape_of(self, found: CloudSlice) -> tuple[str, int] | None:
        """Its generation and chips. The cloud's word comes first: the pool may have changed, or be gone."""
        return described(found.accelerator, len(found.addresses)) or (
            (self.pool.shape.generation, self.pool.shape.chips) if self.pool else None
        )

    @property
    def needs_maintenance(self) -> Reason | None:
        if self.found and self.found.unhealthy:
            symptoms = f" ({', '.join(self.found.symptoms)})" if self.found.symptoms else ""
            return Reason(Code.MAINTENANCE, f"Google reports its health as {self.found.health}{symptoms}")
        if self.found and self.found.maintenance:
            return Reason(Code.MAINTENANCE, f"Google has announced maintenance for {self.found.maintenance}")
        return None

    # What follows from both.

    @property
    def static(self) -> bool:
        return self.pool is not None and self.id.number < self.pool.static_slices

    @property
    def launching(self) -> bool:
        """Slurm waits for it, and neither a host nor the cloud has failed a part that is already up."""
        sound = not self.up or (self.alive and self.phase is not Phase.REPAIRING)
        return self.starting and sound and not (self.has_down_host or self.partly_released)

    @property
    def runs_elsewhere(self) -> bool:
        """Its hosts are up, but on VMs that we have never seen: perhaps in a zone that we have forgotten."""
        if not self.up or self.alive or (self.found and registered_from(self.hosts, self.found)):
            return False
        launch = self.record.launch
        return self.record.location is None or (launch is not None and not launch.has_addresses)

    @property
    def drained_by_slurm(self) -> str:
        drained = (host for host in self.hosts if host.drained_by_slurm)
        return next((f"Slurm drained {host.name} ({host.reason})" for host in drained), "")

    @property
    def boot_error(self) -> str:
        launch = self.record.launch
        if launch is None or launch.leftover or self.runs_job or not self.alive:
            return ""
        if self.starting and self.addresses and len(self.addresses) != len(self.hosts):
            workers, hosts = count(len(self.addresses), "worker"), count(len(self.hosts), "host")
            return f"the cloud made it with {workers}, but it should have {hosts}"
        if self.starting and not all(map(_is_address, self.addresses)):
            return "the cloud gave it a worker with no IP address"
        return self.failed_stage or self.drained_by_slurm

    @property
    def replace_reason(self) -> Reason | None:
        """Why a slice that is up should go once it is idle."""
        if self.record.running and self.record.running.replace_reason:
            return self.record.running.replace_reason
        if self.pool is None:
            return Reason(Code.DRIFTED, "it is no longer in the config")
        if self.leaving and not all(host.leaving for host in self.hosts):
            return Reason(Code.PARTLY_RELEASED, "other hosts of the slice are being powered down")
        if self.drifted and not self.awaits_its_turn:
            return Reason(Code.DRIFTED, "its pool's settings have changed")
        if reason := self.must_go or self.needs_maintenance:
            return reason
        return Reason(Code.NODE_DRAINED, self.drained_by_slurm) if self.drained_by_slurm else None

    @property
    def worth_stopping(self) -> bool:
        """Its pool stops idle slices, and this one could serve the next job as it is."""
        if self.pool is None or self.found is None or not self.pool.stops:
            return False
        deleting = self.record.last_call is not None and self.record.last_call.verb is Verb.DELETE
        outdated = (
            self.drifted or self.needs_maintenance or self.found.ref.location not in self.pool.locations
        )
        return not (outdated or self.record.replace_reason or deleting)

    @property
    def kept_stopped(self) -> bool:
        return self.phase is Phase.STOPPED and self.worth_stopping


def described(accelerator: str, hosts: int) -> tuple[str, int] | None:
    """The generation and chips of what the cloud calls `v6e-16`, `V6E 4x4` or `ct6e-standard-4t`."""
    name, _, topology = accelerator.partition(" ")
    name = next((key for key, it in GENERATIONS.items() if it.api_enum == name.upper()), name)
    with suppress(ShapeError):
        shape = shape_of(name, topology or None)
        return shape.generation, shape.chips
    for generation, it in GENERATIONS.items():
        for chips, host in it.hosts.items():
            if host.machine_type == name and hosts:
                return generation, chips * hosts
    return None


def registered_from(hosts: Iterable[Host], found: CloudSlice) -> bool:
    return not {host.address for host in hosts if host.up}.isdisjoint(found.addresses)


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True
