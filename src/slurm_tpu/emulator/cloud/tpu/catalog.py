"""What the TPU API says that it offers: locations, accelerator types and runtime versions."""

from collections.abc import Callable

from slurm_tpu.emulator.cloud import shapes
from slurm_tpu.emulator.cloud.project import Project
from slurm_tpu.emulator.cloud.tpu.operations import get_and_list, resource_name
from slurm_tpu.emulator.cloud.tpu.specs import ENUMS, accelerator_config
from slurm_tpu.emulator.cloud.wire import Call, Handler, Json, page, sparse

# As on Google, a create may name a version that is not listed.
RUNTIMES = ("tpu-ubuntu2204-base", "v2-alpha-tpuv5", "v2-alpha-tpuv5-lite", "v2-alpha-tpuv6e")


class Catalog:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.handlers: dict[str, Handler] = {
            "get": lambda call: self._location(call.location),
            "list": self._locations,
            **self._collection("acceleratorTypes", self._accelerator_types),
            **self._collection("runtimeVersions", lambda zone: {it: {"version": it} for it in RUNTIMES}),
        }

    def _location(self, zone: str) -> Json:
        return {"name": f"projects/{self._project.name}/locations/{zone}", "locationId": zone}

    def _locations(self, call: Call) -> Json:
        zones, token = page(self._project.zones(), call, self._project.settings)
        return sparse({"locations": [self._location(zone) for zone in zones], "nextPageToken": token})

    def _accelerator_types(self, zone: str) -> dict[str, Json]:
        return {
            shape.type: {"type": shape.type, "acceleratorConfigs": [accelerator_config(shape)]}
            for generation in ENUMS
            for shape in shapes.every(generation)
            if self._project.offers(zone, shape)
        }

    def _collection(self, collection: str, offered: Callable[[str], dict[str, Json]]) -> dict[str, Handler]:
        project = self._project

        def items(zone: str) -> dict[str, Json]:
            return {
                f"{zone}/{name}": {"name": resource_name(project, zone, collection, name), **fields}
                for name, fields in offered(zone).items()
            }

        return get_and_list(project, collection, items, dict)
