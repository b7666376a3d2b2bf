"""What Compute offers: zones, regions, TPU machine types and images."""

from collections.abc import Callable
from typing import NamedTuple

from slurm_tpu.emulator.cloud import shapes
from slurm_tpu.emulator.cloud.compute.collection import link, placement
from slurm_tpu.emulator.cloud.project import Project, region_of
from slurm_tpu.emulator.cloud.shapes import Shape
from slurm_tpu.emulator.cloud.wire import ApiError, Call, Handler, Json, page, sparse

IMAGE_PROJECT = "ubuntu-os-accelerator-images"
IMAGE_FAMILIES = ("ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e", "ubuntu-accel-2404-amd64-tpu-tpu7x")
IMAGE_VERSION = "-v20260101"


class MachineType(NamedTuple):
    generation: str
    topology: str
    cpus: int
    gigabytes: int

    @property
    def shape(self) -> Shape:
        """That of one VM alone."""
        shape = shapes.by_topology(self.generation, self.topology)
        assert shape
        return shape


MACHINE_TYPES = {
    "ct5lp-hightpu-1t": MachineType("v5litepod", "1x1", 24, 48),
    "ct5lp-hightpu-4t": MachineType("v5litepod", "2x2", 112, 192),
    "ct5lp-hightpu-8t": MachineType("v5litepod", "2x4", 224, 384),
    "ct5p-hightpu-4t": MachineType("v5p", "2x2x1", 208, 448),
    "ct6e-standard-1t": MachineType("v6e", "1x1", 44, 176),
    "ct6e-standard-4t": MachineType("v6e", "2x2", 180, 720),
    "ct6e-standard-8t": MachineType("v6e", "2x4", 360, 1440),
    "tpu7x-standard-4t": MachineType("tpu7x", "2x2x1", 224, 960),
}


def machine_type(project: Project, zone: str, name: str) -> MachineType | None:
    machine = MACHINE_TYPES.get(name)
    if not machine or (machine.generation == "v5litepod" and not project.settings.compute_serves_v5e):
        return None
    return machine if project.offers(zone, machine.shape) else None


def image(owner: str, name: str) -> Json:
    """`name` may be `family/FAMILY`. Outside Google's own project, every image exists."""
    family = name.removeprefix("family/") if "/" in name else name.removesuffix(IMAGE_VERSION)
    if owner == IMAGE_PROJECT and (family not in IMAGE_FAMILIES or family == name):
        raise ApiError(404, f"The resource 'projects/{owner}/global/images/{name}' was not found")
    name = family + IMAGE_VERSION if "/" in name else name
    self_link = f"https://www.googleapis.com/compute/v1/projects/{owner}/global/images/{name}"
    return {"kind": "compute#image", "name": name, "family": family, "status": "READY", "selfLink": self_link}


class Catalog:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.handlers: dict[str, Handler] = {
            "zones.get": lambda call: self._zone(call.location),
            "zones.list": lambda call: self._list(call, project.zones(), self._zone),
            "regions.get": lambda call: self._region(call.location),
            "regions.list": lambda call: self._list(call, project.regions(), self._region),
            "machineTypes.get": self._machine_type,
            "images.get": lambda call: image(call.project, call.name),
            "images.getFromFamily": lambda call: image(call.project, f"family/{call.name}"),
        }

    def _list(self, call: Call, names: list[str], render: Callable[[str], Json]) -> Json:
        names, token = page(names, call, self._project.settings)
        return sparse({"items": [render(name) for name in names], "nextPageToken": token})

    def _zone(self, zone: str) -> Json:
        own = {"kind": "compute#zone", "name": zone, "selfLink": link(self._project, "zones", zone)}
        return {**own, "status": "UP", **placement(self._project, region_of(zone))}

    def _region(self, region: str) -> Json:
        project = self._project
        zones = [link(project, "zones", zone) for zone in project.zones() if region_of(zone) == region]
        own = {"kind": "compute#region", "name": region, "selfLink": link(project, "regions", region)}
        return sparse({**own, "status": "UP", "zones": zones})

    def _machine_type(self, call: Call) -> Json:
        path = f"zones/{call.location}/machineTypes/{call.name}"
        if not (machine := machine_type(self._project, call.location, call.name)):
            raise ApiError(404, f"The resource 'projects/{call.project}/{path}' was not found")
        return {
            "kind": "compute#machineType",
            "name": call.name,
            "zone": call.location,
            "guestCpus": machine.cpus,
            "memoryMb": machine.gigabytes * 1024,
            "selfLink": link(self._project, path),
        }
