"""How a key of the config is declared: its kind of value, its description, and how it may change.

    class SyncConfig(Section):
        interval: PositiveDuration = setting(10, Policy.NOW, "The time between passes.")

The loader hands every value over as text, so the type declared here alone decides what `010` or `no` means.
"""

import re
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema
from pydantic.fields import FieldInfo

T = TypeVar("T")

LONGEST_DURATION = 3650 * 86400
POLICY_KEY = "x-update-policy"

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION = re.compile("".join(f"(?:([0-9]{{1,10}}) *{unit} *)?" for unit in _UNITS))


class Policy(Enum):
    """When a change takes effect, from the mildest to the strictest."""

    NOW = "now"
    NEXT_SLICE = "next slice"
    DRAIN = "drain"
    FIXED = "fixed"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def setting(default: object, policy: Policy | None, description: str, **constraints: Any) -> Any:
    """A key. The default is `...` if it is required; the policy is None for a section whose keys each have one."""
    extra: dict[str, Any] = {POLICY_KEY: policy.value} if policy else {}
    return Field(default, description=description, json_schema_extra=extra, **constraints)


def policy_of(field: FieldInfo) -> Policy | None:
    extra = field.json_schema_extra
    return Policy(extra[POLICY_KEY]) if isinstance(extra, dict) and POLICY_KEY in extra else None


def matching(pattern: str, advice: str) -> AfterValidator:
    """Refuses text that the whole pattern does not match, saying what to write instead."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text!r} is not valid; {advice}")
        return text

    return AfterValidator(check)


def _seconds(value: object) -> int:
    text = str(value).strip().lower()
    if re.fullmatch(r"[0-9]{1,10}", text):
        seconds = int(text)
    elif text and (match := _DURATION.fullmatch(text)):
        seconds = sum(int(n or 0) * size for n, size in zip(match.groups(), _UNITS.values(), strict=True))
    else:
        raise ValueError(f"{value!r} is not a duration; write whole units, as in 90s, 10m, 1h30m or 2d")
    if seconds > LONGEST_DURATION:
        raise ValueError(f"{value} is too long; the most is {LONGEST_DURATION // 86400}d")
    return seconds


def _positive(seconds: int) -> int:
    if seconds == 0:
        raise ValueError("must be at least 1s")
    return seconds


def _absolute(path: Path) -> Path:
    if not path.is_absolute():
        raise ValueError(f"{str(path)!r} is not an absolute path; write it out from /")
    if not str(path).isprintable():
        raise ValueError(f"{str(path)!r} has a control character; remove it")
    return path


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


LOWER_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)

Duration = Annotated[
    int,
    BeforeValidator(_seconds),
    WithJsonSchema(
        {
            "title": "duration",
            "type": ["string", "integer"],
            "pattern": r"^([0-9]+|([0-9]+ *[dhmsDHMS] *)+)$",
            "minimum": 0,
        }
    ),
]
"""Whole seconds, 0 included."""
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]
AbsolutePath = Annotated[Path, AfterValidator(_absolute)]
Many = Annotated[tuple[T, ...], BeforeValidator(_listed)]
"""A list, where one item may be written without brackets."""
