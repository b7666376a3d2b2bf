"""The one table from Google's errors to what they mean for us."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from slurm_tpu.core.faults import Cause, Fault

# Stockout, quota and throttling share a status, so the words decide first. The first match wins.
_BY_WORDS = (
    (Cause.THROTTLED, r"per minute|per ?second|PerMinute|rate.?limit.?exceeded|RESOURCE_OPERATION_RATE"),
    (Cause.STOCKOUT, r"no more capacity|insufficient (reserved )?capacity|RESOURCE_POOL_EXHAUSTED"),
    (Cause.STOCKOUT, r"does not have (enough|available) resources"),
    (Cause.PREEMPTED, r"in state \W?PREEMPTED"),
    (Cause.QUOTA, r"quota\b.*\b(exceeded|exhausted)|quota_?exceeded|have reached \w+ limit"),
    (Cause.QUOTA, r"QueuedResourcePerProjectPerZone"),
    (Cause.INVALID, r"(was not found|is not available|does not exist) in zone"),
    (Cause.CONFLICT, r"not supported when state is|resource_?in_?use|resource_?not_?ready"),
    (Cause.EXISTS, r"already_? ?exists"),
)
_BY_STATUS = {
    "ABORTED": Cause.CONFLICT,
    "ALREADY_EXISTS": Cause.EXISTS,
}
_BY_HTTP = {
    401: Cause.DENIED,
    403: Cause.DENIED,
    404: Cause.NOT_FOUND,
    408: Cause.UNKNOWN,
    409: Cause.CONFLICT,
    412: Cause.CONFLICT,
    429: Cause.THROTTLED,
    499: Cause.UNKNOWN,
}
_BY_GRPC = {
    3: Cause.INVALID,
    5: Cause.NOT_FOUND,
    6: Cause.EXISTS,
    7: Cause.DENIED,
    8: Cause.STOCKOUT,
    9: Cause.INVALID,
    10: Cause.CONFLICT,
    11: Cause.INVALID,
    12: Cause.INVALID,
    16: Cause.DENIED,
}
_CHIP_LIMIT = re.compile(r"(?:ForTPUAPI|TPUS_PER_TPU_FAMILY)\W.*?Limit: (\d+)", re.DOTALL)
_LONGEST_MESSAGE = 1000


def reply_fault(status: int, body: object, retry_after: float | None = None) -> Fault:
    """The meaning of a reply that is not a success."""
    error = body.get("error") if isinstance(body, dict) else None
    if not isinstance(error, dict):
        # A proxy's page says nothing about the resource: its 404 must not read as "gone".
        cause = _BY_HTTP[status] if status in (401, 403, 429) else Cause.UNKNOWN
        return Fault(cause, f"HTTP {status}, with a reply that is not the API's", retry_after)
    message = str(error.get("message") or f"HTTP {status}")
    if not 400 <= status < 500:
        return _fault(Cause.UNKNOWN, message, retry_after)
    reasons = " ".join(str(item.get("reason", "")) for item in error.get("errors", ()))
    cause = (
        _by_words(f"{reasons} {message}")
        or _BY_STATUS.get(str(error.get("status")))
        or _BY_HTTP.get(status, Cause.INVALID)
    )
    if cause is Cause.INVALID and error.get("status") == "FAILED_PRECONDITION" and "state" in message:
        cause = Cause.CONFLICT
    return _fault(cause, message, retry_after)


def status_fault(error: Mapping[str, Any]) -> Fault:
    """The meaning of a TPU operation's or queued resource's error. It is final, so never UNKNOWN."""
    message = str(error.get("message") or f"error {error.get('code')}")
    return _fault(_by_words(message) or _BY_GRPC.get(error.get("code", 0), Cause.INTERNAL), message)


def compute_fault(error: Mapping[str, Any], status: int = 500) -> Fault:
    """The meaning of the `errors` of a Compute operation or instance group."""
    errors = error.get("errors") or [{}]
    message = "; ".join(dict.fromkeys(f"{e.get('code', 'ERROR')}: {e.get('message', '')}" for e in errors))
    by_status = _BY_HTTP.get(status, Cause.INVALID) if 400 <= status < 500 else Cause.INTERNAL
    return _fault(_by_words(message) or by_status, message)


def unreachable(locations: Iterable[str]) -> Fault | None:
    """The fault for a listing that names locations which Google could not reach."""
    names = ", ".join(sorted(set(locations)))
    return Fault(Cause.UNKNOWN, f"Google could not reach {names}") if names else None


def is_missing(result: object) -> bool:
    return isinstance(result, Fault) and result.cause is Cause.NOT_FOUND


def _by_words(text: str) -> Cause | None:
    # Messages quote resource names, and a pool may well be called `perminute`.
    text = re.sub(r"projects/\S+", "", text[:_LONGEST_MESSAGE])
    return next((cause for cause, words in _BY_WORDS if re.search(words, text, re.IGNORECASE)), None)


def _fault(cause: Cause, message: str, retry_after: float | None = None) -> Fault:
    message = message[:_LONGEST_MESSAGE]
    counts_chips = cause is Cause.QUOTA and "QueuedResourcePerProject" not in message
    limit = _CHIP_LIMIT.search(message) if counts_chips else None
    return Fault(cause, message, retry_after, int(limit[1]) if limit else None)


def is_there(result: object) -> bool | Fault:
    """Whether a get found the accelerator type, machine type or runtime that it named."""
    if isinstance(result, Fault):
        return False if is_missing(result) or "in zone" in result.message else result
    return True
