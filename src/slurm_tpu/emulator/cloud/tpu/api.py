"""The TPU API as a whole."""

from collections.abc import Iterator

from slurm_tpu.emulator.cloud.project import Project
from slurm_tpu.emulator.cloud.records import Resource, SliceInfo
from slurm_tpu.emulator.cloud.shapes import Shape
from slurm_tpu.emulator.cloud.slices import Slice
from slurm_tpu.emulator.cloud.tpu.catalog import Catalog
from slurm_tpu.emulator.cloud.tpu.node import Node
from slurm_tpu.emulator.cloud.tpu.nodes import Nodes
from slurm_tpu.emulator.cloud.tpu.operations import Operations
from slurm_tpu.emulator.cloud.tpu.queued import QueuedResource, QueuedResources
from slurm_tpu.emulator.cloud.tpu.specs import ENUMS
from slurm_tpu.emulator.cloud.wire import Json


class TpuApi:
    def __init__(self, project: Project) -> None:
        self._project = project
        operations = Operations(project)
        self._nodes = Nodes(project, operations)
        self._queued = QueuedResources(project, operations, self._nodes.all)
        self.handlers = operations.handlers | Catalog(project).handlers
        self.handlers |= self._nodes.handlers | self._queued.handlers

    def find(self, zone: str, name: str) -> Slice | None:
        return self._nodes.all.get(f"{zone}/{name}")

    def request_without_node(self, zone: str, name: str) -> QueuedResource | None:
        request = self._queued.all.get(f"{zone}/{name}")
        return request if request and not request.node else None

    def slices(self) -> Iterator[SliceInfo]:
        yield from (node.info() for node in self._nodes.all.values())
        yield from (request.info() for request in self._queued.all.values() if not request.node)

    def resources(self) -> Iterator[Resource]:
        yield from (Resource(node.kind, node.zone, node.name) for node in self._nodes.all.values())
        yield from (Resource(each.kind, each.zone, each.name) for each in self._queued.all.values())

    def plant(self, zone: str, name: str, shape: Shape, fields: Json) -> Slice:
        if shape.generation not in ENUMS:
            raise ValueError(f"the TPU API has no {shape.generation}")
        spec = {"runtimeVersion": "tpu-ubuntu2204-base", **fields}
        node = Node(self._project, self._nodes.all, zone, name, shape, spec)
        node.hold_quota()
        node.take_addresses()
        return node
