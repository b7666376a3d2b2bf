"""What the admin's notification command is told."""

from dataclasses import dataclass
from typing import NamedTuple


class Trouble(NamedTuple):
    """Something that lasts, and is announced when it begins."""

    event: str
    pool: str | None = None
    slice: str | None = None
    subject: str = ""
    """What tells one warning of a quota or the budget from another."""


@dataclass(frozen=True)
class Notice:
    """The fields are the keys of the JSON that the command reads."""

    event: str
    cluster: str
    pool: str | None
    slice: str | None
    message: str
    time: int
