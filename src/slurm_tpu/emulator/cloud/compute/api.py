"""Compute Engine as a whole."""

from collections.abc import Iterator

from slurm_tpu.emulator.cloud.compute import definitions
from slurm_tpu.emulator.cloud.compute.catalog import MACHINE_TYPES, Catalog
from slurm_tpu.emulator.cloud.compute.definitions import Definition
from slurm_tpu.emulator.cloud.compute.group import Group
from slurm_tpu.emulator.cloud.compute.groups import Groups
from slurm_tpu.emulator.cloud.compute.instances import Instance, Instances
from slurm_tpu.emulator.cloud.compute.operations import Operations
from slurm_tpu.emulator.cloud.project import Project, region_of
from slurm_tpu.emulator.cloud.records import Resource, SliceInfo
from slurm_tpu.emulator.cloud.shapes import Shape
from slurm_tpu.emulator.cloud.slices import Slice
from slurm_tpu.emulator.cloud.wire import Json


class ComputeApi:
    def __init__(self, project: Project) -> None:
        self._project = project
        operations = Operations(project)
        self._policies = definitions.policies(project, operations)
        self._templates = definitions.templates(project, operations)
        self._instances = Instances(project, operations)
        self._groups = Groups(project, operations, self._instances, self._templates, self._policies)
        collections = {
            "zoneOperations": operations.handlers,
            "regionOperations": operations.handlers,
            "globalOperations": operations.handlers,
            "resourcePolicies": self._policies.handlers,
            "instanceTemplates": self._templates.handlers,
            "regionInstanceTemplates": self._templates.handlers,
            "instances": self._instances.handlers,
            "instanceGroupManagers": self._groups.handlers,
        }
        self.handlers = Catalog(project).handlers
        for name, handlers in collections.items():
            self.handlers |= {f"{name}.{verb}": handler for verb, handler in handlers.items()}

    def find(self, zone: str, name: str) -> Slice | None:
        vm = self._instances.get(zone, name)
        return self._groups.get(zone, name) or (vm.slice if vm else None)

    def slices(self) -> Iterator[SliceInfo]:
        slices = (vm.slice for vm in self._instances.items.values())
        yield from (it.info() for it in slices if isinstance(it, Instance))
        yield from (group.info() for group in self._groups.items.values())

    def resources(self) -> Iterator[Resource]:
        for collection in (self._instances, self._groups, self._templates, self._policies):
            yield from (Resource(collection.kind, *key.split("/", 1)) for key in collection.items)

    def plant(self, zone: str, name: str, shape: Shape, fields: Json) -> Slice:
        """A multi-host slice comes with a template and a policy of the same name and description."""
        project, own = self._project, {"name": name, "description": fields["description"]}
        chips = shape.chips // shape.hosts
        machines = {(each.generation, each.shape.chips): name for name, each in MACHINE_TYPES.items()}
        if not (machine := machines.get((shape.generation, chips))):
            raise ValueError(f"Compute Engine has no {shape.generation}")
        properties = {**fields, "machineType": machine, "networkInterfaces": [{}]}
        if shape.hosts == 1:
            instance = Instance(project, self._instances, zone, name, shape, properties)
            instance.add_vm(name, {})
            instance.hold_quota()
            instance.take_addresses()
            return instance
        region = region_of(zone)
        workload = {"workloadPolicy": {"type": "HIGH_THROUGHPUT", "acceleratorTopology": shape.topology}}
        policy = self._policies.get(region, name) or self.plant_policy(region, own | workload)
        template = self._templates.get(region, name) or Definition(
            project, self._templates, region, own | {"properties": properties}
        )
        body = own | {"targetSizePolicy": {"mode": "BULK"}}
        group = Group(project, self._groups, self._instances, zone, body, shape, template, policy)
        group.wanted = {f"{name}-{number}": {} for number in range(shape.hosts)}
        group.make_vms()
        return group

    def plant_policy(self, region: str, body: Json) -> Definition:
        if self._policies.get(region, body["name"]):
            raise ValueError(f"{body['name']} already exists in {region}")
        return Definition(self._project, self._policies, region, body)
