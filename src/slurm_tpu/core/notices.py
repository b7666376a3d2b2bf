"""What the admin's notification command is told."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Trouble(NamedTuple):
    """Something that lasts, and is announced when it begins."""

    event: Literal["pool-paused", "pool-stuck", "delete-failing"]
    pool: str
    slice: str | None = None


@dataclass(frozen=True)
class Notice:
    """The fields are the keys of the JSON that the command reads."""

    event: str
    cluster: str
    pool: str
    slice: str | None
    message: str
    time: int
