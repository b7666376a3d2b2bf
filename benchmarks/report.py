"""Medians, as Markdown tables."""

import statistics
from collections.abc import Mapping, Sequence

Figures = Mapping[str, Mapping[str, float]]
"""By row, then by what was measured."""

_UNITS = {
    "seconds": "{:.2f} s",
    "hook_seconds": "hook ends at {:.2f} s",
    "first_request": "first create at {:.2f} s",
    "round_trips": "{:,.0f} round trips",
    "api_calls": "{:,.0f} calls",
    "throttled": "{:,.0f} throttled",
    "polls": "{:,.0f} polls",
    "slurm_commands": "{:,.0f} Slurm commands",
    "megabytes": "{:,.0f} MB",
}


def table(runs_by_column: Mapping[str, Sequence[Figures]]) -> str:
    rows = dict.fromkeys(row for runs in runs_by_column.values() for run in runs for row in run)
    lines = [["Work", *runs_by_column], ["---"] * (len(runs_by_column) + 1)]
    for row in rows:
        lines.append(
            [row, *(_medians([run[row] for run in runs if row in run]) for runs in runs_by_column.values())]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _medians(runs: Sequence[Mapping[str, float]]) -> str:
    names = [name for name in _UNITS if runs and all(name in run for run in runs)]
    return "; ".join(_UNITS[name].format(statistics.median(run[name] for run in runs)) for name in names)
