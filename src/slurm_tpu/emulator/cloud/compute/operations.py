"""Compute's zonal, regional and global operations."""

from http.client import responses
from typing import Any

from slurm_tpu.emulator.cloud.compute.collection import Collection
from slurm_tpu.emulator.cloud.project import Project
from slurm_tpu.emulator.cloud.wire import ApiError, Call, Json, timestamp

CODES = {
    400: "INVALID_USAGE",
    403: "PERMISSIONS_ERROR",
    404: "RESOURCE_NOT_FOUND",
    409: "RESOURCE_ALREADY_EXISTS",
    429: "ZONE_RESOURCE_POOL_EXHAUSTED",
}


def errors_of(error: ApiError) -> Json:
    code = error.code or CODES.get(error.status, "INTERNAL_ERROR")
    return {"errors": [{"code": code, "message": error.message}]}


class Operation:
    def __init__(self, project: Project, record: Json) -> None:
        self._project = project
        self.record = record

    def end(self, error: ApiError | None = None) -> None:
        if self.record["status"] == "DONE":
            return
        self.record.update(status="DONE", progress=100, endTime=timestamp(self._project.now))
        if error:
            phrase = responses.get(error.status, "").upper()
            self.record.update(
                error=errors_of(error), httpErrorStatusCode=error.status, httpErrorMessage=phrase
            )

    def render(self) -> Json:
        return self.record


class Operations(Collection[Operation]):
    def __init__(self, project: Project) -> None:
        super().__init__(project, "operations", "operation")
        # Google's `wait` may return before the operation is done. This one always returns at once.
        self.handlers["wait"] = self.handlers["get"]

    def begin(self, call: Call, target: Collection[Any]) -> Operation:
        project = self._project
        name = f"operation-{int(project.now * 1000)}-{project.token(13)}-{project.token(8)}"
        record = {
            **self.header(call.location, name),
            "id": str(project.random.getrandbits(62)),
            "operationType": call.method.rpartition(".")[2],
            "targetLink": target.link(call.location, call.name),
            "status": "RUNNING",
            "progress": 0,
            "insertTime": timestamp(project.now),
        }
        if "requestId" in call.query:
            record["clientOperationId"] = call.query["requestId"]
        operation = Operation(project, record)
        self.add(call.location, name, operation)
        return operation

    def short(self, call: Call, target: Collection[Any], error: ApiError | None = None) -> Json:
        """An operation that waits for no VM, and ends after `operation_seconds`."""
        operation = self.begin(call, target)
        self._project.timeline.after(self._project.settings.operation_seconds, lambda: operation.end(error))
        return operation.record
