"""Queued resources: requests that wait for capacity and then own a node."""

from datetime import datetime

from slurm_tpu.emulator.cloud.project import Project, check_id
from slurm_tpu.emulator.cloud.records import SliceInfo
from slurm_tpu.emulator.cloud.reservations import check_reservation
from slurm_tpu.emulator.cloud.shapes import Shape
from slurm_tpu.emulator.cloud.slices import LONGEST_RUN, Lifecycle
from slurm_tpu.emulator.cloud.tpu.node import Node
from slurm_tpu.emulator.cloud.tpu.operations import (
    Operation,
    Operations,
    check_free,
    find,
    get_and_list,
    resource_name,
    status_of,
)
from slurm_tpu.emulator.cloud.tpu.specs import check_chip_quota, check_node, entitlement_error, wrong_state
from slurm_tpu.emulator.cloud.wire import ApiError, Call, Handler, Json, sparse, timestamp

COLLECTION = "queuedResources"
WAITING = ("CREATING", "WAITING_FOR_RESOURCES")


class QueuedResource(Lifecycle):
    """Holds its chips' quota in every state, until it is deleted."""

    kind = "queuedResource"

    def __init__(
        self,
        project: Project,
        requests: dict[str, "QueuedResource"],
        nodes: dict[str, Node],
        call: Call,
        shape: Shape,
    ) -> None:
        super().__init__(project, "CREATING")
        self.zone, self.name, self.spec = call.location, call.name, call.body
        self._node_spec: Json = self.spec["tpu"]["nodeSpec"][0]
        self.labels: dict[str, str] = self._node_spec["node"].get("labels", {})
        self.node: Node | None = None
        self._requests = requests
        self._nodes = nodes
        self._shape = shape
        self._vm_error = call.vm_error
        self._created = project.now
        self._provisioned = False
        self._error: ApiError | None = None
        self._deletes: list[Operation] = []
        requests[f"{self.zone}/{self.name}"] = self
        project.chips["tpu", self.zone] += shape.chips
        project.used_zones.add(self.zone)

    def queue(self, operation: Operation) -> None:
        delay, policy = self.project.settings.queue_seconds, self.spec.get("queueingPolicy", {})
        self.later(delay, lambda: self._wait(self._seconds(policy, "validAfterDuration", "validAfterTime")))
        self.project.timeline.after(delay, lambda: operation.succeed("QueuedResource", self.render()))
        if (valid := self._seconds(policy, "validUntilDuration", "validUntilTime")) is not None:
            self.project.timeline.after(valid, self._expire)

    def _seconds(self, fields: Json, duration: str, time: str) -> float | None:
        """Seconds from now until a moment that `fields` gives as a duration or as a timestamp."""
        if duration in fields:
            return float(fields[duration].removesuffix("s"))
        if time in fields:
            return _parse_time(fields[time]) - self.project.now
        return None

    def _wait(self, seconds: float | None) -> None:
        self.enter("WAITING_FOR_RESOURCES")
        self.later(seconds or 0, self._provision)

    def _provision(self) -> None:
        name = self._node_spec["nodeId"]
        if not self.project.in_stock(self.zone):
            self.project.wait_for_capacity(self.zone, self.unless_state_changes(self._provision))
        elif f"{self.zone}/{name}" in self._nodes:
            self._fail(ApiError(409, f"Node '{name}' already exists"))
        else:
            self.enter("PROVISIONING")
            self._provisioned = True
            spot = {"schedulingConfig": {"spot": True}} if "spot" in self.spec else {}
            spec = self._node_spec["node"] | spot
            self.node = Node(self.project, self._nodes, self.zone, name, self._shape, spec)
            self.node.owner = self
            self.node.create(None, self._vm_error)

    def _expire(self) -> None:
        if self.state in WAITING:
            self._fail(ApiError(504, "The request expired before capacity became available."))

    def _fail(self, error: ApiError) -> None:
        self.enter("FAILED")
        self._error = error

    def node_ready(self) -> None:
        if self.state == "PROVISIONING" and (node := self.node):
            self.enter("ACTIVE")
            run = self._seconds(self.spec.get("runDuration", {}), "maxRunDuration", "terminationTime")
            if run is not None:
                self.later(run, lambda: node.delete(None))

    def node_lost(self, error: ApiError | None) -> None:
        if self.state == "PROVISIONING" and error:
            # The error shows only once the request is FAILED.
            self.enter("SUSPENDING")
            self._error = error
            self.later(self.project.settings.failing_seconds, lambda: self._fail(error))
        elif self.state in ("PROVISIONING", "ACTIVE") and (node := self.node):
            self.enter("SUSPENDING")
            self.later(self.project.settings.delete_seconds, node.vanish)

    def node_gone(self) -> None:
        self.node = None
        if self.state == "SUSPENDING" and not self._error:
            self.enter("SUSPENDED")
        elif self.state == "DELETING":
            self.vanish()

    def lose(self, *, preempted: bool) -> None:
        """With no node there is nothing to preempt or repair, but the request can fail or vanish."""
        if not preempted and self.state in WAITING:
            self._fail(ApiError(500, "an internal error has occurred"))

    def repair(self, seconds: float | None) -> None:
        pass

    def delete(self, operation: Operation) -> None:
        self._deletes.append(operation)
        if self.state != "DELETING":
            self.enter("DELETING")
            if self.node:
                self.node.delete(None)
            else:
                self.later(self.project.settings.queue_seconds, self.vanish)

    def vanish(self) -> None:
        self.enter("DELETED")
        del self._requests[f"{self.zone}/{self.name}"]
        self.project.chips["tpu", self.zone] -= self._shape.chips
        for operation in self._deletes:
            operation.succeed()

    def info(self) -> SliceInfo:
        return SliceInfo(self.name, self.zone, "tpu", self.kind, self.state, dict(self.labels), (), False)

    def render(self) -> Json:
        state: Json = {"state": self.state}
        if self.state == "FAILED" and self._error:
            state["failedData"] = {"error": status_of(self._error)}
        name = resource_name(self.project, self.zone, COLLECTION, self.name)
        record = {**self.spec, "name": name, "createTime": timestamp(self._created), "state": state}
        if self._provisioned and self.project.settings.labels_vanish_from != "nothing":
            node = sparse(self._node_spec["node"] | {"labels": None})
            record["tpu"] = {"nodeSpec": [self._node_spec | {"node": node}]}
        return record


class QueuedResources:
    def __init__(self, project: Project, operations: Operations, nodes: dict[str, Node]) -> None:
        self._project = project
        self._operations = operations
        self._nodes = nodes
        self.all: dict[str, QueuedResource] = {}
        self.handlers: dict[str, Handler] = {
            **get_and_list(project, COLLECTION, lambda _: self.all, QueuedResource.render, "QueuedResource"),
            "queuedResources.create": self._create,
            "queuedResources.delete": self._delete,
        }

    def _create(self, call: Call) -> Json:
        project, zone = self._project, call.location
        project.count_create("tpu")
        shape = _check(project, call)
        check_free(project, self.all, COLLECTION, zone, call.name)
        check_free(project, self._nodes, "nodes", zone, call.body["tpu"]["nodeSpec"][0]["nodeId"])
        limit = project.settings.queued_resource_quota
        if limit is not None and sum(request.zone == zone for request in self.all.values()) >= limit:
            quota = "QueuedResourcePerProjectPerZone"
            raise ApiError(429, f"Quota limit '{quota}' has been exceeded. Limit: {limit} in zone {zone}.")
        check_chip_quota(project, zone, shape)
        call.operation_error = call.operation_error or entitlement_error(project, zone, shape)
        if failure := self._operations.injected_failure(call, project.settings.queue_seconds):
            return failure
        operation = self._operations.begin(call)
        QueuedResource(project, self.all, self._nodes, call, shape).queue(operation)
        return operation.record

    def _delete(self, call: Call) -> Json:
        project = self._project
        request = find(project, self.all, COLLECTION, call)
        refused = {
            "PROVISIONING": True,
            "ACTIVE": not call.flag("force"),
            "CREATING": not project.settings.delete_unsettled_requests,
            "SUSPENDING": not project.settings.delete_unsettled_requests,
            "DELETING": not project.settings.delete_while_deleting,
        }
        if refused.get(request.state):
            raise wrong_state(project, f"DeleteQueuedResource is not supported when state is {request.state}")
        if failure := self._operations.injected_failure(call, project.settings.delete_seconds):
            return failure
        project.log_deletion(request.kind, request.zone, request.name, request.state, request.labels)
        operation = self._operations.begin(call)
        request.delete(operation)
        return operation.record


def _check(project: Project, call: Call) -> Shape:
    body = call.body
    check_id(call.name, project.settings.longest_id)
    specs = body.get("tpu", {}).get("nodeSpec", [])
    if not specs:
        raise ApiError(400, "tpu.node_spec is required.")
    if len(specs) > 1 or "nodeId" not in specs[0]:
        raise ApiError(501, "The emulator serves queued resources of one node, named by nodeId.")
    if not specs[0].get("parent", "").endswith(f"/locations/{call.location}"):
        raise ApiError(400, "node_spec.parent must be the queued resource's own parent.")
    if len(body.keys() & {"spot", "guaranteed", "bestEffort"}) > 1:
        raise ApiError(400, "At most one of spot, guaranteed and best_effort can be set.")
    check_reservation(project, body.get("reservationName", ""), body.get("provisioningModel"))
    policy, run = body.get("queueingPolicy", {}), body.get("runDuration", {})
    if len(policy) > 1 or len(run) > 1:
        raise ApiError(400, "Only one field of queueing_policy, and one of run_duration, can be set.")
    for key, value in (policy | run).items():
        if key.endswith("Time"):
            _parse_time(value)
    if body.get("provisioningModel") == "FLEX_START":
        if "spot" in body or body.get("reservationName"):
            raise ApiError(400, "FLEX_START cannot be combined with spot or a reservation.")
        if float(run.get("maxRunDuration", "0s").removesuffix("s")) > LONGEST_RUN:
            raise ApiError(400, "max_run_duration must be at most 7 days.")
    return check_node(project, call.location, specs[0]["nodeId"], specs[0].get("node", {}))


def _parse_time(text: str) -> float:
    try:
        return datetime.strptime(text, f"%Y-%m-%dT%H:%M:%S{'.%f' if '.' in text else ''}%z").timestamp()
    except ValueError:
        raise ApiError(400, f'Invalid timestamp "{text}"') from None
