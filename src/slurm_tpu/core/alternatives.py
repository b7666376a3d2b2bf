"""A job that was sent to pools of different sizes.

Slurm gives a job one node count for all its partitions. So the submit filter leaves the job in the pools of
one size, and notes all that it asked for in its AdminComment, as in `slurm-tpu-pools=v6e-16,v6e-32@4`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

_MARK = "slurm-tpu-pools="
_NOTE = re.compile(rf"{_MARK}([!a-z0-9,-]+)(?:@([0-9]+))?")


@dataclass(frozen=True)
class Alternatives:
    pools: tuple[str, ...]
    hosts: int | None = None
    """The size of slice that we gave the job. None if it has a size of its own, and so cannot move."""
    given_up: frozenset[str] = frozenset()
    """Those of the pools in which Slurm would not start it. They are written with a `!` in front."""

    @classmethod
    def of(cls, comment: str) -> Alternatives | None:
        if not (note := _NOTE.search(comment)):
            return None
        names = note[1].split(",")
        given_up = frozenset(name[1:] for name in names if name.startswith("!"))
        return cls(tuple(name.lstrip("!") for name in names), int(note[2]) if note[2] else None, given_up)

    def in_comment(self, comment: str) -> str:
        """The comment with this note in place of its earlier one."""
        names = ",".join(f"!{name}" if name in self.given_up else name for name in self.pools)
        return _NOTE.sub(f"{_MARK}{names}@{self.hosts}", comment, count=1)
