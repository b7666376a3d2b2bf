"""The TPU API's long-running operations, and the names and listings that its resources share."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import TypeVar

from slurm_tpu.emulator.cloud.discovery import document
from slurm_tpu.emulator.cloud.project import Project, is_zone
from slurm_tpu.emulator.cloud.wire import ApiError, Call, Handler, Json, page, sparse, timestamp

T = TypeVar("T")
TYPE_URL = "type.googleapis.com/google"


def resource_name(project: Project, zone: str, collection: str, name: str) -> str:
    return f"projects/{project.name}/locations/{zone}/{collection}/{name}"


def find(project: Project, items: Mapping[str, T], collection: str, call: Call) -> T:
    """Items are kept under `ZONE/NAME`."""
    try:
        return items[f"{call.location}/{call.name}"]
    except KeyError:
        name = resource_name(project, call.location, collection, call.name)
        raise ApiError(404, f"Resource '{name}' was not found") from None


def check_free(project: Project, items: Mapping[str, T], collection: str, zone: str, name: str) -> None:
    if f"{zone}/{name}" in items:
        raise ApiError(409, f"Resource '{resource_name(project, zone, collection, name)}' already exists")


def get_and_list(
    project: Project,
    collection: str,
    items_in: Callable[[str], Mapping[str, T]],
    render: Callable[[T], Json],
    schema: str = "",
) -> dict[str, Handler]:
    """The two read methods of a collection. `items_in(zone)` may include the items of other zones."""

    def show(call: Call, item: T) -> Json:
        record = render(item)
        # v2 does not show the fields that only v2alpha1 can set.
        if schema and call.version == "v2" and project.used_alpha:
            record = document("tpu.v2").known_part(record, {"$ref": schema})
        return record

    def get(call: Call) -> Json:
        return show(call, find(project, items_in(call.location), collection, call))

    def list_(call: Call) -> Json:
        items, settings = items_in(call.location), project.settings
        down = [zone for zone in settings.unreachable_zones if call.location in (zone, "-") and is_zone(zone)]
        prefix = "" if call.location == "-" else f"{call.location}/"
        hidden = tuple(f"{zone}/" for zone in down)
        visible = (key for key in items if key.startswith(prefix) and not key.startswith(hidden))
        keys, token = page(visible, call, settings)
        records = [show(call, items[key]) for key in keys]
        return sparse({collection: records, "nextPageToken": token, "unreachable": down})

    return {f"{collection}.get": get, f"{collection}.list": list_}


def status_of(error: ApiError) -> Json:
    return {"code": error.grpc_number, "message": error.message}


class Operation:
    def __init__(self, project: Project, call: Call) -> None:
        collection, verb = call.method.split(".")[-2:]
        self._project = project
        self.id = f"operation-{int(project.now * 1000)}-{project.token(13)}-{project.token(8)}"
        self.version = call.version
        self._metadata = {
            "@type": f"{TYPE_URL}.cloud.tpu.{call.version}.OperationMetadata",
            "createTime": timestamp(project.now),
            "target": resource_name(project, call.location, collection, call.name),
            "verb": verb,
            "apiVersion": call.version,
        }
        name = resource_name(project, call.location, "operations", self.id)
        self.record: Json = {"name": name, "metadata": self._metadata}

    def succeed(self, kind: str = "", resource: Json | None = None) -> None:
        message = f"cloud.tpu.{self.version}.{kind}" if kind else "protobuf.Empty"
        self._end({"response": {"@type": f"{TYPE_URL}.{message}", **(resource or {})}})

    def fail(self, error: ApiError) -> None:
        self._end({"error": status_of(error)})

    def _end(self, result: Json) -> None:
        if "done" not in self.record:
            self.record.update(done=True, **result)
            self._metadata["endTime"] = timestamp(self._project.now)


class Operations:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._operations: dict[str, Operation] = {}
        self.handlers = get_and_list(project, "operations", lambda _: self._operations, attrgetter("record"))

    def begin(self, call: Call) -> Operation:
        operation = Operation(self._project, call)
        self._operations[f"{call.location}/{operation.id}"] = operation
        return operation

    def injected_failure(self, call: Call, seconds: float) -> Json | None:
        """If the call's operation must fail: an operation that changes nothing and ends with that error."""
        if not (error := call.operation_error):
            return None
        operation = self.begin(call)
        self._project.timeline.after(seconds, lambda: operation.fail(error))
        return operation.record
