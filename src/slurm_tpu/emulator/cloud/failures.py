"""Failures injected into chosen calls."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from slurm_tpu.emulator.cloud.wire import ApiError

Mode = Literal[
    "error",
    "proxy",
    "silence",
    "endless_pages",
    "operation",
    "provisioning",
    "late_error",
    "lost_reply",
    "missing_part",
    "trickle",
]


@dataclass
class Failure:
    method: str
    name: str
    location: str
    mode: Mode
    error: ApiError
    times: int | None


def take_failure(failures: list[Failure], method: str, location: str = "", name: str = "") -> Failure | None:
    """The first failure that matches the call. This uses up one of its `times`."""
    for failure in failures:
        if (
            failure.times != 0
            and any(fnmatchcase(f".{method}", f"*.{ending}") for ending in failure.method.split("|"))
            and fnmatchcase(name, failure.name)
            and fnmatchcase(location, failure.location)
        ):
            if failure.times is not None:
                failure.times -= 1
            return failure
    return None
