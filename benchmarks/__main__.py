"""`python -m benchmarks [CASE...]`."""

import os
import random
import sys

import click

from benchmarks import boot, jobs
from benchmarks.report import Figures, table
from benchmarks.runner import Case, Pace, Run, run_all
from benchmarks.site import installed

APIS = ("tpu", "compute")
HEADINGS = {"tpu": "TPU API", "compute": "Compute Engine", jobs.PLAIN: "Plain hooks"}
TABLES = {
    "jobs": (
        Case("jobs", jobs.life_of_a_job, APIS, Pace.TOGETHER, runs=5),
        Case("plain", jobs.life_of_a_job, (jobs.PLAIN,), Pace.BACKGROUND, runs=5),
        Case("boot", boot.first_task, APIS, Pace.BOOTING),
    ),
}
CASES = {case.name: case for cases in TABLES.values() for case in cases}


@click.command()
@click.argument("names", metavar="[CASE]...", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--seed", type=int, help="Repeat the delays of an earlier run.")
@click.option("--runs", type=click.IntRange(1), help="How many, for each case and column.")
@click.option("--only", metavar="COLUMN", help="Such as tpu.")
def main(names: tuple[str, ...], seed: int | None, runs: int | None, only: str | None) -> None:
    """Print the median and range of each figure. With no CASE, all of them."""
    seed = random.randrange(10_000) if seed is None else seed
    chosen = [case for name, case in CASES.items() if not names or name in names]
    if os.geteuid() != 0 and CASES["boot"] in chosen:
        click.echo("boot: left out, since its hosts need root", err=True)
        chosen.remove(CASES["boot"])
    work = [
        Run(case, column, f"{seed}/{number}")
        for case in chosen
        for number in range(runs or case.runs)
        for column in case.columns
        if only in (None, column)
    ]
    click.echo(f"seed {seed}: {len(work)} runs", err=True)
    installed()
    results = run_all(work)
    for title, cases in TABLES.items():
        columns: dict[str, list[Figures]] = {}
        for run, figures in results.items():
            if run.case in cases:
                columns.setdefault(HEADINGS.get(run.column, run.column), []).append(figures)
        if columns:
            click.echo(f"<!-- {title} -->\n\n{table(columns)}\n")
    sys.exit(len(results) < len(work))


if __name__ == "__main__":
    main()
