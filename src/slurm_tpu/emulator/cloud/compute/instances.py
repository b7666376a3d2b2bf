"""Single-host slices, and the methods of `instances`."""

from slurm_tpu.emulator.cloud.compute.collection import LINK, Collection, invalid
from slurm_tpu.emulator.cloud.compute.operations import Operation, Operations
from slurm_tpu.emulator.cloud.compute.specs import check_machine, check_properties, seconds_of
from slurm_tpu.emulator.cloud.compute.vms import ComputeSlice, Vm
from slurm_tpu.emulator.cloud.project import Project
from slurm_tpu.emulator.cloud.wire import ApiError, Call, Json


class Instance(ComputeSlice):
    """Its state is the VM's `status`."""

    kind = "instance"
    ready_state = "RUNNING"
    _operation: Operation | None = None

    @property
    def vm_status(self) -> str:
        return self.state

    def insert(self, operation: Operation, injected: ApiError | None) -> None:
        """Only flex-start can wait for capacity, and only for as long as the request says."""
        self.add_vm(self.name, {})
        self._operation = operation
        flex = self._scheduling.get("provisioningModel") == "FLEX_START"
        timeout = seconds_of(self.properties.get("params", {}), "requestValidForDuration") if flex else 0
        error = injected or self.shortage()
        if error and timeout and error.code == "ZONE_RESOURCE_POOL_EXHAUSTED":
            self.enter("PENDING")
            self.later(timeout, lambda: self._abandon(error))
            self.retry_after_shortage(error, self._retry)
        else:
            self._provision(error)

    def _retry(self) -> None:
        if shortage := self.shortage():
            self.retry_after_shortage(shortage, self._retry)
        else:
            self._provision(None)

    def _provision(self, error: ApiError | None) -> None:
        self.enter("PROVISIONING")
        if error := error or self.take_addresses():
            self.later(self.project.settings.stockout_seconds, lambda: self._abandon(error))
        else:
            self.hold_quota()
            self.come_up(self.start_first_run)

    def become_ready(self) -> None:
        super().become_ready()
        self._end_operation(None)

    def delete(self, operation: Operation | None) -> None:
        self._end_operation(ApiError(400, "The instance was deleted.", code="OPERATION_CANCELED_BY_USER"))
        self.tear_down("STOPPING", operation)

    def lose(self, *, preempted: bool) -> None:
        if self.deleting or self.state == "DELETED":
            return
        error = ApiError(400, "Instance failed to start due to preemption.", code="INSTANCE_PREEMPTED")
        if self.state in ("PENDING", "PROVISIONING"):
            self._abandon(error)
        elif self.deleted_when_lost:
            self.delete(None)
        else:
            self.halt()
            self.enter("TERMINATED")
            self._end_operation(error)

    def vanish(self) -> None:
        self._end_operation(ApiError(500, "Internal error. Please try again."))
        super().vanish()

    def _abandon(self, error: ApiError) -> None:
        self._end_operation(error)
        self.vanish()

    def _end_operation(self, error: ApiError | None) -> None:
        if self._operation:
            self._operation.end(error)


class Instances(Collection[Vm]):
    def __init__(self, project: Project, operations: Operations) -> None:
        super().__init__(project, "instances", "instance")
        self._operations = operations
        self.handlers.update(
            insert=self._insert, delete=self._delete, getGuestAttributes=self._guest_attributes
        )

    def _insert(self, call: Call) -> Json:
        project, url = self._project, call.body.get("machineType", "")
        project.count_create("compute")
        if "sourceInstanceTemplate" in call.query:
            raise ApiError(501, "The emulator makes instances from their own properties only.")
        self.check_free(call.location, call.name)
        match = LINK.fullmatch(url)
        if not match or match.group(1, 2) != (call.location, "machineTypes"):
            raise invalid("machineType", url, "It must be the URL of a machine type in the instance's zone.")
        machine = check_machine(project, call.location, match[3])
        check_properties(project, machine, call.body)
        operation = self._operations.begin(call, self)
        instance = Instance(project, self, call.location, call.name, machine.shape, call.body)
        instance.insert(operation, call.operation_error or call.vm_error)
        return operation.record

    def _delete(self, call: Call) -> Json:
        slice_, settings = self.find(call.location, call.name).slice, self._project.settings
        early = slice_.vm_status == "PROVISIONING" and not settings.delete_while_creating
        if early or (slice_.deleting and not settings.delete_while_deleting):
            raise self.not_ready(call.location, call.name)
        if call.operation_error:
            return self._operations.short(call, self, call.operation_error)
        self._project.log_deletion(self.kind, call.location, call.name, slice_.vm_status, slice_.labels)
        if not isinstance(slice_, Instance):
            # A slice does not outlive the loss of one VM. Its group stays.
            slice_.lose(preempted=False)
            self.remove(call.location, call.name)
            return self._operations.short(call, self)
        operation = self._operations.begin(call, self)
        slice_.delete(operation)
        return operation.record

    def _guest_attributes(self, call: Call) -> Json:
        vm, key = self.find(call.location, call.name), call.query.get("variableKey")
        path = key or call.query.get("queryPath", "")
        enabled = vm.slice.metadata.get("enable-guest-attributes", "").lower() == "true"
        entries = vm.slice.guest_entries(vm.number, path) if enabled else []
        if not entries:
            raise ApiError(404, f"The resource '{path}' of type 'Guest Attribute' was not found.")
        kind = {"kind": "compute#guestAttributes"}
        if key:
            return {**kind, "variableKey": key, "variableValue": entries[0]["value"]}
        return {**kind, "queryPath": path, "queryValue": {"items": entries}}
