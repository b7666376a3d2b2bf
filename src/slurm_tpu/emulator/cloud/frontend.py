"""From an HTTP request to an API call: routing, checks, batches and injected failures."""

import json
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit
from uuid import UUID

from slurm_tpu.emulator.cloud import batch, fields
from slurm_tpu.emulator.cloud.discovery import Document, document
from slurm_tpu.emulator.cloud.failures import Failure, take_failure
from slurm_tpu.emulator.cloud.project import NUMBER, Project
from slurm_tpu.emulator.cloud.records import LoggedCall
from slurm_tpu.emulator.cloud.wire import (
    ApiError,
    Call,
    Handler,
    Json,
    ReplyLost,
    Response,
    Silence,
    Trickle,
    json_response,
    token_for_the_start,
)

DOCUMENTS = {
    "v2": "tpu.v2",
    "v2alpha1": "tpu.v2alpha1",
    "compute": "compute.v1",
    "v1": "cloudresourcemanager.v1",
    "v3": "cloudresourcemanager.v3",
}
BATCHES = {"batch": ("v2/", "v2alpha1/"), "batch/compute/v1": ("compute/v1/",)}
LOCATION = re.compile(r"/(?:locations|zones|regions)/([^/]+)")
ZONE_OR_REGION = re.compile(r"[a-z]+-[a-z]+[0-9]+(-[a-z0-9]+)?")


class PartMissing(ReplyLost):
    """In a batch, only the reply to this part is lost; the other parts are answered."""


class Frontend:
    def __init__(self, project: Project, handlers: Mapping[str, Handler]) -> None:
        self._project = project
        self._handlers = handlers
        self._served = frozenset(handlers)
        self._replies: dict[tuple[str, str, str], Json] = {}
        self.failures: list[Failure] = []
        self.calls: list[LoggedCall] = []

    def handle(self, verb: str, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        self._project.counts.round_trips += 1
        path = urlsplit(url).path.strip("/")
        headers = {name.lower(): value for name, value in headers.items()}
        if verb != "POST" or path not in BATCHES:
            if mask := headers.get("x-goog-fieldmask"):
                url += ("&" if "?" in url else "?") + urlencode({"fields": mask.replace(".", "/")})
            return self._single(verb, url, body, ("",))
        try:
            return self._batch(headers.get("content-type", ""), body, BATCHES[path])
        except ApiError as error:
            return error.response()

    def _batch(self, content_type: str, body: bytes, roots: tuple[str, ...]) -> Response:
        if status := self._project.settings.batch_refusal:
            return ApiError(status, "This URL is not served.").page()
        failure = take_failure([each for each in self.failures if each.method == "batch"], "batch")
        if failure and (refusal := _refusal(failure)):
            return refusal
        parts = batch.split(content_type, body)
        self._project.random.shuffle(parts)
        answers, lost, slow = [], None, bool(failure and failure.mode == "trickle")
        for part in parts:
            try:
                answers.append((part, self._single(part.verb, part.url, part.body, roots)))
            except Trickle as trickle:
                answers.append((part, trickle.response))
                slow = True
            except PartMissing:
                continue
            except ReplyLost as error:
                lost = error
        if failure and failure.mode == "late_error":
            raise failure.error
        if lost or (failure and not slow):
            raise lost or ReplyLost("the reply to a batch was lost")
        response = batch.join(answers, f"batch_{self._project.token(24)}")
        if slow:
            raise Trickle(response)
        return response

    def _single(self, verb: str, url: str, body: bytes, roots: tuple[str, ...]) -> Response:
        parts = urlsplit(url)
        path = unquote(parts.path).lstrip("/")
        version = path.partition("/")[0]
        api = "iam.v1" if version == "v1" and "/serviceAccounts/" in path else DOCUMENTS.get(version)
        schema = document(api) if api and path.startswith(roots) else None
        route = schema and schema.route(verb, path, self._served)
        if not schema or not route:
            return ApiError(404, f"The emulator does not serve {verb} /{path} here.").response()
        method, variables = route
        query = dict(parse_qsl(parts.query))
        location = match[1] if (match := LOCATION.search(path)) else ""
        names = variables[2 if location else 1 :]
        name = names[-1] if names else query.get("nodeId") or query.get("queuedResourceId", "")
        call = Call(method["id"], version, variables[0], location, name, query)
        status = 0
        try:
            response = self._answer(schema, method, call, body)
            status = response.status
            return response
        finally:
            self._project.counts.api_calls += 1
            self._project.counts.by_method[call.method] += 1
            self.calls.append(LoggedCall(self._project.now, call.method, call.location, call.name, status))

    def _answer(self, schema: Document, method: Json, call: Call, body: bytes) -> Response:
        failure = None
        try:
            mask = _read(schema, method, call, body)
            self._admit(call)
            failure = take_failure(self.failures, call.method, call.location, call.name)
            if failure and (refusal := _refusal(failure, call.api)):
                return refusal
            if failure and failure.mode == "endless_pages" and "pageToken" in method.get("parameters", ()):
                return json_response({"nextPageToken": token_for_the_start(self._project.token(12))})
            if failure and failure.mode == "operation":
                call.operation_error = failure.error
            if failure and failure.mode == "provisioning":
                call.vm_error = failure.error
            response = json_response(fields.select(self._run(call), mask))
        except ApiError as error:
            response = error.response(call.api)
        if not failure or failure.mode in ("operation", "provisioning", "endless_pages"):
            return response
        if failure.mode == "trickle":
            raise Trickle(response)
        if failure.mode == "late_error":
            return failure.error.response(call.api)
        lost = PartMissing if failure.mode == "missing_part" else ReplyLost
        raise lost(f"the reply to {call.method} was lost")

    def _run(self, call: Call) -> Json:
        """A repeated `requestId` gets the first call's operation, however long ago that ended."""
        handler = self._handlers[call.method]
        self._project.used_alpha |= call.version == "v2alpha1" and call.method.endswith(".create")
        if not (request_id := call.query.get("requestId")):
            return handler(call)
        if not _is_uuid(request_id):
            raise ApiError(
                400, f"Invalid value for requestId: '{request_id}' must be a UUID other than zero."
            )
        key = (call.method, call.location, request_id)
        if key not in self._replies:
            self._replies[key] = handler(call)
        return self._replies[key]

    def _admit(self, call: Call) -> None:
        project, settings = self._project, self._project.settings
        if call.api in settings.disabled_apis:
            service = f"{call.api}.googleapis.com"
            message = f"{service} has not been used in project {call.project} before or it is disabled."
            raise ApiError(403, message, code="accessNotConfigured" if call.api == "compute" else None)
        if call.project not in (NUMBER, "-") and not call.method.startswith("compute.images."):
            if settings.project not in (None, call.project):
                raise ApiError(403, f"Permission denied on resource project {call.project}.")
            project.id = call.project
        if (permission := _permission(call)) in settings.denied_permissions:
            raise ApiError(403, f"Permission '{permission}' denied on 'projects/{call.project}'")
        if call.api == "tpu" and call.location in settings.forbidden_zones:
            raise ApiError(403, f"Permission denied on 'locations/{call.location}' (or it may not exist).")
        lists_nodes = call.method.endswith(("nodes.list", "queuedResources.list"))
        if call.location in settings.unreachable_zones and not lists_nodes:
            raise ApiError(503, f"The service is currently unavailable in {call.location}.")
        if call.location and not (call.location == "-" and lists_nodes) and not self._exists(call.location):
            status = 400 if call.api == "compute" else 403
            raise ApiError(status, f"Location {call.location} is not found or access is unauthorized.")

    def _exists(self, location: str) -> bool:
        if self._project.settings.any_zone:
            return ZONE_OR_REGION.fullmatch(location) is not None
        return location in self._project.zones() or location in self._project.regions()


def _refusal(failure: Failure, api: str = "tpu") -> Response | None:
    """The reply, if the failure keeps the request from taking effect."""
    if failure.mode == "silence":
        raise Silence("timed out")
    if failure.mode == "proxy":
        return failure.error.page()
    return failure.error.response(api) if failure.mode == "error" else None


def _read(schema: Document, method: Json, call: Call, body: bytes) -> fields.Mask:
    """Check the query and the body, put the body in the call, and return the mask for the reply."""
    schema.check_query(method, call.query)
    if body and "request" in method:
        try:
            value = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise ApiError(400, f"Invalid JSON payload received. {error}") from None
        call.body = schema.check_value(value, method["request"], method["request"]["$ref"])
        if call.method.endswith(".insert"):
            call.name = call.body.get("name", "")
    mask = fields.parse(call.query["fields"]) if "fields" in call.query else {}
    schema.check_mask(mask, method["response"])
    return mask


def _permission(call: Call) -> str:
    collection, verb = call.method.split(".")[-2:]
    if call.api == "tpu":
        collection = "nodes" if collection == "queuedResources" else collection.lower()
    verbs = {"insert": "create", "aggregatedList": "list"}
    return f"{call.api}.{collection}.{verbs.get(verb, verb)}"


def _is_uuid(text: str) -> bool:
    try:
        return UUID(text).int != 0 and len(text) == 36
    except ValueError:
        return False
