"""Why something is done or has happened: a code for programs, and text for people.

Slurm keeps only text in a node's reason or comment. The reasons that must be recognised there again, as by
`slurm-tpu why`, begin with fixed words. This module alone writes and reads them.
"""

from __future__ import annotations

import calendar
import re
from dataclasses import dataclass
from enum import Enum

from slurm_tpu.core.text import moment, printable

OURS = "slurm-tpu: "
"""How every reason and comment that we give to Slurm begins."""
_SEPARATOR = " | "


class Code(Enum):
    # Slurm's power saving.
    RESUME = "resume"
    IDLE = "idle"
    AVAILABLE = "available"
    # A slice fails.
    PREEMPTED = "preempted"
    LOST = "lost"
    REPAIR = "repair"
    NODE_DOWN = "node-down"
    BOOT_FAILED = "boot-failed"
    CREATE_FAILED = "create-failed"
    TIMED_OUT = "timed-out"
    # A slice is replaced or deleted.
    CANCELLED = "cancelled"
    DRIFTED = "drifted"
    BAD_CHIP = "bad-chip"
    MAINTENANCE = "maintenance"
    EVICTED = "evicted"
    OVER_LIMIT = "over-limit"
    NODE_DRAINED = "node-drained"
    PARTLY_RELEASED = "partly-released"
    LEFTOVER = "leftover"
    ORPHANED = "orphaned"
    ADMIN = "admin"
    # A slice may not be created now.
    BLOCKED = "blocked"
    CANNOT_LIST = "cannot-list"
    THROTTLED = "throttled"
    PAUSED = "paused"
    COOLDOWN = "cooldown"
    CLOSED = "closed"
    # Others that Slurm keeps.
    QUEUED = "queued"
    UNTIL_DELETED = "until-deleted"
    PREEMPTION_NOTICE = "preemption-notice"
    CHIP_FAULT = "chip-fault"
    STUCK = "stuck"
    ADMIN_DRAIN = "admin-drain"
    OTHER = "other"


_FIRST_WORDS = {
    "paused": Code.PAUSED,
    "closed: ": Code.CLOSED,
    "cooling down": Code.COOLDOWN,
    "waiting for capacity": Code.QUEUED,
    "drained until deleted": Code.UNTIL_DELETED,
    "held: ": Code.UNTIL_DELETED,  # As release 0.1.0 wrote it.
    "preemption notice": Code.PREEMPTION_NOTICE,  # A worker writes this one.
    "chip fault": Code.CHIP_FAULT,  # And this one.
    "stuck": Code.STUCK,
}
_DEADLINE = re.compile(
    r"(?:[^:]* until|paused: .*; next try at) (2\d{3})-(0[1-9]|1[0-2])-(\d\d) (\d\d):(\d\d):(\d\d) UTC"
)


@dataclass(frozen=True)
class Reason:
    code: Code
    text: str
    until: float | None = None

    def __str__(self) -> str:
        return self.text

    def for_slurm(self) -> str:
        """As Slurm will show it again: one line, not too long, and with no quote for `scontrol` to eat."""
        text = self.text if self.code is Code.ADMIN_DRAIN else OURS + self.text
        return printable(text)[:600].replace('"', "'").strip()


def from_slurm(text: str) -> Reason | None:
    """Our part of a reason or a comment, if it has one."""
    if not (ours := text.partition(OURS)[2]):
        return None
    code = next((code for words, code in _FIRST_WORDS.items() if ours.startswith(words)), Code.OTHER)
    deadline = _DEADLINE.match(ours)
    return Reason(code, ours, calendar.timegm(tuple(map(int, deadline.groups()))) if deadline else None)


def in_comment(comment: str, reason: Reason | None) -> str:
    """A node's or a job's comment: the site's own text, and then this reason in place of any earlier one."""
    theirs = comment.partition(OURS)[0].removesuffix(_SEPARATOR) if OURS in comment else comment
    return _SEPARATOR.join(filter(None, (theirs, reason.for_slurm() if reason else "")))


def paused(why: str) -> Reason:
    return Reason(Code.PAUSED, f"paused: {why}")


def paused_until_probed(why: str, next_try: float | None) -> Reason:
    """`why` is cut short where Slurm would cut off the end."""
    end = f"next try at {moment(next_try)}" if next_try else "one slice is open, to try again"
    return Reason(Code.PAUSED, f"paused: {why[:500]}; {end}", next_try)


def closed(why: str) -> Reason:
    return Reason(Code.CLOSED, f"closed: {why}")


def cooldown(until: float, why: str) -> Reason:
    return Reason(Code.COOLDOWN, f"cooling down until {moment(until)}: {why}", until)


def queued(zone: str, until: float, details: str) -> Reason:
    return Reason(Code.QUEUED, f"waiting for capacity in {zone} until {moment(until)}{details}", until)


def until_deleted(failure: Reason | None = None) -> Reason:
    return Reason(Code.UNTIL_DELETED, "drained until deleted" + (f": {failure}" if failure else ""))


def stuck(why: str) -> Reason:
    return Reason(Code.STUCK, f"stuck: {why}")
