"""Requests, replies and errors, in the forms that Google's APIs share."""

import base64
import json
import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from html import escape
from typing import Any, NamedTuple

from slurm_tpu.emulator.cloud.settings import Settings

Json = dict[str, Any]

# HTTP status: gRPC name, gRPC number, and Compute's reason.
STATUSES = {
    400: ("INVALID_ARGUMENT", 3, "invalid"),
    401: ("UNAUTHENTICATED", 16, "authError"),
    403: ("PERMISSION_DENIED", 7, "forbidden"),
    404: ("NOT_FOUND", 5, "notFound"),
    409: ("ALREADY_EXISTS", 6, "alreadyExists"),
    412: ("FAILED_PRECONDITION", 9, "conditionNotMet"),
    429: ("RESOURCE_EXHAUSTED", 8, "rateLimitExceeded"),
    500: ("INTERNAL", 13, "internalError"),
    501: ("UNIMPLEMENTED", 12, "notImplemented"),
    503: ("UNAVAILABLE", 14, "backendError"),
    504: ("DEADLINE_EXCEEDED", 4, "backendError"),
}


class Response(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


class ReplyLost(ConnectionResetError):
    """The request took effect, and the connection dropped before the reply."""


class Silence(ReplyLost):
    """The request did nothing and is never answered. `Server` leaves the connection open."""


class Trickle(ReplyLost):
    """The request took effect, and `Server` sends its reply too slowly for anyone to wait for it."""

    def __init__(self, response: Response) -> None:
        super().__init__("the reply is still arriving")
        self.response = response


class ApiError(Exception):
    """An error, sent at once or stored in an operation. `code` replaces the status's usual error code."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        code: str | None = None,
        retry_after: float | None = None,
        details: Sequence[Json] = (),
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.code = code
        self.details = list(details)
        self.retry_after = retry_after
        self.grpc_name, self.grpc_number, self.reason = STATUSES.get(status, ("UNKNOWN", 2, "unknown"))

    def response(self, api: str = "tpu") -> Response:
        error: Json = sparse({"code": self.status, "message": self.message, "details": self.details})
        if api == "compute":
            reason = self.code or self.reason
            error["errors"] = [{"message": self.message, "domain": "global", "reason": reason}]
        else:
            error["status"] = self.code or self.grpc_name
        return self._with_retry_after(json_response({"error": error}, self.status))

    def page(self) -> Response:
        """As a proxy or a front end that knows nothing of the API would send it."""
        html = f"<!DOCTYPE html><title>Error {self.status}</title><p>{escape(self.message)}"
        headers = {"Content-Type": "text/html; charset=UTF-8"}
        return self._with_retry_after(Response(self.status, headers, html.encode(errors="replace")))

    def _with_retry_after(self, response: Response) -> Response:
        if self.retry_after is not None:
            response.headers["Retry-After"] = str(math.ceil(self.retry_after))
        return response


@dataclass
class Call:
    """One API call that has been routed.

    A test can inject two errors: `operation_error` ends the call's operation, and `vm_error` fails the
    provisioning of its VMs.
    """

    method: str
    version: str
    project: str
    location: str
    name: str
    query: dict[str, str]
    body: Json = field(default_factory=dict)
    operation_error: ApiError | None = None
    vm_error: ApiError | None = None

    @property
    def api(self) -> str:
        return self.method.partition(".")[0]

    def flag(self, name: str) -> bool:
        return self.query.get(name, "").lower() == "true"


Handler = Callable[[Call], Json]


def json_response(value: object, status: int = 200) -> Response:
    body = json.dumps(value, separators=(",", ":")).encode()
    return Response(status, {"Content-Type": "application/json; charset=UTF-8"}, body)


def sparse(fields: Mapping[str, Any]) -> Json:
    """Google leaves out false and empty fields."""
    return {key: value for key, value in fields.items() if value}


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def token_for_the_start(variant: str = "") -> str:
    """A position before every key."""
    return base64.urlsafe_b64encode(f" {variant}".encode()).decode()


def page(keys: Iterable[str], call: Call, settings: Settings) -> tuple[list[str], str]:
    """One page of keys and the next token. A token is a position, so a listing is not a snapshot."""
    default = 500 if call.api == "compute" else 100
    size = int(call.query.get("pageSize") or call.query.get("maxResults") or 0) or default
    if size < 0:
        raise ApiError(400, "The page size must not be negative.")
    try:
        after = base64.b64decode(call.query.get("pageToken", ""), b"-_", validate=True).decode()
    except ValueError:
        raise ApiError(400, "Invalid page token.") from None
    if settings.empty_first_page and not after:
        return [], token_for_the_start()
    ordered = sorted(keys)
    start = bisect_right(ordered, after)
    end = start + min(size, settings.page_size)
    token = base64.urlsafe_b64encode(ordered[end - 1].encode()).decode() if end < len(ordered) else ""
    return ordered[start:end], token
