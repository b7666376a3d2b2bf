"""What `doctor` finds."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["ok", "warn", "fail"]


@dataclass(frozen=True)
class Check:
    """The fields are the keys of `doctor --json`."""

    name: str
    status: Verdict
    detail: str
    fix: str = ""


def from_sentence(name: str, status: Verdict, sentence: str, usual_fix: str) -> Check:
    """Our errors read `what happened; what to do`."""
    detail, _, fix = sentence.partition("; ")
    return Check(name, status, detail, fix or usual_fix)
