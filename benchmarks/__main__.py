"""`python -m benchmarks [CASE...]`."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import click

from benchmarks import boot, failures, growth, hooks
from benchmarks.report import Figures, table

APIS = ("tpu", "compute")
STAGGER = 4
"""Seconds between the starts of runs that go side by side, so that their busy moments do not meet."""


class Case(NamedTuple):
    run: Callable[[str], Figures]
    columns: Sequence[str] = APIS
    waits: Sequence[str] = ()
    """The columns whose runs do little but sleep for minutes. These go side by side, after the others."""


TABLES = {
    "Hooks": (
        *map(Case, (hooks.one, hooks.many, hooks.large, hooks.unbatched, hooks.overlapping, growth.idle)),
        Case(hooks.throttled, waits=APIS),
        Case(hooks.slow, waits=APIS),
    ),
    "Baselines, by threads": (Case(hooks.baseline, ("8", "32", "best"), waits=("8", "32")),),
    "Failures": tuple(
        Case(run, waits=APIS) for run in (failures.stockout, failures.preemption, failures.fall_through)
    ),
    "A worker's boot": (Case(boot.boot, ("1 host", "4 hosts")),),
    "Growth, by nodes": (Case(growth.sizes, ("4096", "10240", "40960")),),
}
CASES = {case.run.__name__: case for cases in TABLES.values() for case in cases}


@click.command()
@click.argument("names", metavar="[CASE]...", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--runs", default=3, show_default=True, type=click.IntRange(1))
@click.option("--only", metavar="COLUMN", help="Such as tpu.")
def main(names: tuple[str, ...], runs: int, only: str | None) -> None:
    """Print the median of each figure. With no CASE, all of them."""
    chosen = [case for name, case in CASES.items() if not names or name in names]
    if os.geteuid() != 0 and CASES["boot"] in chosen:
        print("boot: left out, since its hosts need root", file=sys.stderr)
        chosen.remove(CASES["boot"])
    work = [(case, column) for case in chosen for column in case.columns if only in (None, column)] * runs
    results: list[tuple[Case, str, Figures]] = []
    for case, column in (each for each in work if each[1] not in each[0].waits):
        print(f"{case.run.__name__}: {column}", file=sys.stderr)
        results.append((case, column, case.run(column)))

    waiting = sorted(
        (each for each in work if each[1] in each[0].waits), key=lambda each: not _is_long(*each)
    )
    with ProcessPoolExecutor(len(waiting) or 1) as processes:
        started = []
        for case, column in waiting:
            print(f"{case.run.__name__}: {column}", file=sys.stderr)
            started.append((case, column, processes.submit(case.run, column)))
            time.sleep(STAGGER)
        results += [(case, column, future.result()) for case, column, future in started]

    for title, cases in TABLES.items():
        columns: dict[str, list[Figures]] = {}
        for _, column, figures in sorted(
            (it for it in results if it[0] in cases), key=lambda it: cases.index(it[0])
        ):
            columns.setdefault(column, []).append(figures)
        if columns:
            print(f"## {title}\n\n{table(columns)}\n")


def _is_long(case: Case, column: str) -> bool:
    return case.run is hooks.slow or column == "8"


if __name__ == "__main__":
    main()
