"""Conventions that the records of both APIs share."""

import hashlib
import re
import uuid
from collections.abc import Iterable, Mapping
from datetime import datetime

from slurm_tpu.core.cloud import CloudSlice
from slurm_tpu.core.names import CLUSTER_LABEL, CONTROLLER_LABEL, POOL_LABEL, SLICE_LABEL
from slurm_tpu.gcp.backend import CreateRequest, Report
from slurm_tpu.gcp.discovery import Json

ATTRIBUTE_NAMESPACE = "slurm-tpu/"


def owner(labels: Mapping[str, str]) -> tuple[str | None, ...]:
    """Two resources are parts of one slice only if this is the same."""
    return tuple(labels.get(key) for key in (CLUSTER_LABEL, POOL_LABEL, SLICE_LABEL, CONTROLLER_LABEL))


def owned_first(same_name: Iterable[CloudSlice]) -> CloudSlice | None:
    """Of slices that share a name, the one with ownership labels is the one that could leak."""
    return max(same_name, key=lambda found: CLUSTER_LABEL in found.labels, default=None)


def labels_for(wanted: CreateRequest) -> dict[str, str]:
    return {**wanted.pool.labels, **wanted.labels}


def metadata_for(wanted: CreateRequest) -> dict[str, str]:
    return {**wanted.pool.metadata, **wanted.metadata, "enable-guest-attributes": "TRUE"}


def request_id(wanted: CreateRequest, step: str) -> str:
    seed = "\n".join((wanted.attempt, wanted.ref.location.zone, wanted.ref.name, step))
    return str(uuid.UUID(bytes=hashlib.sha256(seed.encode()).digest()[:16], version=4))


def new_request_id() -> str:
    return str(uuid.uuid4())


def timestamp(text: str | None) -> float | None:
    # Python 3.10 reads neither `Z` nor nanoseconds.
    match = re.fullmatch(r"(.{19})(\.\d+)?(Z|[+-]\d\d:\d\d)", text or "")
    if not match:
        return None
    whole = datetime.fromisoformat(match[1] + match[3].replace("Z", "+00:00"))
    return whole.timestamp() + float(match[2] or 0)


def reported(guest_attributes: Json, kind: Report) -> str | None:
    items = guest_attributes.get("queryValue", {}).get("items", ())
    return next((item.get("value") for item in items if item.get("key") == kind), None)


def boot_report(said: Mapping[int, str]) -> str:
    """The first worker's own words, and which workers reported."""
    first = min(said)
    others = f" and {len(said) - 1} more" if len(said) > 1 else ""
    return f"{said[first]} (worker {first}{others})"
