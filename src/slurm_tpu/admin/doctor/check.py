"""What `doctor` finds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from slurm_tpu.core.errors import Problem

Verdict = Literal["ok", "warn", "fail"]


@dataclass(frozen=True)
class Check:
    """The fields are the keys of `doctor --json`."""

    name: str
    status: Verdict
    detail: str
    fix: str = ""


def failures(name: str, problems: Iterable[Problem], usual_fix: str) -> list[Check]:
    return [Check(name, "fail", problem.what, problem.fix or usual_fix) for problem in problems]
