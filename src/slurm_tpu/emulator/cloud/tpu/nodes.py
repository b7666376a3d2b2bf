"""The methods of `projects.locations.nodes`."""

from slurm_tpu.emulator.cloud.project import Project
from slurm_tpu.emulator.cloud.tpu.node import Node
from slurm_tpu.emulator.cloud.tpu.operations import Operations, check_free, find, get_and_list
from slurm_tpu.emulator.cloud.tpu.specs import check_chip_quota, check_node, entitlement_error, wrong_state
from slurm_tpu.emulator.cloud.wire import ApiError, Call, Handler, Json, sparse


class Nodes:
    def __init__(self, project: Project, operations: Operations) -> None:
        self._project = project
        self._operations = operations
        self.all: dict[str, Node] = {}
        self.handlers: dict[str, Handler] = {
            **get_and_list(project, "nodes", lambda _: self.all, Node.render, "Node"),
            "nodes.create": self._create,
            "nodes.delete": self._delete,
            "nodes.stop": self._stop,
            "nodes.start": self._start,
            "nodes.getGuestAttributes": self._guest_attributes,
        }

    def _find(self, call: Call) -> Node:
        return find(self._project, self.all, "nodes", call)

    def _create(self, call: Call) -> Json:
        project, zone = self._project, call.location
        project.count_create("tpu")
        shape = check_node(project, zone, call.name, call.body)
        check_free(project, self.all, "nodes", zone, call.name)
        check_chip_quota(project, zone, shape)
        node = Node(project, self.all, zone, call.name, shape, call.body)
        node.hold_quota()
        operation = self._operations.begin(call)
        error = call.operation_error or call.vm_error or entitlement_error(project, zone, shape)
        node.create(operation, error or self._stockout(node))
        return operation.record

    def _stockout(self, node: Node) -> ApiError | None:
        if self._project.in_stock(node.zone):
            return None
        scheduling = node.spec.get("schedulingConfig", {})
        if scheduling.get("reserved") or scheduling.get("reservationName"):
            return ApiError(429, "Insufficient reserved capacity. Contact customer support.")
        return ApiError(429, f'There is no more capacity in the zone "{node.zone}"; try another zone.')

    def _delete(self, call: Call) -> Json:
        node, settings = self._find(call), self._project.settings
        allowed = {"CREATING": settings.delete_while_creating, "DELETING": settings.delete_while_deleting}
        if not allowed.get(node.state, True):
            raise ApiError(409, f"Unable to queue the operation: the node is {node.state}.", code="ABORTED")
        if failure := self._operations.injected_failure(call, settings.delete_seconds):
            return failure
        self._project.log_deletion(node.kind, node.zone, node.name, node.state, node.labels)
        operation = self._operations.begin(call)
        node.delete(operation)
        return operation.record

    def _stop(self, call: Call) -> Json:
        node = self._stoppable(call, "StopNode", "READY")
        if failure := self._operations.injected_failure(call, self._project.settings.stop_seconds):
            return failure
        operation = self._operations.begin(call)
        node.stop(operation)
        return operation.record

    def _start(self, call: Call) -> Json:
        node = self._stoppable(call, "StartNode", "STOPPED")
        operation = self._operations.begin(call)
        node.start(operation, call.operation_error or call.vm_error or self._stockout(node))
        return operation.record

    def _stoppable(self, call: Call, action: str, state: str) -> Node:
        node = self._find(call)
        if node.shape.hosts > 1 or node.owner:
            raise ApiError(400, f"{action} is not supported on pod nodes or nodes of a queued resource.")
        if node.state != state:
            raise wrong_state(self._project, f"{action} is not supported when state is {node.state}")
        return node

    def _guest_attributes(self, call: Call) -> Json:
        node, path = self._find(call), call.body.get("queryPath", "")
        known = [str(number) for number in range(len(node.addresses))]
        wanted = call.body.get("workerIds") or known
        if unknown := set(wanted) - set(known):
            raise ApiError(400, f"Node '{node.name}' has no worker {min(unknown)}.")
        values = [sparse({"items": node.guest_entries(int(number), path)}) for number in wanted]
        if not all(values) and self._project.settings.no_guest_attributes_is_404:
            raise ApiError(404, f"The resource '{path}' of type 'Guest Attribute' was not found.")
        return sparse({"guestAttributes": [sparse({"queryPath": path, "queryValue": v}) for v in values]})
