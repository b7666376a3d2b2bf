"""The life of a multi-host slice: a managed instance group in bulk mode."""

from slurm_tpu.emulator.cloud.compute.collection import Collection
from slurm_tpu.emulator.cloud.compute.definitions import Definition
from slurm_tpu.emulator.cloud.compute.operations import errors_of
from slurm_tpu.emulator.cloud.compute.specs import metadata_of
from slurm_tpu.emulator.cloud.compute.vms import ComputeSlice, Vm
from slurm_tpu.emulator.cloud.machines import disorder
from slurm_tpu.emulator.cloud.project import Project
from slurm_tpu.emulator.cloud.shapes import Shape
from slurm_tpu.emulator.cloud.wire import ApiError, Json, sparse, timestamp

VM_STATUSES = {
    "ACTIVATING": "PROVISIONING",
    "ACTIVE": "RUNNING",
    "REACTIVATING": "REPAIRING",
    "DEACTIVATING": "STOPPING",
}
ACTIONS = {"ACTIVATING": "creating", "DEACTIVATING": "deleting"}


class Group(ComputeSlice):
    """Its state is that of its accelerator topology; at size 0 it has none, and is CREATING or EMPTY."""

    kind = "instanceGroupManager"
    ready_state = "ACTIVE"
    repair_state = "REACTIVATING"

    def __init__(
        self,
        project: Project,
        groups: Collection["Group"],
        instances: Collection[Vm],
        zone: str,
        body: Json,
        shape: Shape,
        template: Definition,
        policy: Definition,
    ) -> None:
        properties = template.body["properties"]
        patch = body.get("allInstancesConfig", {}).get("properties", {})
        labels = properties.get("labels", {}) | patch.get("labels", {})
        super().__init__(project, instances, zone, body["name"], shape, properties | {"labels": labels})
        self.metadata = metadata_of(properties) | patch.get("metadata", {})
        self.wanted: dict[str, dict[str, str]] = {}
        self.body = body
        self._groups = groups
        self._template = template
        self._policy = policy
        self._path = groups.path(zone, self.name)
        self._progress_check: Json = {}
        groups.add(zone, self.name, self)
        template.users.add(self._path)
        policy.users.add(self._path)

    @property
    def vm_status(self) -> str:
        return VM_STATUSES.get(self.state, "TERMINATED")

    def random_names(self, count: int) -> dict[str, dict[str, str]]:
        base, start = self.body.get("baseInstanceName", self.name[:58]), self.project.random.getrandbits(15)
        return {f"{base}-{start + n:04x}": {} for n in range(count)}

    def grow(self, wanted: dict[str, dict[str, str]], vm_error: ApiError | None) -> None:
        """`wanted` has each VM's name and its own metadata. No VM exists until the operation is done."""
        self.wanted = wanted
        self.enter("ACTIVATING")
        self.later(self.project.settings.operation_seconds, lambda: self._provision(vm_error))

    def _provision(self, vm_error: ApiError | None) -> None:
        if shortage := self.shortage():
            self._report(shortage)
            self.retry_after_shortage(shortage, lambda: self._provision(vm_error))
        elif error := vm_error or self.make_vms():
            self._report(error)
            self.enter("FAILED")
        else:
            self._progress_check = {}
            self.come_up(self.start_first_run)

    def make_vms(self) -> ApiError | None:
        if error := self.take_addresses():
            return error
        self.hold_quota()
        count = len(self.addresses)
        vms = [*self.wanted.items(), *self.random_names(count - len(self.wanted)).items()][:count]
        in_order = self.project.settings.vm_order_is_worker_order
        for index in range(count) if in_order else disorder(range(count), self.project.random):
            name, metadata = vms[index]
            self.add_vm(name, {**metadata, "created-by": self._path})
        return None

    def _report(self, error: ApiError) -> None:
        self._progress_check = {"error": errors_of(error), "timestamp": timestamp(self.project.now)}

    def lose(self, *, preempted: bool) -> None:
        if self.wanted and not self.deleting and self.state != "DELETED":
            self.enter(self.project.settings.lost_group_state)
            self.halt()
            if self.deleted_when_lost:
                self.remove_vms()

    def vanish(self) -> None:
        super().vanish()
        self._groups.remove(self.zone, self.name)
        self._template.users.discard(self._path)
        self._policy.users.discard(self._path)

    def managed_instances(self) -> dict[str, Json]:
        action = ACTIONS.get(self.state, "none").upper()
        names = [vm.name for vm in self.vms] or (list(self.wanted) if action == "CREATING" else [])
        return {
            name: sparse(
                {
                    "name": name,
                    "instance": self.home.link(self.zone, name),
                    "currentAction": action,
                    "instanceStatus": self.home.get(self.zone, name) and self.vm_status,
                    "lastAttempt": self._progress_check and {"errors": self._progress_check["error"]},
                    "version": {"instanceTemplate": self._template.link},
                }
            )
            for name in names
        }

    def render(self) -> Json:
        topology = {"acceleratorTopology": self.shape.topology, "state": self.state}
        failure = self._progress_check if self.state == "FAILED" else None
        details = {"stateDetails": failure} if failure else {}
        bulk = {"inProgress": self.state == "ACTIVATING"} | sparse(
            {"lastProgressCheck": self._progress_check}
        )
        status: Json = {"isStable": self.state not in ("CREATING", "REACTIVATING", *ACTIONS)}
        if self.wanted:
            status |= {"appliedAcceleratorTopologies": [topology | details], "bulkInstanceOperation": bulk}
        actions = {"none": 0, "creating": 0, "deleting": 0}
        actions[ACTIONS.get(self.state, "none")] = len(self.vms or self.managed_instances())
        return {
            **sparse(self.body),
            **self._groups.header(self.zone, self.name),
            "id": str(self.id),
            "creationTimestamp": self.created,
            "instanceTemplate": self._template.link,
            "versions": [{"instanceTemplate": self._template.link}],
            "resourcePolicies": {"workloadPolicy": self._policy.link},
            "targetSize": 0 if self.deleting else len(self.wanted),
            "currentActions": actions,
            "status": status,
        }
