"""What the emulator reports about itself."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class SliceInfo:
    """`kind` and `state` are the API's own words. `running` says whether its VMs are up."""

    name: str
    zone: str
    api: str
    kind: str
    state: str
    labels: Mapping[str, str]
    addresses: tuple[str, ...]
    running: bool


@dataclass(frozen=True)
class Resource:
    kind: str
    location: str
    name: str


@dataclass(frozen=True)
class LoggedCall:
    time: float
    method: str
    location: str
    name: str
    status: int


@dataclass(frozen=True)
class Deletion:
    """A delete that the cloud accepted, with the state in which it found the resource."""

    time: float
    kind: str
    location: str
    name: str
    state: str
    labels: Mapping[str, str]


@dataclass
class Counts:
    """A batch is one round trip, and each of its parts one API call."""

    round_trips: int = 0
    api_calls: int = 0
    throttled: int = 0
    by_method: Counter[str] = field(default_factory=Counter)
