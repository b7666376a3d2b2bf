"""The one table from Google's errors to what they mean for us."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.core.text import printable

# Stockout, quota and throttling share a status, and any of them can come as a 5xx, so the words decide
# first. The first match wins.
_BY_WORDS = (
    (Cause.THROTTLED, r"per minute|per ?second|PerMinute|rate.?limit.?exceeded|RESOURCE_OPERATION_RATE"),
    (Cause.STOCKOUT, r"no more capacity|insufficient (reserved )?capacity|RESOURCE_POOL_EXHAUSTED"),
    (Cause.STOCKOUT, r"does not have (enough|available) resources"),
    (Cause.PREEMPTED, r"in state \W?PREEMPTED|due to preemption|INSTANCE_PREEMPTED"),
    (Cause.QUOTA, r"quota\b.*\b(exceeded|exhausted)|quota_?exceeded|have reached \w+ limit"),
    (Cause.QUOTA, r"QueuedResourcePerProjectPerZone|IP.SPACE\b.*\bexhausted|IP_SPACE_EXHAUSTED"),
    (Cause.NOT_ENTITLED, r"submit requests into this queue|Permission denied on \W?locations/"),
    (Cause.NOT_ENTITLED, r"LOCATION_POLICY_VIOLATED|Location \S+ is not found or access is unauthorized"),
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
    3: Cause.REFUSED,
    5: Cause.NOT_FOUND,
    6: Cause.EXISTS,
    7: Cause.DENIED,
    8: Cause.STOCKOUT,
    9: Cause.REFUSED,
    10: Cause.CONFLICT,
    11: Cause.REFUSED,
    12: Cause.REFUSED,
    16: Cause.DENIED,
}
# Passing troubles come as 400 and as gRPC 3 too, so a refusal is INVALID only if it says so.
_SAYS_INVALID = re.compile(r"invalid|\brequired\b|bad ?request|malformed|unknown name", re.IGNORECASE)
_CHIP_LIMIT = re.compile(r"(TPU\w*ForTPUAPI|TPUS_PER_TPU_FAMILY)\W.*?Limit:? (\d{1,9})\b", re.DOTALL)
_TWO_CORES_A_CHIP = re.compile(r"TPUV(2|3|4|5P(?!reemptible))")
_LONGEST_MESSAGE = 1000


def reply_fault(status: int, body: object, retry_after: float | None = None) -> Fault:
    """The meaning of a reply that is not a success."""
    error = body.get("error") if isinstance(body, dict) else None
    if not isinstance(error, dict):
        # A proxy's page says nothing about the resource or our rights: its 404 must not read as "gone".
        message = f"HTTP {status}, with a reply that is not the API's"
        return Fault(Cause.THROTTLED if status == 429 else Cause.UNKNOWN, message, retry_after)
    message, name = _message(error, f"HTTP {status}"), str(error.get("status"))
    reasons = (str(it.get("reason", "")) for key in ("errors", "details") for it in _records(error, key))
    words = " ".join((*reasons, name, message))
    if not 400 <= status < 500:
        return _fault(_by_words(words) or Cause.UNKNOWN, message, retry_after)
    wrong_state = Cause.CONFLICT if name == "FAILED_PRECONDITION" and "state" in message else None
    cause = _by_words(words) or _BY_STATUS.get(name) or _BY_HTTP.get(status) or wrong_state
    return _fault(cause or _refusal(words), message, retry_after)


def status_fault(error: Mapping[str, Any]) -> Fault:
    """The meaning of a TPU operation's or queued resource's error. It is final, so never UNKNOWN."""
    message = _message(error, f"error {error.get('code')}")
    cause = _by_words(message) or _BY_GRPC.get(error.get("code", 0), Cause.INTERNAL)
    return _fault(_refusal(message) if cause is Cause.REFUSED else cause, message)


def compute_fault(error: Mapping[str, Any], status: int = 500) -> Fault:
    """The meaning of the `errors` of a Compute operation or instance group."""
    errors = _records(error, "errors") or [{}]
    message = "; ".join(dict.fromkeys(f"{e.get('code', 'ERROR')}: {e.get('message', '')}" for e in errors))
    by_status = _BY_HTTP.get(status) or _refusal(message) if 400 <= status < 500 else Cause.INTERNAL
    return _fault(_by_words(message) or by_status, message)


def unreachable(locations: Iterable[str]) -> Fault | None:
    """The fault for a listing that names locations which Google could not reach."""
    names = ", ".join(sorted(set(locations)))
    return Fault(Cause.UNKNOWN, f"Google could not reach {names}") if names else None


def is_missing(result: object) -> bool:
    return isinstance(result, Fault) and result.cause is Cause.NOT_FOUND


def _records(holder: Mapping[str, Any], key: str) -> list[Mapping[str, Any]]:
    items = holder.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _message(error: Mapping[str, Any], otherwise: str) -> str:
    """A quota's name and limit may be in the details alone."""
    message = str(error.get("message") or otherwise)
    violations = (it for detail in _records(error, "details") for it in _records(detail, "violations"))
    details = () if _CHIP_LIMIT.search(message) else (str(it.get("description", "")) for it in violations)
    return " ".join(filter(None, (message, *details)))


def _by_words(text: str) -> Cause | None:
    text = _without_names(text)
    return next((cause for cause, words in _BY_WORDS if re.search(words, text, re.IGNORECASE)), None)


def _refusal(text: str) -> Cause:
    return Cause.INVALID if _SAYS_INVALID.search(_without_names(text)) else Cause.REFUSED


def _without_names(text: str) -> str:
    """Messages quote resource names, and a pool may well be called `perminute`."""
    return re.sub(r"projects/\S+", "", text[:_LONGEST_MESSAGE])


def _fault(cause: Cause, message: str, retry_after: float | None = None) -> Fault:
    message = printable(message[:_LONGEST_MESSAGE])
    return Fault(cause, message, retry_after, _chip_limit(message) if cause is Cause.QUOTA else None)


def _chip_limit(message: str) -> int | None:
    """Compute counts chips, and the TPU API cores. On v5e and v6e those are the same."""
    match = None if "QueuedResourcePerProject" in message else _CHIP_LIMIT.search(message)
    return int(match[2]) // (2 if _TWO_CORES_A_CHIP.match(match[1]) else 1) if match else None


def is_there(result: object) -> bool | Fault:
    """Whether a get found the accelerator type, machine type or runtime that it named."""
    if isinstance(result, Fault):
        not_offered = result.cause is Cause.INVALID and "in zone" in result.message
        return False if is_missing(result) or not_offered else result
    return True
