"""Cloud Storage's JSON API, as far as storing an object in one request and reading it back."""

import base64
import hashlib
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote, urlsplit

from slurm_tpu.emulator.cloud.project import Project
from slurm_tpu.emulator.cloud.wire import ApiError, Response, json_response

_OBJECT = re.compile(r"/(?:download/)?storage/v1/b/([^/]+)/o/([^/]+)")
_UPLOAD = re.compile(r"/upload/storage/v1/b/([^/]+)/o")


class Storage:
    """Every bucket exists, except those in `missing_buckets`."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.objects: dict[tuple[str, str], bytes] = {}
        """By bucket and name."""
        self.missing_buckets: set[str] = set()

    def handle(self, verb: str, url: str, body: bytes) -> Response | None:
        """None if the request is for another API."""
        parts = urlsplit(url)
        query = dict(parse_qsl(parts.query))
        try:
            if verb == "POST" and (match := _UPLOAD.fullmatch(parts.path)):
                return self._insert(self._bucket(match[1], "create"), query, body)
            if verb == "GET" and (match := _OBJECT.fullmatch(parts.path)):
                return self._get(self._bucket(match[1], "get"), unquote(match[2]), query)
        except ApiError as error:
            return error.response("compute")  # Storage's errors have the same form.
        return None

    def _bucket(self, name: str, verb: str) -> str:
        if name in self.missing_buckets:
            raise ApiError(404, "The specified bucket does not exist.")
        self._permit(verb)
        return name

    def _permit(self, verb: str) -> None:
        if (permission := f"storage.objects.{verb}") in self._project.settings.denied_permissions:
            raise ApiError(403, f"Permission '{permission}' denied on resource (or it may not exist).")

    def _insert(self, bucket: str, query: Mapping[str, str], body: bytes) -> Response:
        if query.get("uploadType") != "media" or not query.get("name"):
            raise ApiError(400, "The emulator takes only uploads with uploadType=media and a name.")
        if (bucket, query["name"]) in self.objects:
            if query.get("ifGenerationMatch") == "0":
                raise ApiError(412, "At least one of the pre-conditions you specified did not hold.")
            self._permit("delete")
        self.objects[bucket, query["name"]] = body
        return self._get(bucket, query["name"], {})

    def _get(self, bucket: str, name: str, query: Mapping[str, str]) -> Response:
        content = self.objects.get((bucket, name))
        if content is None:
            raise ApiError(404, f"No such object: {bucket}/{name}")
        if query.get("alt") == "media":
            return Response(200, {"Content-Type": "application/octet-stream"}, content)
        md5 = base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()
        fields = {"bucket": bucket, "name": name, "size": str(len(content)), "md5Hash": md5}
        return json_response({"kind": "storage#object", **fields})
