"""The life of a TPU node, which is one whole slice."""

from typing import Protocol

from slurm_tpu.emulator.cloud.project import Project
from slurm_tpu.emulator.cloud.shapes import Shape
from slurm_tpu.emulator.cloud.slices import Slice
from slurm_tpu.emulator.cloud.tpu.operations import Operation, resource_name
from slurm_tpu.emulator.cloud.tpu.specs import accelerator_config
from slurm_tpu.emulator.cloud.wire import ApiError, Json, sparse


class Owner(Protocol):
    """The queued resource that made a node."""

    name: str

    def node_ready(self) -> None: ...

    def node_lost(self, error: ApiError | None) -> None: ...

    def node_gone(self) -> None: ...


class Node(Slice):
    api = "tpu"
    kind = "node"
    ready_state = "READY"

    def __init__(
        self, project: Project, nodes: dict[str, "Node"], zone: str, name: str, shape: Shape, spec: Json
    ) -> None:
        super().__init__(project, zone, name, shape, spec.get("labels", {}), spec.get("metadata", {}))
        self.spec = spec
        self.owner: Owner | None = None
        self.health = "HEALTHY"
        self.symptoms: list[Json] = []
        self._operations: list[Operation] = []
        self._nodes = nodes
        nodes[f"{zone}/{name}"] = self

    def create(self, operation: Operation | None, error: ApiError | None) -> None:
        self._begin("CREATING", operation)
        if error := error or self.take_addresses():
            self.later(self.project.settings.stockout_seconds, lambda: self._abandon(error))
        else:
            self.come_up(self.become_ready)

    def start(self, operation: Operation, error: ApiError | None) -> None:
        self._begin("STARTING", operation)
        if error:
            self.later(self.project.settings.stockout_seconds, lambda: self._begin("STOPPED", None, error))
        else:
            self.later(self.project.settings.start_seconds, self.become_ready)

    def stop(self, operation: Operation) -> None:
        self._begin("STOPPING", operation)
        self.halt()
        self.later(self.project.settings.stop_seconds, lambda: self._finish("STOPPED"))

    def delete(self, operation: Operation | None) -> None:
        if self.state == "DELETING":
            self._operations += [operation] if operation else []
            return
        self._begin("DELETING", operation)
        self.halt()
        self.later(self.project.settings.delete_seconds, self._remove)
        if self.owner:
            self.owner.node_lost(None)

    def lose(self, *, preempted: bool) -> None:
        state = "PREEMPTED" if preempted else "TERMINATED"
        error = ApiError(400, f'Cloud TPU "{self.name}" could not be brought up while in state {state}')
        if self.state == "CREATING":
            self._abandon(error)
        elif self.state != "DELETING":
            self._begin(state, None, error)
            self.halt()
            if self.owner:
                self.owner.node_lost(None)

    def vanish(self) -> None:
        if self.state == "DELETING":
            self._remove()
        else:
            self._abandon(ApiError(500, "an internal error has occurred"))

    def _begin(self, state: str, operation: Operation | None, error: ApiError | None = None) -> None:
        """Enter a state, failing the operation that this interrupts."""
        for interrupted in self._operations:
            interrupted.fail(error or ApiError(412, f"The operation was overtaken: the node is {state}."))
        self._operations = [operation] if operation else []
        self.enter(state)

    def _finish(self, state: str) -> None:
        """Enter a state, completing the operation that led to it."""
        self.enter(state)
        while self._operations:
            self._operations.pop().succeed("Node", self.render())

    def become_ready(self) -> None:
        self.boot()
        self._finish("READY")
        if self.owner:
            self.owner.node_ready()

    def _abandon(self, error: ApiError) -> None:
        self._begin("DELETING", None, error)
        if self.owner:
            self.owner.node_lost(error)
        self._remove()

    def _remove(self) -> None:
        self.enter("DELETED")
        self.release()
        del self._nodes[f"{self.zone}/{self.name}"]
        while self._operations:
            self._operations.pop().succeed()
        if self.owner:
            self.owner.node_gone()

    def vm_name(self, number: int) -> str:
        return f"t1v-n-{self.id % 16**8:08x}-w-{number}"

    def added_metadata(self) -> list[dict[str, str]]:
        triples = (f"{self.vm_name(n)}:{self.id + n}:{address}" for n, address in enumerate(self.addresses))
        endpoints = ",".join(triples)
        return [
            {
                "accelerator-type": self.shape.type,
                "agent-worker-number": str(number),
                "instance-id": self.name,
                "tpu-env": self.tpu_env("WORKER_ID", number),
                "worker-network-endpoints": endpoints,
            }
            for number in range(len(self.addresses))
        ]

    def render(self) -> Json:
        owner = self.owner and resource_name(self.project, self.zone, "queuedResources", self.owner.name)
        unlabeled = self.owner and self.project.settings.labels_vanish_from == "request_and_node"
        return sparse(
            {
                **self.spec,
                "name": resource_name(self.project, self.zone, "nodes", self.name),
                "id": str(self.id),
                "state": self.state,
                "health": self.state == "READY" and self.health,
                "symptoms": self.symptoms,
                "labels": None if unlabeled else self.labels,
                "acceleratorType": self.shape.type,
                "acceleratorConfig": accelerator_config(self.shape),
                "createTime": self.created,
                "networkEndpoints": self._endpoints(),
                "queuedResource": owner,
                "upcomingMaintenance": self.maintenance,
            }
        )

    def _endpoints(self) -> list[Json]:
        """One for each network of each worker. Nothing answers on any network but the first."""
        if self.state == "CREATING" and not self.running:
            return []
        networks = range(len(self.spec.get("networkConfigs", ())) or 1)
        return [
            {"ipAddress": f"127.{255 - n}.{address.split('.', 2)[2]}" if n else address, "port": 8470}
            for address in self.addresses
            for n in networks
        ]
