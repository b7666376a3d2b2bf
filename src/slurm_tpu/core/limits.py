"""Chip quotas and the monthly budget."""

from dataclasses import dataclass
from datetime import datetime, timezone
from math import inf
from typing import NamedTuple

from slurm_tpu.core.text import day


@dataclass(frozen=True)
class Quota:
    name: str
    generation: str
    zones: tuple[str, ...]
    chips: int
    """In each of the zones."""
    capacity: str | None = None
    """None means every kind."""
    ends_at: float = inf
    free: bool = False

    def covers(self, generation: str, capacity: str | None, zone: str) -> bool:
        """A slice whose capacity type is not known counts against a quota of any type."""
        same_type = None in (self.capacity, capacity) or self.capacity == capacity
        return generation == self.generation and zone in self.zones and same_type

    def allows(self, now: float) -> int:
        return self.chips if now < self.ends_at else 0

    @property
    def expiry(self) -> str:
        """What a person is told once it has ended."""
        return f"quota {self.name} expired after {last_day(self.ends_at)}"


def last_day(ends_at: float) -> str:
    """Of a quota, which ends at the midnight after it."""
    return day(ends_at - 1)


@dataclass(frozen=True)
class Budget:
    monthly: float = inf
    requeues: bool = False
    """Whether running jobs are requeued when it is reached, or a quota expires. Otherwise they finish."""

    @property
    def is_set(self) -> bool:
        return self.monthly < inf


class Month(NamedTuple):
    """In UTC."""

    year: int
    number: int

    def __str__(self) -> str:
        return f"{self.year:04}-{self.number:02}"

    @classmethod
    def of(cls, time: float) -> "Month":
        date = datetime.fromtimestamp(time, timezone.utc)
        return cls(date.year, date.month)

    @property
    def start(self) -> float:
        return datetime(self.year, self.number, 1, tzinfo=timezone.utc).timestamp()

    @property
    def end(self) -> float:
        return Month(self.year + self.number // 12, self.number % 12 + 1).start
