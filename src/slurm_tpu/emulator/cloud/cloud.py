"""The emulated cloud, and the controls by which a test or a person steers it."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from threading import RLock
from typing import Any, Literal

from pydantic import NonNegativeInt

from slurm_tpu.emulator.cloud import accounts, shapes
from slurm_tpu.emulator.cloud.compute.api import ComputeApi
from slurm_tpu.emulator.cloud.failures import Failure, Mode
from slurm_tpu.emulator.cloud.frontend import Frontend
from slurm_tpu.emulator.cloud.machines import Machines, Worker
from slurm_tpu.emulator.cloud.project import Project
from slurm_tpu.emulator.cloud.records import Counts, Deletion, LoggedCall, Resource, SliceInfo
from slurm_tpu.emulator.cloud.settings import Settings
from slurm_tpu.emulator.cloud.slices import Slice
from slurm_tpu.emulator.cloud.storage import Storage
from slurm_tpu.emulator.cloud.tpu.api import TpuApi
from slurm_tpu.emulator.cloud.tpu.node import Node
from slurm_tpu.emulator.cloud.tpu.queued import QueuedResource
from slurm_tpu.emulator.cloud.wire import ApiError, Json, Response, timestamp

DEFAULTS = Settings()
Health = Literal["HEALTHY", "TIMEOUT", "UNHEALTHY_TENSORFLOW", "UNHEALTHY_MAINTENANCE"]
POLICIES: dict[str, Json] = {
    "placement": {"groupPlacementPolicy": {"collocation": "COLLOCATED"}},
    "workload": {"workloadPolicy": {"type": "HIGH_THROUGHPUT", "acceleratorTopology": "4x4"}},
    "snapshot": {"snapshotSchedulePolicy": {"retentionPolicy": {"maxRetentionDays": 14}}},
}


class Cloud:
    """One project's TPUs. Nothing here sleeps: whatever is due by the clock happens at the next call."""

    def __init__(
        self,
        settings: Settings = DEFAULTS,
        clock: Callable[[], float] = time.time,
        machines: Machines | None = None,
    ) -> None:
        self._clock = clock
        self._lock = RLock()
        self._project = Project(settings, clock(), machines)
        self._tpu = TpuApi(self._project)
        self._compute = ComputeApi(self._project)
        self._apis: dict[str, TpuApi | ComputeApi] = {"tpu": self._tpu, "compute": self._compute}
        handlers = {f"tpu.projects.locations.{name}": each for name, each in self._tpu.handlers.items()}
        handlers |= {f"compute.{name}": each for name, each in self._compute.handlers.items()}
        handlers |= accounts.handlers(self._project)
        self._frontend = Frontend(self._project, handlers)
        self.storage = Storage(self._project)

    @contextmanager
    def _up_to_date(self) -> Iterator[Project]:
        """Take the lock, and run every step that is due."""
        with self._lock:
            self._project.timeline.advance(self._clock())
            yield self._project

    def handle(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        """Answer one HTTP request, whatever its host. Raises ReplyLost where the connection would drop."""
        with self._up_to_date():
            return self.storage.handle(method, url, body) or self._frontend.handle(method, url, headers, body)

    def tick(self) -> None:
        with self._lock:
            self._project.timeline.advance(self._clock())

    # Settings and faults.

    @property
    def settings(self) -> Settings:
        return self._project.settings

    def configure(self, **changes: Any) -> None:
        """Change settings from now on. Steps already under way keep their times."""
        if fixed := {"seed", "address_range"} & changes.keys():
            raise ValueError(f"{min(fixed)} cannot change once the cloud exists")
        with self._up_to_date() as project:
            project.settings = replace(project.settings, **changes)
            project.wake()

    def stockout(self, zone: str, times: NonNegativeInt | None = None) -> None:
        """The zone has no capacity for the next `times` attempts, or until `restock`."""
        with self._up_to_date() as project:
            project.stockouts[zone] = times
            project.wake()

    def restock(self, zone: str) -> None:
        self.stockout(zone, times=0)

    def set_unreachable(self, zone: str, unreachable: bool = True) -> None:
        with self._lock:
            others = [each for each in self.settings.unreachable_zones if each != zone]
            self.configure(unreachable_zones=(*others, zone) if unreachable else tuple(others))

    def miscount(self, zone: str, name: str, workers: NonNegativeInt | None) -> None:
        """From its next creation on, this slice gets that many workers; with None, the right number."""
        with self._up_to_date() as project:
            project.worker_counts.pop((zone, name), None)
            if workers is not None:
                project.worker_counts[zone, name] = workers

    def fail(
        self,
        method: str,
        name: str = "*",
        *,
        zone: str = "*",
        mode: Mode = "error",
        status: int | None = None,
        message: str | None = None,
        code: str | None = None,
        retry_after: float | None = None,
        times: NonNegativeInt | None = 1,
    ) -> None:
        """Make the next `times` matching calls fail, or with None all of them."""
        status = status or (500 if mode in ("operation", "provisioning") else 503)
        if not 400 <= status < 600:
            raise ValueError("status must be an HTTP status from 400 to 599")
        usual = "an internal error has occurred" if status == 500 else "The request failed; try again later."
        error = ApiError(status, message or usual, code=code, retry_after=retry_after)
        with self._up_to_date():
            self._frontend.failures.append(Failure(method, name, zone, mode, error, times))

    def clear_faults(self) -> None:
        """End every injected failure, stockout, miscount, unreachable zone and batch refusal."""
        with self._up_to_date() as project:
            self._frontend.failures.clear()
            project.stockouts.clear()
            project.worker_counts.clear()
            self.configure(unreachable_zones=(), batch_refusal=None)

    # Events on one slice.

    def preempt(self, zone: str, name: str) -> None:
        with self._up_to_date():
            self._request_or_slice(zone, name).lose(preempted=True)

    def give_notice(self, zone: str, name: str, workers: Sequence[NonNegativeInt] | None = None) -> None:
        """Preempt a running slice as Google does, after a notice to these workers, or to all."""
        with self._up_to_date():
            self._find(zone, name).give_notice(workers)

    def terminate(self, zone: str, name: str) -> None:
        with self._up_to_date():
            self._request_or_slice(zone, name).lose(preempted=False)

    def vanish(self, zone: str, name: str) -> None:
        with self._up_to_date():
            self._request_or_slice(zone, name).vanish()

    def repair(self, zone: str, name: str, seconds: float | None = None) -> None:
        """Halt a ready slice for that long. With None it stays in repair until a second call ends it."""
        with self._up_to_date():
            self._request_or_slice(zone, name).repair(seconds)

    def schedule_maintenance(
        self, zone: str, name: str, starts_in: float = 3600, lasts: float = 3600
    ) -> None:
        """Announce a window. Nothing happens when it opens: use `repair` or `terminate` for that."""
        with self._up_to_date() as project:
            self._find(zone, name).maintenance = {
                "type": "SCHEDULED",
                "maintenanceStatus": "PENDING",
                "windowStartTime": timestamp(project.now + starts_in),
                "latestWindowStartTime": timestamp(project.now + starts_in),
                "windowEndTime": timestamp(project.now + starts_in + lasts),
            }

    def set_health(self, zone: str, name: str, health: Health, symptoms: Sequence[str] = ()) -> None:
        """The node stays READY and its workers run on. Compute has no such fields."""
        with self._up_to_date() as project:
            if not isinstance(node := self._find(zone, name), Node):
                raise ValueError(f"{name} is on Compute Engine, which reports no health")
            seen = {"createTime": timestamp(project.now), "workerId": "0"}
            node.health, node.symptoms = health, [{"symptomType": it, **seen} for it in symptoms]

    def set_guest_attribute(self, worker: Worker, path: str, value: str) -> None:
        """Write `namespace/key` as the worker would. A write from a VM that is gone is dropped."""
        with self._lock:
            slice_ = self._apis[worker.api].find(worker.zone, worker.slice_name)
            if slice_ and slice_.addresses[worker.number : worker.number + 1] == [worker.address]:
                slice_.guest_attributes.setdefault(worker.number, {})[path.strip("/")] = value

    def plant(
        self,
        zone: str,
        name: str,
        labels: Mapping[str, str] | None = None,
        *,
        api: Literal["tpu", "compute"] = "tpu",
        accelerator: str = "v6e-4",
        description: str = "",
        age: float = 0,
        boot: bool = False,
    ) -> None:
        """Add a ready slice that no request made. Its workers are started only with `boot`."""
        if not (shape := shapes.by_type(accelerator)):
            raise ValueError(f"there is no accelerator type {accelerator}")
        with self._up_to_date() as project:
            if self._apis[api].find(zone, name):
                raise ValueError(f"{name} already exists in {zone}")
            fields = {"labels": dict(labels or {}), "description": description}
            slice_ = self._apis[api].plant(zone, name, shape, fields)
            slice_.enter(slice_.ready_state)
            slice_.created = timestamp(project.now - age)
            if boot:
                slice_.boot()
            slice_.running = True

    def plant_policy(
        self,
        region: str,
        name: str,
        description: str = "",
        *,
        kind: Literal["placement", "workload", "snapshot"] = "placement",
        used_by: str | None = None,
        age: float = 0,
    ) -> None:
        """Add a resource policy. One that is `used_by` something cannot be deleted."""
        with self._up_to_date() as project:
            body = {"name": name, "description": description, **POLICIES[kind]}
            policy = self._compute.plant_policy(region, body)
            policy.body["creationTimestamp"] = timestamp(project.now - age)
            policy.users.update([used_by] if used_by else [])

    def _request_or_slice(self, zone: str, name: str) -> Slice | QueuedResource:
        return self._tpu.request_without_node(zone, name) or self._find(zone, name)

    def _find(self, zone: str, name: str) -> Slice:
        for api in self._apis.values():
            if slice_ := api.find(zone, name):
                return slice_
        raise LookupError(f"there is no slice {name} in {zone}")

    # Inspection.

    def slices(self) -> list[SliceInfo]:
        """Every slice in any state, and every queued request that has no node."""
        with self._up_to_date():
            found = [info for api in self._apis.values() for info in api.slices()]
        return sorted(found, key=lambda info: (info.name, info.zone))

    def workers(self, zone: str, name: str) -> list[Worker]:
        with self._up_to_date():
            return self._find(zone, name).workers()

    def resources(self) -> list[Resource]:
        """Everything that somebody would have to delete."""
        with self._up_to_date():
            return [resource for api in self._apis.values() for resource in api.resources()]

    def calls(self) -> list[LoggedCall]:
        with self._lock:
            return list(self._frontend.calls)

    def deletions(self) -> list[Deletion]:
        with self._lock:
            return list(self._project.deletions)

    def counts(self) -> Counts:
        with self._lock:
            return deepcopy(self._project.counts)

    def clear_logs(self) -> None:
        """Forget the calls, the deletions and the counts."""
        with self._lock:
            self._frontend.calls.clear()
            self._project.deletions.clear()
            self._project.counts = Counts()
