"""Failures injected into chosen calls."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from slurm_tpu.emulator.cloud.wire import ApiError

Mode = Literal["error", "late_error", "operation", "provisioning", "lost_reply", "missing_part"]


@dataclass
class Failure:
    method: str
    name: str
    location: str
    mode: Mode
    error: ApiError
    times: int | None

    def matches(self, method: str, location: str, name: str) -> bool:
        return (
            self.times != 0
            and any(fnmatchcase(f".{method}", f"*.{ending}") for ending in self.method.split("|"))
            and fnmatchcase(name, self.name)
            and fnmatchcase(location, self.location)
        )


def strike(failures: list[Failure], method: str, location: str = "", name: str = "") -> Failure | None:
    """Use up one turn of the first failure that matches."""
    for failure in failures:
        if failure.matches(method, location, name):
            if failure.times is not None:
                failure.times -= 1
            return failure
    return None
