"""`python -m benchmarks [CASE...]`."""

import os
import random
import re
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from benchmarks import boot, burst, growth, idle, jobs
from benchmarks.report import PAGE, Figures, paste, table
from benchmarks.runner import Case, Pace, Result, Run, Runner
from benchmarks.site import FAST, PLAIN, installed
from tests.support.site import slurm_version

APIS = ("tpu", "compute")
WITH_AND_WITHOUT = ("tpu", f"tpu{FAST}", "compute", f"compute{FAST}")
HEADINGS = {
    "tpu": "TPU API",
    f"tpu{FAST}": "TPU API, `fast_start`",
    "compute": "Compute Engine",
    f"compute{FAST}": "Compute Engine, `fast_start`",
    PLAIN: "Plain hooks",
}
TABLES = {
    "jobs": (
        Case("jobs", jobs.life_of_a_job, (*WITH_AND_WITHOUT, PLAIN), Pace.TOGETHER, runs=5),
        Case("boot", boot.first_tasks, WITH_AND_WITHOUT, Pace.BOOTING, runs=1),
    ),
    "bursts": (
        Case("quick", burst.quick, (*APIS, PLAIN), Pace.ALONE),
        Case("threads", burst.quick, ("32 threads", "8 threads"), Pace.BACKGROUND, runs=1),
        Case("medium", burst.medium, APIS, Pace.TOGETHER),
        Case("slow", burst.slow, APIS, Pace.BACKGROUND, runs=1),
        Case("four-hosts", burst.four_hosts, APIS, Pace.BACKGROUND, runs=1),
    ),
    "idle": (Case("idle", idle.syncs, APIS, Pace.ALONE, runs=1),),
    "growth": (Case("growth", growth.sizes, ("4,096 nodes", "10,240", "40,960"), Pace.ALONE, runs=1),),
}
CASES = {case.name: case for cases in TABLES.values() for case in cases}


@click.command()
@click.argument("names", metavar="[CASE]...", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--seed", type=int, help="Repeat the delays of an earlier run.")
@click.option("--runs", type=click.IntRange(1), help="How many, for each case and column.")
@click.option("--only", metavar="COLUMN", multiple=True, help=f"Such as tpu, compute{FAST} or {PLAIN}.")
@click.option("--minutes", type=click.FloatRange(0), default=25, show_default=True, help="Stop after this.")
@click.option("--write", is_flag=True, help="Put each table whose cases all ran in docs/performance.md.")
def main(
    names: Sequence[str], seed: int | None, runs: int | None, only: Sequence[str], minutes: float, write: bool
) -> None:
    """Print the median and range of each figure. With no CASE, all of them."""
    seed = random.randrange(10_000) if seed is None else seed
    names = list(dict.fromkeys(names or CASES))
    if os.geteuid() != 0 and "boot" in names:
        click.echo("boot: left out, since its hosts need root", err=True)
        names.remove("boot")
    work = [
        Run(case, column, number, seed)
        for case in map(CASES.__getitem__, names)
        for number in range(1, 1 + (runs or case.runs))
        for column in case.columns
        if not only or column in only
    ]
    if not work:
        raise click.UsageError("there is nothing to run; name other cases, or a column that they have")
    click.echo(f"seed {seed}: {len(work)} runs", err=True)
    # The runs inherit this, so each takes its cluster down when it is told to stop.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    installed()
    results = Runner(work, 60 * minutes).run_all()

    for name, cases in TABLES.items():
        if samples := _by_column(cases, results):
            measured = {(run.case, run.column) for run, result in results.items() if result.samples}
            whole = all((case, column) in measured for case in cases for column in case.columns)
            _show(name, f"{table(samples)}\n\nSeed {seed}, on {_machine()}.", write and whole)
    if problems := [f"{run} {result.problem}" for run, result in results.items() if result.problem]:
        raise click.ClickException("\n  ".join(["the tables lack some figures of these runs:", *problems]))


def _by_column(cases: Sequence[Case], results: Mapping[Run, Result]) -> dict[str, list[Figures]]:
    columns: dict[str, list[Figures]] = {}
    for run in (run for case in cases for run in results if run.case == case):
        columns.setdefault(HEADINGS.get(run.column, run.column), []).extend(results[run].samples)
    return {heading: samples for heading, samples in columns.items() if samples}


def _show(name: str, text: str, write: bool) -> None:
    click.echo(f"<!-- {name} -->\n\n{text}\n\n<!-- end -->\n")
    if write:
        PAGE.write_text(paste(PAGE.read_text(), name, text))
        click.echo(f"{name}: written to {PAGE}", err=True)


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    python, slurm = "{}.{}".format(*sys.version_info), "{}.{:02}".format(*slurm_version())
    cores = f"{len(os.sched_getaffinity(0))} cores" + (f" ({model[1]})" if model else "")
    return f"{cores}, with Python {python} and Slurm {slurm}"


if __name__ == "__main__":
    main()
