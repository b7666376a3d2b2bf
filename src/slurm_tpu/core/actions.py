"""What a reconcile can ask of Slurm and of the cloud. Each action prints as a line of the log."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from slurm_tpu.core.cloud import CloudSlice, Location
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Reason

NO_SLICE = SliceId("", 0)
"""For an action that is taken outside a reconcile, on the nodes of any number of slices."""


@dataclass(frozen=True)
class Action:
    kind: ClassVar[str]
    """As the history in `describe --json` has it, so it never changes."""
    slice: SliceId
    reason: Reason

    @property
    def request(self) -> str:
        raise NotImplementedError

    def failure(self, error: object) -> str:
        return f"{self.request} failed: {error}"

    def __str__(self) -> str:
        return f"{self.request} ({self.reason})"


class SlurmAction(Action):
    command: ClassVar[str]


@dataclass(frozen=True)
class OnHosts(SlurmAction):
    hosts: tuple[str, ...]

    @property
    def request(self) -> str:
        return f"{fold(self.hosts)}: {self.command}"


@dataclass(frozen=True)
class SetAddress(OnHosts):
    kind, command = "address", "set NodeAddr"
    addresses: tuple[str, ...]


class Park(OnHosts):
    """Give hosts that have no VM an address. Debian's slurmctld freezes on a name that does not resolve."""

    kind, command = "address", "park NodeAddr"


@dataclass(frozen=True)
class SetComment(OnHosts):
    """The whole comment, in which we leave a note for `slurm-tpu why`."""

    kind, command = "annotate", "set Comment"
    comment: str


class PowerUp(OnHosts):
    kind, command = "power up", "state=power_up"


class PowerDownForce(OnHosts):
    """It requeues the hosts' jobs."""

    kind, command = "power down", "state=power_down_force"


class PowerDownAsap(OnHosts):
    """Take no more jobs, and power down once idle."""

    kind, command = "retire", "state=power_down_asap"


class PowerDownAgain(OnHosts):
    """For hosts that have no VM. Only a power-down clears NOT_RESPONDING and INVALID_REG from them."""

    kind, command = "power down", "state=power_down"


class ResumeNodes(OnHosts):
    """End POWERING_DOWN, without waiting for Slurm's SuspendTimeout."""

    kind, command = "hand back", "state=resume"


class SetIdle(OnHosts):
    """End the drain or the DOWN state of hosts that have no VM.

    `resume` and `undrain` would flag them NOT_RESPONDING. After its next reconfigure or restart, Slurm
    before 26.05 gives such a node no job.
    """

    kind, command = "undrain", "state=idle"


class Drain(OnHosts):
    kind, command = "drain", "state=drain"


class SetFail(OnHosts):
    kind, command = "drain", "state=fail"


class Undrain(OnHosts):
    """For hosts that have a VM."""

    kind, command = "undrain", "state=undrain"


UNLOGGED = (Park, SetComment)
"""These change nothing that a job or an admin waits for."""


@dataclass(frozen=True)
class OnJob(SlurmAction):
    job: Job

    @property
    def request(self) -> str:
        return f"job {self.job.id}: {self.command}"


class SetAdminComment(OnJob):
    """It also shows the reason to a waiting `srun` or `salloc`."""

    kind, command = "tell", "set AdminComment"


class Notify(OnJob):
    """Show the reason to a waiting `srun` or `salloc`."""

    kind, command = "notify", "notify"


class Requeue(OnJob):
    kind, command = "requeue", "requeue"


class ClearBeginTime(OnJob):
    """Lift the two minutes for which Slurm delays a requeued job."""

    kind, command = "expedite", "starttime=now"


@dataclass(frozen=True)
class Postpone(OnJob):
    kind, command = "postpone", "set StartTime"
    seconds: int


class Hold(OnJob):
    """Its owner may release it."""

    kind, command = "hold", "uhold"


class AllowRequeue(OnJob):
    kind, command = "allow requeue", "requeue=1"


class ForbidRequeue(OnJob):
    kind, command = "forbid requeue", "requeue=0"


@dataclass(frozen=True)
class SetDependency(OnJob):
    kind, command = "dependency", "set Dependency"
    dependency: str


@dataclass(frozen=True)
class Recount(SlurmAction):
    """Any update of a partition makes Slurm count the allocated resources again."""

    kind = "recount"
    min_nodes: int
    """The value that the partition already has from `apply`."""

    @property
    def request(self) -> str:
        return f"partition {self.slice.pool}: minnodes={self.min_nodes}"


@dataclass(frozen=True)
class Create(Action):
    """The last three fields become those of the backend's `CreateRequest`."""

    kind = "create"
    location: Location
    attempt: str
    wait: float
    begun: CloudSlice | None

    @property
    def request(self) -> str:
        return f"create {self.slice} in {self.location.zone}"


@dataclass(frozen=True)
class OnSlice(Action):
    found: CloudSlice

    @property
    def request(self) -> str:
        return f"{self.kind} {self.slice} in {self.found.zone}"


class Delete(OnSlice):
    kind = "delete"


class DeleteDuplicate(OnSlice):
    """Delete a second slice of the same name. The record goes on following the first."""

    kind = "delete"


class Stop(OnSlice):
    kind = "stop"


class Start(OnSlice):
    kind = "start"
