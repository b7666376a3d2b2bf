"""Slurm's hostlist expressions, such as `v6e16-[0-1]-[0-3],login`."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator

from slurm_tpu.core.errors import UsageError

MOST_HOSTS = 262_144
"""More than the config allows, since a hostlist from Slurm holds the site's own nodes too."""
LONGEST_NAME = 255

_ENTRY = re.compile(r"(?:[^\s,\[]+|\[[^\]]*\]?)+")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_TEXT = re.compile(r"[\w.-]*", re.ASCII)

_Numbers = tuple[range, int]
"""Consecutive numbers, and the width that zeros pad them to."""


def expand(expr: str) -> list[str]:
    """The names in the order written, repeats included."""
    names: list[str] = []
    for match in _ENTRY.finditer(expr):
        try:
            names += _expand_entry(match[0], room=MOST_HOSTS - len(names))
        except ValueError as error:
            shown = match[0] if len(match[0]) <= 60 else match[0][:60] + "..."
            raise UsageError(f"bad hostlist {shown!r}: {error}") from None
    return names


def expand_if_valid(expr: str) -> list[str]:
    """No names otherwise. Whether the site's own lines and Slurm's output are valid is for Slurm to say."""
    try:
        return expand(expr)
    except UsageError:
        return []


def fold(names: Iterable[str]) -> str:
    """An expression that expands to the same names in the same order.

    Only a number that ends a name is folded: Slurm 22.05 refuses text after the last bracket.
    """
    entries = []
    for prefix, group in itertools.groupby(names, key=_prefix):
        run = list(group)
        if prefix is None or len(run) == 1:
            entries += run
        else:
            entries.append(f"{prefix}[{','.join(_ranges(name[len(prefix) :] for name in run))}]")
    return ",".join(entries)


def _expand_entry(entry: str, room: int) -> Iterator[str]:
    pieces = _BRACKETS.split(entry)
    texts, brackets = pieces[::2], [[_numbers(item) for item in piece.split(",")] for piece in pieces[1::2]]
    if not all(map(_TEXT.fullmatch, texts)):
        raise ValueError("write names of letters, digits, '.', '-' and '_', with ranges as in n[0-3,7]")
    widths = (max(max(width, len(str(numbers[-1]))) for numbers, width in each) for each in brackets)
    if sum(map(len, texts)) + sum(widths) > LONGEST_NAME:
        raise ValueError(f"a name may have {LONGEST_NAME} characters at most")
    if math.prod(sum(len(numbers) for numbers, _ in each) for each in brackets) > room:
        raise ValueError(f"a hostlist may name {MOST_HOSTS:,} hosts at most")
    choices = ([str(n).zfill(width) for numbers, width in each for n in numbers] for each in brackets)
    return itertools.starmap("{}".join(texts).format, itertools.product(*choices))


def _numbers(item: str) -> _Numbers:
    match = _RANGE.fullmatch(item)
    if not match or not (numbers := range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise ValueError("brackets hold numbers and rising ranges, as in n[0-3,7]")
    return numbers, len(match[1])


def _prefix(name: str) -> str | None:
    """What comes before the number that ends the name, if there is one that Slurm can count with."""
    prefix = name.rstrip("0123456789")
    return prefix if prefix and 0 < len(name) - len(prefix) <= 9 else None


def _ranges(numbers: Iterable[str]) -> Iterator[str]:
    runs: list[list[str]] = []
    for number in numbers:
        if runs and number == str(int(runs[-1][1]) + 1).zfill(len(runs[-1][0])):
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return (first if first == last else f"{first}-{last}" for first, last in runs)
