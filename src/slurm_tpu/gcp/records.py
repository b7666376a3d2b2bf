"""Conventions that the records of both APIs share."""

import random
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TypeVar

from slurm_tpu.core.cloud import CloudSlice
from slurm_tpu.core.faults import Fault
from slurm_tpu.core.names import CLUSTER_LABEL, CONTROLLER_LABEL, POOL_LABEL, SLICE_LABEL
from slurm_tpu.gcp.backend import Report
from slurm_tpu.gcp.client import Result
from slurm_tpu.gcp.errors import is_missing

T = TypeVar("T")

ATTRIBUTE_NAMESPACE = "slurm-tpu/"


def owner(labels: Mapping[str, str]) -> tuple[str | None, ...]:
    """Two resources are parts of one slice only if this is the same."""
    return tuple(labels.get(key) for key in (CLUSTER_LABEL, POOL_LABEL, SLICE_LABEL, CONTROLLER_LABEL))


def owned_first(same_name: Iterable[CloudSlice]) -> CloudSlice | None:
    """Of slices that share a name, the one with ownership labels is the one that could leak."""
    return max(same_name, key=lambda found: CLUSTER_LABEL in found.labels, default=None)


def timestamp(text: str | None) -> float | None:
    # Python 3.10 reads neither `Z` nor nanoseconds.
    match = re.fullmatch(r"(.{19})(\.\d+)?(Z|[+-]\d\d:\d\d)", text or "")
    if not match:
        return None
    whole = datetime.fromisoformat(match[1] + match[3].replace("Z", "+00:00"))
    return whole.timestamp() + float(match[2] or 0)


def attribute(attributes: Result, key: str) -> str | Fault:
    """One of a worker's guest attributes. Google answers 404 for a namespace that holds none."""
    if isinstance(attributes, Fault):
        return "" if is_missing(attributes) else attributes
    items = attributes.get("queryValue", {}).get("items", ())
    return next((item.get("value", "") for item in items if item.get("key") == key), "")


def sample(items: Sequence[T], most: int, now: float) -> Sequence[T]:
    """At random, since taking turns by the clock could fall in step with `sync` and never reach some."""
    return items if len(items) <= most else random.Random(now).sample(items, most)


def boot_report(workers: Iterable[Result | None], kind: Report) -> str | None:
    """From each worker's guest attributes: the first worker's report, and how many others wrote one."""
    reports = [
        (number, item["value"])
        for number, attributes in enumerate(workers)
        if isinstance(attributes, dict)
        for item in attributes.get("queryValue", {}).get("items", ())
        if item.get("key") == kind and item.get("value")
    ]
    if not reports:
        return None
    first, text = reports[0]
    others = f" and {len(reports) - 1} more" if len(reports) > 1 else ""
    return f"{text} (worker {first}{others})"
