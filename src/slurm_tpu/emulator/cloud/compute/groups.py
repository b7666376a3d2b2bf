"""The methods of `instanceGroupManagers`."""

from dataclasses import replace

from slurm_tpu.emulator.cloud import shapes
from slurm_tpu.emulator.cloud.compute.collection import Collection, invalid
from slurm_tpu.emulator.cloud.compute.definitions import Definition, Definitions
from slurm_tpu.emulator.cloud.compute.group import Group
from slurm_tpu.emulator.cloud.compute.instances import Instances
from slurm_tpu.emulator.cloud.compute.operations import Operations
from slurm_tpu.emulator.cloud.compute.specs import check_machine
from slurm_tpu.emulator.cloud.project import Project, check_id
from slurm_tpu.emulator.cloud.shapes import Shape
from slurm_tpu.emulator.cloud.wire import Call, Json, page, sparse


class Groups(Collection[Group]):
    def __init__(
        self,
        project: Project,
        operations: Operations,
        instances: Instances,
        templates: Definitions,
        policies: Definitions,
    ) -> None:
        super().__init__(project, "instanceGroupManagers", "instanceGroupManager")
        self._operations = operations
        self._instances = instances
        self._templates = templates
        self._policies = policies
        self.handlers |= {
            "insert": self._insert,
            "createInstances": self._create_instances,
            "listManagedInstances": self._list_managed_instances,
            "delete": self._delete,
        }

    def _insert(self, call: Call) -> Json:
        project, zone, body = self._project, call.location, call.body
        project.count_create("compute")
        self.check_free(zone, call.name)
        check_id(body.get("baseInstanceName", "a"), 58)
        if (mode := body.get("targetSizePolicy", {}).get("mode")) != "BULK":
            raise invalid("targetSizePolicy.mode", mode, "A TPU slice needs BULK.")
        if (action := body.get("instanceLifecyclePolicy", {}).get("defaultActionOnFailure")) != "DO_NOTHING":
            raise invalid("instanceLifecyclePolicy.defaultActionOnFailure", action, "It must be DO_NOTHING.")
        url = (body.get("versions") or [body])[0].get("instanceTemplate", "")
        template = self._templates.usable("instanceTemplate", url, zone)
        url = body.get("resourcePolicies", {}).get("workloadPolicy", "")
        policy = self._policies.usable("resourcePolicies.workloadPolicy", url, zone)
        shape = self._shape(zone, template, policy)
        if (size := int(body.get("targetSize", -1))) not in (0, shape.hosts):
            raise invalid("targetSize", body.get("targetSize"), f"It must be 0 or {shape.hosts}.")
        if not call.operation_error:
            group = Group(project, self, self._instances, zone, body, shape, template, policy)
            if size:
                group.grow(group.random_names(size), call.vm_error)
            else:
                group.later(project.settings.operation_seconds, lambda: group.enter("EMPTY"))
        return self._operations.short(call, self, call.operation_error)

    def _shape(self, zone: str, template: Definition, policy: Definition) -> Shape:
        machine = check_machine(self._project, zone, template.body["properties"]["machineType"])
        topology = policy.body.get("workloadPolicy", {}).get("acceleratorTopology", "")
        shape = shapes.by_topology(machine.generation, topology)
        if not shape or machine.shape.chips != 4 or shape.chips <= 4 or not self._project.offers(zone, shape):
            why = "The machine type does not have this accelerator topology."
            raise invalid("resourcePolicies", topology, why)
        return replace(shape, hosts=shape.chips // 4)

    def _create_instances(self, call: Call) -> Json:
        group, configs = self.find(call.location, call.name), call.body.get("instances", [])
        if group.state == "CREATING" or group.deleting:
            raise self.not_ready(call.location, call.name)
        wanted = {it.get("name", ""): it.get("preservedState", {}).get("metadata", {}) for it in configs}
        for name in wanted:
            self._instances.check_free(call.location, name)
        if group.wanted or not len(configs) == len(wanted) == group.shape.hosts:
            size = len(group.wanted) + len(configs)
            why = f"The group must have 0 or {group.shape.hosts} distinct instances."
            raise invalid("instances", size, why)
        if not call.operation_error:
            group.grow(wanted, call.vm_error)
        return self._operations.short(call, self, call.operation_error)

    def _list_managed_instances(self, call: Call) -> Json:
        group = self.find(call.location, call.name)
        managed = group.managed_instances()
        paginated = group.body.get("listManagedInstancesResults") == "PAGINATED"
        names, token = page(managed, call, self._project.settings) if paginated else (sorted(managed), "")
        return sparse({"managedInstances": [managed[name] for name in names], "nextPageToken": token})

    def _delete(self, call: Call) -> Json:
        group = self.find(call.location, call.name)
        if group.state == "CREATING" or (group.deleting and not self._project.settings.delete_while_deleting):
            raise self.not_ready(call.location, call.name)
        if call.operation_error:
            return self._operations.short(call, self, call.operation_error)
        self._project.log_deletion(self.kind, group.zone, group.name, group.state, group.labels)
        operation = self._operations.begin(call, self)
        group.tear_down("DEACTIVATING", operation)
        return operation.record
