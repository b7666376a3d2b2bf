"""Resource policies and instance templates: records that cost nothing, and that groups refer to."""

from collections.abc import Callable

from slurm_tpu.emulator.cloud.compute.collection import Collection, invalid
from slurm_tpu.emulator.cloud.compute.operations import Operations
from slurm_tpu.emulator.cloud.compute.specs import check_machine, check_properties
from slurm_tpu.emulator.cloud.project import Project, is_zone, region_of
from slurm_tpu.emulator.cloud.wire import ApiError, Call, Json, sparse, timestamp


class Definition:
    def __init__(self, project: Project, home: "Definitions", location: str, body: Json) -> None:
        self.location = location
        self.name: str = body["name"]
        self.body: Json = body | {
            "id": str(project.random.getrandbits(62)),
            "creationTimestamp": timestamp(project.now),
        }
        self.state = "READY"
        self.users: set[str] = set()
        self._home = home
        home.add(location, self.name, self)
        if location:
            project.used_regions.add(location)

    @property
    def link(self) -> str:
        return self._home.link(self.location, self.name)

    def render(self) -> Json:
        status = {"status": self.state} if self._home.name == "resourcePolicies" else {}
        return sparse(self.body) | self._home.header(self.location, self.name) | status


class Definitions(Collection[Definition]):
    def __init__(
        self, project: Project, operations: Operations, name: str, kind: str, check: Callable[[Json], None]
    ) -> None:
        super().__init__(project, name, kind)
        self._operations = operations
        self._check = check
        self.handlers.update(insert=self._insert, delete=self._delete)

    def usable(self, field: str, url: str, zone: str) -> Definition:
        item = self.follow(field, url)
        if item.state != "READY":
            raise self.not_ready(item.location, item.name)
        if item.location not in ("", region_of(zone)):
            raise invalid(field, url, f"It must be in the region of {zone}.")
        return item

    def _insert(self, call: Call) -> Json:
        if is_zone(call.location):
            raise ApiError(400, f"Invalid value for field 'region': '{call.location}'. Unknown region.")
        self.check_free(call.location, call.name)
        self._check(call.body)
        if not call.operation_error:
            item = Definition(self._project, self, call.location, call.body)
            item.state = "CREATING"
            delay = self._project.settings.operation_seconds
            self._project.timeline.after(delay, lambda: setattr(item, "state", "READY"))
        return self._operations.short(call, self, call.operation_error)

    def _delete(self, call: Call) -> Json:
        project, item = self._project, self.find(call.location, call.name)
        settings = project.settings
        if item.state == "CREATING" or (item.state == "DELETING" and not settings.delete_while_deleting):
            raise self.not_ready(item.location, item.name)
        error = call.operation_error
        if item.users:
            path = self.path(item.location, item.name)
            message = f"The resource '{path}' is already being used by '{min(item.users)}'"
            if settings.in_use_fails_at_once:
                raise ApiError(400, message, code="resourceInUseByAnotherResource")
            error = ApiError(400, message, code="RESOURCE_IN_USE_BY_ANOTHER_RESOURCE")
        if not error and item.state == "READY":
            labels = item.body.get("properties", {}).get("labels", {})
            project.log_deletion(self.kind, item.location, item.name, item.state, labels)
            item.state = "DELETING"
            project.timeline.after(settings.operation_seconds, lambda: self.remove(item.location, item.name))
        return self._operations.short(call, self, error)


def policies(project: Project, operations: Operations) -> Definitions:
    def check(body: Json) -> None:
        if sum(key.endswith("Policy") for key in body) != 1:
            raise invalid("name", body["name"], "Exactly one kind of policy must be given.")
        workload = body.get("workloadPolicy", {})
        if "acceleratorTopology" in workload and workload.get("type") != "HIGH_THROUGHPUT":
            raise invalid("workloadPolicy.type", workload.get("type"), "A topology needs HIGH_THROUGHPUT.")

    return Definitions(project, operations, "resourcePolicies", "resourcePolicy", check)


def templates(project: Project, operations: Operations) -> Definitions:
    def check(body: Json) -> None:
        """A template has no zone, so it gives its machine type as a bare name."""
        properties = body.get("properties", {})
        check_properties(project, check_machine(project, "", properties.get("machineType", "")), properties)

    return Definitions(project, operations, "instanceTemplates", "instanceTemplate", check)
