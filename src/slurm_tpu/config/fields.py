"""How a key of the config is declared: its kind of value, its description, and how it may change.

    class SyncConfig(Section):
        interval: PositiveDuration = setting(10, Policy.NOW, "The time between reconciles.")

The loader hands every value over as text, so the type declared here alone decides what `010` or `no` means.
"""

import difflib
import re
from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    model_validator,
)
from pydantic.fields import FieldInfo

T = TypeVar("T")
KeyPath = tuple[str | int, ...]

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


class KeyProblem(NamedTuple):
    key: KeyPath
    message: str
    line: int | None = None
    """Set only when the key's own line is the wrong one, as for a duplicate key."""

    def __str__(self) -> str:
        return f"{dotted(self.key)}: {self.message}" if self.key else self.message


def dotted(key: KeyPath) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).removeprefix(".")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _prepare(cls, data: object) -> object:
        return cls.prepared(data) if isinstance(data, dict) else data

    @classmethod
    def prepared(cls, data: dict[str, Any]) -> dict[str, Any]:
        """The keys to validate. A section or list whose lines are all commented out counts as left out."""
        fields = cls.model_fields
        groups = (name for name in fields if isinstance(fields[name].default, Section | dict | tuple))
        empty = {name for name in groups if data.get(name) is None}
        return {key: value for key, value in data.items() if key not in empty}


def setting(default: object, policy: Policy | None, description: str, **constraints: Any) -> Any:
    """A key. A required one has the default `...`; a section whose keys each have a policy has None."""
    extra: dict[str, Any] = {POLICY_KEY: policy.value} if policy else {}
    return Field(default, description=description, json_schema_extra=extra, **constraints)


def policy_of(field: FieldInfo) -> Policy | None:
    extra = field.json_schema_extra
    return Policy(extra[POLICY_KEY]) if isinstance(extra, dict) and POLICY_KEY in extra else None


def keys_with(section: type[Section], policy: Policy | None) -> set[str]:
    return {key for key, field in section.model_fields.items() if policy_of(field) is policy}


def section_in(field: FieldInfo) -> type[Section] | None:
    """The section that a key holds: alone, optionally, in a list or by name."""
    kinds = (field.annotation, *get_args(field.annotation))
    classes = (kind for kind in kinds if isinstance(kind, type) and not get_args(kind))
    return next((kind for kind in classes if issubclass(kind, Section)), None)


def matching(pattern: str, advice: str) -> AfterValidator:
    """Refuses text that the whole pattern does not match, saying what to write instead."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text!r} is not valid; {advice}")
        return text

    return AfterValidator(check)


def suggestion(wrong: str, choices: Iterable[str]) -> str | None:
    """The question to ask if `wrong` looks like one of the choices."""
    folded = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(wrong[:100].lower(), folded, n=1, cutoff=0.7)
    return f"did you mean {folded[close[0]]}?" if close else None


def is_duration(field: FieldInfo) -> bool:
    optional = (mark for kind in get_args(field.annotation) for mark in getattr(kind, "__metadata__", ()))
    return any(mark is _IN_SECONDS for mark in (*field.metadata, *optional))


def written_duration(seconds: int) -> str:
    """The duration as a config writes it, such as `1h30m`."""
    text = ""
    for unit, size in _UNITS.items():
        number, seconds = divmod(seconds, size)
        text += f"{number}{unit}" if number else ""
    return text or "0"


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


_IN_SECONDS = BeforeValidator(_seconds)
LOWER_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)

_WRITTEN = {"type": ["string", "integer"], "pattern": r"^([0-9]+|([0-9]+ *[dhmsDHMS] *)+)$", "minimum": 0}
Duration = Annotated[int, _IN_SECONDS, WithJsonSchema({"title": "duration", **_WRITTEN})]
"""Whole seconds, 0 included."""
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]
AbsolutePath = Annotated[Path, AfterValidator(_absolute)]
Many = Annotated[tuple[T, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
"""A list, where one item may be written without brackets."""
