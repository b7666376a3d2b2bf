"""What the controller tells researchers, who have neither the config nor the state database.

It is JSON in the `Extra` field of each slice's first node. Unlike a feature, that field changes without a
reconfigure, and Slurm keeps it over power-downs and restarts. A login node may run another release than
the controller, so a new field needs a default, and no field may change its meaning.
"""

import json
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

KEY = "slurm-tpu"
"""Of our part of the JSON object. The other keys are the site's."""


@dataclass(frozen=True)
class QuotaFacts:
    name: str
    zones: tuple[str, ...]
    chips: int
    """In each of the zones."""
    free: bool = False
    ends_at: float | None = None


@dataclass(frozen=True)
class PoolFacts:
    topology: str
    capacity: str
    zones: tuple[str, ...]
    static_slices: int = 0
    price: float | None = None
    """Of a chip-hour, where the chips are not free."""
    quotas: tuple[QuotaFacts, ...] = ()
    starts: tuple[int, ...] = ()
    """How many seconds the latest slices took, from Slurm's request until they were up."""
    closed: str = ""
    """Why it takes no new slices, as a node's reason would say. Nodes that are in use have no such reason."""


@dataclass(frozen=True)
class SliceFacts:
    zone: str
    """Where it is, or last was."""
    prices: tuple[tuple[float, float | None], ...] = ()
    """What its chips have cost lately, as `usage.prices.Prices`."""
    pool: PoolFacts | None = None
    """Only the pool's first slice has these."""


@lru_cache(maxsize=1024)
def from_extra(extra: str) -> SliceFacts | None:
    try:
        return _adapter().validate_python((_parsed(extra) or {}).get(KEY))
    except ValidationError:
        return None


def in_extra(extra: str, facts: SliceFacts) -> str:
    """The field with these facts in place of earlier ones. A site's text that is no JSON object stays."""
    if (whole := _parsed(extra)) is None:
        return extra
    ours = _adapter().dump_python(facts, mode="json", exclude_defaults=True)
    return json.dumps(whole | {KEY: ours}, separators=(",", ":"))


def _parsed(extra: str) -> dict[str, Any] | None:
    try:
        whole = json.loads(extra or "{}")
    except ValueError:
        return None
    return whole if isinstance(whole, dict) else None


@cache
def _adapter() -> TypeAdapter[SliceFacts]:
    return TypeAdapter(SliceFacts)
