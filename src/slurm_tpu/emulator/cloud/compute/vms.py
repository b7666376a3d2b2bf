"""A slice on Compute, and its VMs as `instances` shows them."""

from abc import abstractmethod
from dataclasses import dataclass

from slurm_tpu.emulator.cloud.compute.collection import Collection, link
from slurm_tpu.emulator.cloud.compute.operations import Operation
from slurm_tpu.emulator.cloud.compute.specs import metadata_of, seconds_of
from slurm_tpu.emulator.cloud.project import Project, region_of
from slurm_tpu.emulator.cloud.shapes import Shape
from slurm_tpu.emulator.cloud.slices import Slice
from slurm_tpu.emulator.cloud.timeline import Step
from slurm_tpu.emulator.cloud.wire import ApiError, Json, sparse


class ComputeSlice(Slice):
    api = "compute"

    def __init__(
        self, project: Project, home: Collection["Vm"], zone: str, name: str, shape: Shape, properties: Json
    ) -> None:
        super().__init__(project, zone, name, shape, properties.get("labels", {}), metadata_of(properties))
        self.properties = properties
        self.home = home
        self.vms: list[Vm] = []
        self.deleting = False
        self._deletes: list[Operation] = []
        self._scheduling: Json = properties.get("scheduling", {})
        self.notice_seconds = seconds_of(self._scheduling, "preemptionNoticeDuration")

    @property
    @abstractmethod
    def vm_status(self) -> str: ...

    def vm_name(self, number: int) -> str:
        return self.vms[number].name

    def added_metadata(self) -> list[dict[str, str]]:
        hosts = ",".join(vm.name for vm in self.vms)
        return [
            {
                **vm.own_metadata,
                "accelerator-type": self.shape.type,
                "agent-worker-number": str(vm.number),
                "tpu-env": self.tpu_env("TPU_WORKER_ID", vm.number),
                "worker-network-endpoints": hosts,
            }
            for vm in self.vms[: len(self.addresses)]
        ]

    def shortage(self) -> ApiError | None:
        """The quota or capacity error that creating the VMs now would get, if any."""
        limit = self.project.exceeded_quota(self.api, self.zone, self.shape.chips - self.held_chips)
        if limit is not None:
            message = (
                f"Quota 'TPUS_PER_TPU_FAMILY' exceeded. Limit: {limit}.0 in region {region_of(self.zone)}."
            )
            return ApiError(403, message, code="QUOTA_EXCEEDED")
        if not self.project.in_stock(self.zone):
            message = (
                f"The zone 'projects/{self.project.id}/zones/{self.zone}' does not have enough resources "
                "available to fulfill the request. Try a different zone, or try again later."
            )
            return ApiError(503, message, code="ZONE_RESOURCE_POOL_EXHAUSTED")
        return None

    def retry_after_shortage(self, shortage: ApiError, retry: Step) -> None:
        if shortage.code == "QUOTA_EXCEEDED":
            self.project.wait_for_quota(self.unless_state_changes(retry))
        else:
            self.project.wait_for_capacity(self.zone, self.unless_state_changes(retry))

    def start_first_run(self) -> None:
        """`maxRunDuration` counts from here, and a repair does not restart it."""
        self.become_ready()
        if seconds := seconds_of(self._scheduling, "maxRunDuration"):
            self.project.timeline.after(seconds, lambda: self.lose(preempted=False))

    @property
    def deleted_when_lost(self) -> bool:
        return self._scheduling.get("instanceTerminationAction") == "DELETE"

    def add_vm(self, name: str, own_metadata: dict[str, str]) -> None:
        vm = Vm(self, len(self.vms), name, own_metadata)
        self.vms.append(vm)
        self.home.add(self.zone, name, vm)

    def remove_vms(self) -> None:
        self.release()
        while self.vms:
            self.home.remove(self.zone, self.vms.pop().name)

    def tear_down(self, state: str, operation: Operation | None) -> None:
        self._deletes += [operation] if operation else []
        if not self.deleting:
            self.deleting = True
            self.enter(state)
            self.halt()
            self.later(self.project.settings.delete_seconds, self.vanish)

    def vanish(self) -> None:
        self.enter("DELETED")
        self.remove_vms()
        for operation in self._deletes:
            operation.end()


@dataclass
class Vm:
    slice: ComputeSlice
    number: int
    name: str
    own_metadata: dict[str, str]

    def render(self) -> Json:
        slice_ = self.slice
        machine = slice_.properties["machineType"].rpartition("/")[2]
        first, *others = slice_.properties["networkInterfaces"]
        address = slice_.addresses[self.number] if self.number < len(slice_.addresses) else ""
        metadata = {**slice_.metadata, **self.own_metadata}
        items = [{"key": key, "value": value} for key, value in metadata.items()]
        return sparse(
            {
                **slice_.properties,
                **slice_.home.header(slice_.zone, self.name),
                "id": str(slice_.id + self.number),
                "creationTimestamp": slice_.created,
                "status": slice_.vm_status,
                "machineType": link(slice_.project, "zones", slice_.zone, "machineTypes", machine),
                "metadata": sparse({"kind": "compute#metadata", "items": items}),
                "networkInterfaces": [sparse({**first, "name": "nic0", "networkIP": address}), *others],
                "resourceStatus": sparse({"upcomingMaintenance": slice_.maintenance}),
                "params": None,
                "resourceManagerTags": None,
            }
        )
