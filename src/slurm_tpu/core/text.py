"""Text for people."""

import time
from collections.abc import Sequence


def printable(text: str) -> str:
    """One line without control characters, so that outside text cannot forge a line or drive a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def span(seconds: float) -> str:
    """A duration in its two largest units, such as `45s`, `10m` or `1h30m`."""
    rest = max(0, round(seconds))
    for unit, size, smaller, smaller_size in (
        ("d", 86400, "h", 3600),
        ("h", 3600, "m", 60),
        ("m", 60, "s", 1),
    ):
        if rest >= size:
            minor = rest % size // smaller_size
            return f"{rest // size}{unit}" + (f"{minor}{smaller}" if minor else "")
    return f"{rest}s"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def listed(words: Sequence[str]) -> str:
    """As in `a, b and c`."""
    return " and ".join(words if len(words) < 3 else (", ".join(words[:-1]), words[-1]))


def moment(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(timestamp))


def day(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(timestamp))
