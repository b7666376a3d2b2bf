"""Conventions that the records of both APIs share."""

import hashlib
import re
import uuid
from collections.abc import Mapping
from datetime import datetime

from slurm_tpu.core.names import CLUSTER_LABEL, CONTROLLER_LABEL, POOL_LABEL, SLICE_LABEL
from slurm_tpu.gcp.backend import Order

FAILED_ATTRIBUTE = "slurm-tpu/failed"
"""The guest attribute in which a worker leaves `STAGE: message` when its boot fails."""
LONGEST_FLEX_RUN = 7 * 86400


def owner(labels: Mapping[str, str]) -> tuple[str | None, ...]:
    """Two resources are parts of one slice only if this is the same."""
    return tuple(labels.get(key) for key in (CLUSTER_LABEL, POOL_LABEL, SLICE_LABEL, CONTROLLER_LABEL))


def labels_for(order: Order) -> dict[str, str]:
    return {**order.pool.labels, **order.labels}


def metadata_for(order: Order) -> dict[str, str]:
    return {**order.pool.metadata, **order.metadata, "enable-guest-attributes": "TRUE"}


def request_id(order: Order, step: str) -> str:
    seed = "\n".join((order.attempt, order.ref.place.zone, order.ref.name, step))
    return str(uuid.UUID(bytes=hashlib.sha256(seed.encode()).digest()[:16], version=4))


def timestamp(text: str | None) -> float | None:
    # Python 3.10 reads neither `Z` nor nanoseconds.
    match = re.fullmatch(r"(.{19})(\.\d+)?(Z|[+-]\d\d:\d\d)", text or "")
    if not match:
        return None
    whole = datetime.fromisoformat(match[1] + match[3].replace("Z", "+00:00"))
    return whole.timestamp() + float(match[2] or 0)


def boot_report(failures: Mapping[int, str]) -> str:
    """The first failed worker's own words, and which workers failed."""
    first = min(failures)
    others = f" and {len(failures) - 1} more" if len(failures) > 1 else ""
    return f"{failures[first]} (worker {first}{others})"
