"""What a pass can do. Each action carries its reason, and prints as a line of `--dry-run`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from slurm_tpu.core.cloud import CloudSlice, Place
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId

NO_SLICE = SliceId("", 0)
"""For an action that is taken outside a pass, on the nodes of any number of slices."""


@dataclass(frozen=True)
class Action:
    verb: ClassVar[str]
    slice: SliceId
    reason: str

    @property
    def target(self) -> str:
        raise NotImplementedError

    def failure(self, error: object) -> str:
        return f"cannot {self.verb} {self.target}: {error}"

    def __str__(self) -> str:
        return f"{self.verb} {self.target}" + (f": {self.reason}" if self.reason else "")


@dataclass(frozen=True)
class OnHosts(Action):
    hosts: tuple[str, ...]

    @property
    def target(self) -> str:
        return fold(self.hosts)


@dataclass(frozen=True)
class Address(OnHosts):
    verb = "address"
    addresses: tuple[str, ...]


class PowerUp(OnHosts):
    verb = "power up"


class PowerDown(OnHosts):
    """At once, which requeues the hosts' jobs."""

    verb = "power down"


class Retire(OnHosts):
    """Take no more jobs, and power down once idle."""

    verb = "retire"


class HandBack(OnHosts):
    """Let Slurm give the hosts to jobs again, without waiting for its SuspendTimeout."""

    verb = "hand back"


class SetIdle(OnHosts):
    """End the drain or the DOWN state of hosts that have no VM.

    `resume` and `undrain` would flag them NOT_RESPONDING. After its next reconfigure or restart, Slurm
    before 26.05 gives such a node no job.
    """

    verb = "set idle"


class PowerDownAgain(OnHosts):
    """For hosts that have no VM. Only a power-down clears NOT_RESPONDING and INVALID_REG from them."""

    verb = "power down again"


class Drain(OnHosts):
    """The reason is given to Slurm as it is, because it may be an admin's."""

    verb = "drain"


class SetFail(OnHosts):
    """Put back an admin's `state=fail`."""

    verb = "set fail"


class Undrain(OnHosts):
    """For hosts that have a VM."""

    verb = "undrain"


class Annotate(OnHosts):
    """Set the hosts' whole comment, in which we leave a note for `slurm-tpu why`."""

    verb = "annotate"


@dataclass(frozen=True)
class OnJob(Action):
    job: Job

    @property
    def target(self) -> str:
        return f"job {self.job.id}"


class Tell(OnJob):
    """Put the reason in the job's AdminComment, and show it to a waiting `srun` or `salloc`."""

    verb = "tell"


class Requeue(OnJob):
    verb = "requeue"


class Expedite(OnJob):
    """Lift the two minutes for which Slurm holds back a requeued job."""

    verb = "expedite"


@dataclass(frozen=True)
class SetDependency(OnJob):
    verb = "restore the dependency of"
    dependency: str


@dataclass(frozen=True)
class Recount(Action):
    """Any update of a partition makes Slurm count the allocated resources again. This one changes nothing."""

    verb = "recount"
    min_nodes: int
    """The value that the partition has from `apply`."""

    @property
    def target(self) -> str:
        return f"partition {self.slice.pool}"


@dataclass(frozen=True)
class Create(Action):
    verb = "create"
    place: Place
    order: str
    """Seeds the request ids. This and the next two become fields of the backend's `Order`."""
    wait: float = 0
    begun: CloudSlice | None = None

    @property
    def target(self) -> str:
        return f"{self.slice} in {self.place.zone}"


@dataclass(frozen=True)
class OnSlice(Action):
    found: CloudSlice

    @property
    def target(self) -> str:
        return f"{self.slice} in {self.found.zone}"


class Delete(OnSlice):
    verb = "delete"


class DeleteDouble(OnSlice):
    """Delete a second slice of the same name. The ledger goes on following the first."""

    verb = "delete"


class Stop(OnSlice):
    verb = "stop"


class Start(OnSlice):
    verb = "start"
