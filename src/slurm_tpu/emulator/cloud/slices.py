"""What a slice is in either API: a state, some quota, and VMs that boot and halt together."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar

from slurm_tpu.emulator.cloud.machines import Worker
from slurm_tpu.emulator.cloud.project import Project
from slurm_tpu.emulator.cloud.records import SliceInfo
from slurm_tpu.emulator.cloud.shapes import Shape
from slurm_tpu.emulator.cloud.timeline import Step
from slurm_tpu.emulator.cloud.wire import ApiError, Json, timestamp

LONGEST_RUN = 7 * 24 * 3600


class Lifecycle:
    """A state with timed steps. A step is dropped if the state changes before it is due."""

    def __init__(self, project: Project, state: str) -> None:
        self.project = project
        self.state = state
        self._epoch = 0

    def enter(self, state: str) -> None:
        self.state = state
        self._epoch += 1

    def unless_state_changes(self, step: Step) -> Step:
        epoch = self._epoch
        return lambda: step() if self._epoch == epoch else None

    def later(self, seconds: float, step: Step) -> None:
        self.project.timeline.after(seconds, self.unless_state_changes(step))


class Slice(Lifecycle, ABC):
    api: ClassVar[str]
    kind: ClassVar[str]
    ready_state: ClassVar[str]
    repair_state: ClassVar[str] = "REPAIRING"

    def __init__(
        self,
        project: Project,
        zone: str,
        name: str,
        shape: Shape,
        labels: Mapping[str, str],
        metadata: Mapping[str, str],
    ) -> None:
        super().__init__(project, "CREATING")
        self.zone = zone
        self.name = name
        self.shape = shape
        self.labels = labels
        self.metadata = metadata
        self.id = project.random.getrandbits(62)
        self.created = timestamp(project.now)
        self.addresses: list[str] = []
        self.guest_attributes: dict[int, dict[str, str]] = {}
        self.maintenance: Json = {}
        self.running = False
        self._boots = 0
        self._booted: list[Worker] = []
        self._shutting_down: list[Worker] = []
        self.notice_seconds = 0
        self.held_chips = 0
        project.used_zones.add(zone)

    @abstractmethod
    def vm_name(self, number: int) -> str: ...

    @abstractmethod
    def added_metadata(self) -> list[dict[str, str]]:
        """What Google adds to the metadata of each worker."""

    @abstractmethod
    def lose(self, *, preempted: bool) -> None:
        """Google takes the VMs away for good."""

    @abstractmethod
    def vanish(self) -> None: ...

    def info(self) -> SliceInfo:
        addresses = tuple(self.addresses)
        return SliceInfo(
            self.name, self.zone, self.api, self.kind, self.state, dict(self.labels), addresses, self.running
        )

    def workers(self) -> list[Worker]:
        metadata = dict(self.metadata)
        if self._boots > 1 and not self.project.settings.startup_script_on_every_boot:
            metadata.pop("startup-script", None)
        return [
            Worker(
                slice_name=self.name,
                zone=self.zone,
                number=number,
                count=len(self.addresses),
                address=self.addresses[number],
                labels=self.labels,
                metadata=metadata | added,
                api=self.api,
                vm_name=self.vm_name(number),
            )
            for number, added in enumerate(self.added_metadata())
        ]

    def hold_quota(self) -> None:
        self.project.chips[self.api, self.zone] += self.shape.chips - self.held_chips
        self.held_chips = self.shape.chips

    def take_addresses(self) -> ApiError | None:
        if not self.addresses:
            count = self.project.worker_counts.get((self.zone, self.name), self.shape.hosts)
            addresses = self.project.addresses.take(count)
            if addresses is None:
                return ApiError(429, "You have reached IN_USE_ADDRESSES limit.", code="QUOTA_EXCEEDED")
            self.addresses = addresses
        return None

    def come_up(self, ready: Step) -> None:
        settings = self.project.settings
        self.later(settings.create_seconds - settings.boot_lead_seconds, self.boot)
        self.later(settings.create_seconds, ready)

    def become_ready(self) -> None:
        self.boot()
        self.enter(self.ready_state)

    def repair(self, seconds: float | None) -> None:
        """Go into repair, and come back after that long; with None, stay there."""
        if self.state in (self.ready_state, self.repair_state):
            self.enter(self.repair_state)
            self.halt()
            self.maintenance = {}
            if seconds is not None:
                self.later(seconds, self.become_ready)

    def give_notice(self, numbers: Sequence[int] | None) -> None:
        if self.state != self.ready_state:
            raise ValueError(f"{self.name} is {self.state}, and only a running slice can get a notice")
        if numbers and max(numbers) >= len(self.addresses):
            raise ValueError(f"{self.name} has the workers 0 to {len(self.addresses) - 1}")
        warned = [it for it in self._booted if numbers is None or it.number in numbers]
        if self.project.machines:
            self.project.machines.give_notice(warned)
        self.later(self.notice_seconds, partial(self._shut_down, warned))

    def _shut_down(self, warned: Sequence[Worker]) -> None:
        settings = self.project.settings
        if self.project.machines:
            self.project.machines.shut_down(warned)
        shows = min(settings.loss_shows_seconds, settings.shutdown_seconds)
        self.later(shows, partial(self._show_loss, settings.shutdown_seconds - shows))

    def _show_loss(self, seconds_left: float) -> None:
        """The VMs run on for so long, unless they are deleted."""
        booted, self._booted = self._booted, []
        self.lose(preempted=True)
        self._shutting_down = booted
        self.project.timeline.after(seconds_left, self._end_shutdown)

    def _end_shutdown(self) -> None:
        workers, self._shutting_down = self._shutting_down, []
        if workers and self.project.machines:
            self.project.machines.halt(workers)

    def boot(self) -> None:
        if self.running:
            return
        self.running = True
        self._boots += 1
        if self.project.machines:
            self._booted = self.workers()
            self.project.machines.boot(self._booted)

    def halt(self) -> None:
        self.running = False
        self._end_shutdown()
        booted, self._booted = self._booted, []
        if booted and self.project.machines:
            self.project.machines.halt(booted)

    def release(self) -> None:
        """Give back the VMs, their addresses and their quota."""
        self.halt()
        free = partial(self.project.addresses.free, self.addresses)
        self.project.timeline.after(self.project.settings.address_rest_seconds, free)
        self.addresses = []
        self.guest_attributes = {}
        self.project.chips[self.api, self.zone] -= self.held_chips
        self.held_chips = 0
        self.project.wake()

    def guest_entries(self, number: int, path: str) -> list[Json]:
        """A worker's guest attributes at `namespace/key`, below `namespace/`, or all of them."""
        wanted = path.strip("/")
        return [
            {"namespace": key.partition("/")[0], "key": key.partition("/")[2], "value": value}
            for key, value in sorted(self.guest_attributes.get(number, {}).items())
            if wanted in ("", key, key.partition("/")[0])
        ]

    def tpu_env(self, id_key: str, number: int) -> str:
        values = {
            "ACCELERATOR_TYPE": self.shape.type,
            "CONSUMER_PROJECT_ID": self.project.id,
            "NODE_ID": self.name,
            "TOPOLOGY": self.shape.topology,
            id_key: number,
            "ZONE": self.zone,
        }
        return "".join(f"{key}: '{value}'\n" for key, value in values.items())
