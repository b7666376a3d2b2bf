"""Compute Engine's requests, addressed by link."""

import uuid
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar

from slurm_tpu.core.cloud import Progress
from slurm_tpu.gcp.client import PageRequest
from slurm_tpu.gcp.compute.parts import GROUPS, POLICIES, TEMPLATES, VMS
from slurm_tpu.gcp.discovery import Request
from slurm_tpu.gcp.links import Link
from slurm_tpu.gcp.operations import deletion
from slurm_tpu.gcp.project import Project

K = TypeVar("K")

PAGE_SIZE = 500
_NAME_PARAMETER = {
    VMS: "instance",
    GROUPS: "instanceGroupManager",
    TEMPLATES: "instanceTemplate",
    POLICIES: "resourcePolicy",
    "operations": "operation",
    "machineTypes": "machineType",
}
_OPERATIONS = {"zones": "zoneOperations", "regions": "regionOperations", "global": "globalOperations"}


class ComputeApi:
    def __init__(self, project: Project) -> None:
        self.project = project.id
        self.service = project.service("compute", "v1")
        self.client = project.client(self.service)

    def request(self, method: str, link: Link, **parameters: Any) -> Request:
        """A call on the resource or, for an insert, on its collection."""
        if method != "insert":
            parameters[_NAME_PARAMETER[link.collection]] = link.name
        build = self._method(method, link.scope, link.collection)
        return build(**parameters, project=link.project or self.project)

    def listing(self, scope: str, collection: str, fields: str) -> PageRequest:
        build = self._method("list", scope, collection)
        mask = f"items({fields}),nextPageToken"
        return partial(build, project=self.project, maxResults=PAGE_SIZE, fields=mask)

    def delete(self, links: Mapping[K, Link]) -> dict[K, Progress]:
        # A fresh id each time: Compute answers a repeated one with the old operation, even if that failed.
        requests = {key: self.request("delete", it, requestId=str(uuid.uuid4())) for key, it in links.items()}
        return {key: deletion(result) for key, result in self.client.call(requests).items()}

    def _method(self, method: str, scope: str, collection: str) -> partial[Request]:
        level, _, location = scope.partition("/")
        resource = self.service[_OPERATIONS[level] if collection == "operations" else collection]
        return partial(getattr(resource, method), **({level.removesuffix("s"): location} if location else {}))
