"""Medians as Markdown tables, and their places in docs/performance.md."""

import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

Figures = Mapping[str, Mapping[str, float]]
"""By row, then by what was measured."""

PAGE = Path(__file__).parents[1] / "docs/performance.md"
_UNITS = {
    "seconds": ("{:.1f}", " s"),
    "short_seconds": ("{:.2f}", " s"),
    "ratio": ("{:.2f}", " times"),
    "calls": ("{:,.0f}", " calls"),
    "megabytes": ("{:,.0f}", " MB"),
}


def table(runs_by_column: Mapping[str, Sequence[Figures]]) -> str:
    rows = dict.fromkeys(row for runs in runs_by_column.values() for run in runs for row in run)
    cells = (
        [row, *(_cell([run[row] for run in runs if row in run]) for runs in runs_by_column.values())]
        for row in rows
    )
    return markdown(["", *runs_by_column], cells)


def markdown(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (headings, ["---"] * len(headings), *rows))


def summary(figures: Figures) -> str:
    return "".join(f"\n    {row}: {_cell([measured])}" for row, measured in figures.items())


def paste(page: str, name: str, text: str) -> str:
    """Replaces what stands between `<!-- NAME -->` and `<!-- end -->`."""
    pasted, places = re.subn(
        rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)", lambda it: f"{it[1]}\n{text}\n\n{it[2]}", page
    )
    if places != 1:
        raise ValueError(f"the page must have one place for <!-- {name} -->, and has {places}")
    return pasted


def _cell(runs: Sequence[Mapping[str, float]]) -> str:
    """The median of each figure, and its range if the runs differ."""
    parts = []
    for name in runs[0] if runs else ():
        (form, unit), values = _UNITS[name], [run[name] for run in runs]
        least, median, most = (form.format(pick(values)) for pick in (min, statistics.median, max))
        parts.append(f"{median}{unit}" + (f" ({least} to {most})" if least != most else ""))
    return "; ".join(parts)
