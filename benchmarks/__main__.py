"""`python -m benchmarks [CASE...]`."""

import os
import random
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from benchmarks import boot, burst, growth, idle, jobs
from benchmarks.report import PAGE, Figures, paste, table
from benchmarks.runner import Case, Pace, Run, run_all
from benchmarks.site import installed
from tests.support.site import slurm_version

APIS = ("tpu", "compute")
HEADINGS = {"tpu": "TPU API", "compute": "Compute Engine", jobs.PLAIN: "Plain hooks"}
TABLES = {
    "jobs": (
        Case("jobs", jobs.life_of_a_job, APIS, Pace.TOGETHER, runs=7),
        Case("plain", jobs.life_of_a_job, (jobs.PLAIN,), Pace.BACKGROUND, runs=5),
        Case("boot", boot.first_task, APIS, Pace.BOOTING),
    ),
    "bursts": (
        Case("quick", burst.quick, (*APIS, jobs.PLAIN), Pace.ALONE),
        Case("threads", burst.quick, ("32 threads", "8 threads"), Pace.BACKGROUND, runs=1),
        Case("medium", burst.medium, (*APIS, jobs.PLAIN), Pace.TOGETHER),
        Case("slow", burst.slow, APIS, Pace.BACKGROUND, runs=1),
        Case("four-hosts", burst.four_hosts, APIS, Pace.BACKGROUND, runs=1),
    ),
    "idle": (Case("idle", idle.sync, APIS, Pace.ALONE, runs=1),),
    "growth": (Case("growth", growth.sizes, ("4,096 nodes", "10,240", "40,960"), Pace.ALONE),),
}
CASES = {case.name: case for cases in TABLES.values() for case in cases}
SHARING = "sharing"


@click.command()
@click.argument("names", metavar="[CASE]...", nargs=-1, type=click.Choice([*CASES, SHARING]))
@click.option("--seed", type=int, help="Repeat the delays of an earlier run.")
@click.option("--runs", type=click.IntRange(1), help="How many, for each case and column.")
@click.option("--only", metavar="COLUMN", help="Such as tpu.")
@click.option("--write", is_flag=True, help="Put each table whose runs were all made in docs/performance.md.")
def main(names: Sequence[str], seed: int | None, runs: int | None, only: str | None, write: bool) -> None:
    """Print the median and range of each figure. With no CASE, all of them."""
    seed = random.randrange(10_000) if seed is None else seed
    names = list(names or (*CASES, SHARING))
    if os.geteuid() != 0 and "boot" in names:
        click.echo("boot: left out, since its hosts need root", err=True)
        names.remove("boot")
    work = [
        run
        for case in CASES.values()
        for run in _runs_of(case, seed, runs)
        if case.name in names and only in (None, run.column)
    ]
    if only and not work:
        raise click.UsageError(f"none of these cases has the column {only}")
    click.echo(f"seed {seed}: {len(work)} runs", err=True)
    installed()
    # A simulation, whose figures do not depend on how much of the processor it gets.
    simulation = ["nice", "-n19", sys.executable, "-m", "benchmarks.sharing"]
    sharing = subprocess.Popen(simulation, stdout=subprocess.PIPE, text=True) if SHARING in names else None
    results = run_all(work)

    caption = f"Seed {seed}, on {_machine()}."
    for name, cases in TABLES.items():
        if columns := _by_column(cases, results):
            whole = all(run in results for case in cases for run in _runs_of(case, seed, runs))
            _show(name, f"{table(columns)}\n\n{caption}", write and whole)
    if sharing:
        _show(SHARING, sharing.communicate()[0].strip(), write and sharing.returncode == 0)
    if len(results) < len(work) or (sharing and sharing.returncode):
        raise click.ClickException("some runs failed; their errors are above")


def _runs_of(case: Case, seed: int, runs: int | None) -> list[Run]:
    return [Run(case, it, f"{seed}/{number}") for number in range(runs or case.runs) for it in case.columns]


def _by_column(cases: Sequence[Case], results: Mapping[Run, Figures]) -> dict[str, list[Figures]]:
    columns: dict[str, list[Figures]] = {}
    for run, figures in results.items():
        if run.case in cases:
            columns.setdefault(HEADINGS.get(run.column, run.column), []).append(figures)
    return columns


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
