"""`slurm-tpu status`."""

import json
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import click

from slurm_tpu.admin.status import BudgetStatus, PoolStatus, QuotaStatus, SliceStatus, Status, status
from slurm_tpu.cli import wiring
from slurm_tpu.cli.options import config_option, json_option
from slurm_tpu.cli.output import fail_if_any, print_json, print_table, say, shown_age, warn
from slurm_tpu.cli.progress import progress
from slurm_tpu.core.text import count

REFRESH = 5


@click.command()
@config_option
@json_option
@click.option(
    "--all", "every_slice", is_flag=True, help="List powered-down slices too, as --json always does."
)
@click.option("--watch", is_flag=True, help=f"Show it again every {REFRESH} seconds, until Ctrl-C.")
def command(config_path: Path | None, as_json: bool, every_slice: bool, watch: bool) -> None:
    """Show the pools, quotas and budget, and what each slice is doing.

    With both --watch and --json, each line is one report.
    """
    current = wiring.for_reading(config_path)
    if not watch:
        with progress("reading Slurm and the cloud"):
            seen = status(current())
        if as_json:
            print_json(asdict(seen))
        else:
            _show(seen, every_slice)
        fail_if_any(seen.problems)
        return
    with suppress(KeyboardInterrupt):
        while True:
            seen = status(current())
            if as_json:
                click.echo(json.dumps(asdict(seen)))
            else:
                click.clear()
                _show(seen, every_slice)
            for problem in seen.problems:
                warn(problem)
            time.sleep(REFRESH)


def _show(seen: Status, every_slice: bool) -> None:
    for line in (*map(_pool_line, seen.pools), *map(_quota_line, seen.quotas)):
        say(line)
    if seen.budget:
        say(_budget_line(seen.budget))
    for warning in seen.warnings:
        say(f"Warning: {warning}")
    for name, why in seen.closed_pools.items():
        advice = f" (to open it now: slurm-tpu unpause {name})" if name in seen.paused_pools else ""
        say(f"Pool {name} is {why}{advice}")
    if shown := [it for it in seen.slices if every_slice or not it.at_rest]:
        print_table(("slice", "slurm", "cloud", "zone", "job", "age", "note"), map(_row, shown))
    age = shown_age(seen.last_sync_age_seconds)
    otherwise = "never (`slurm-tpu sync --watch` should be running)" if seen.ledger_readable else "unknown"
    say(f"Last sync: {age} ago" if age else f"Last sync: {otherwise}")


def _pool_line(it: PoolStatus) -> str:
    line = f"Pool {it.name} ({it.accelerator}, {it.capacity}): {it.in_cloud} of {count(it.slices, 'slice')}"
    if it.running_jobs is None:
        return line
    return f"{line}, {count(it.running_jobs, 'job')} running, {it.waiting_jobs} waiting"


def _quota_line(it: QuotaStatus) -> str:
    term = it.expires and f"{'expired after' if it.expired else 'until'} {it.expires}"
    kind = ", ".join(filter(None, (it.generation, it.capacity, "free" if it.free else None, term)))
    allowed = 0 if it.expired else it.chips
    zones = ", ".join(f"{used} of {allowed} chips in {zone}" for zone, used in it.used.items())
    return f"Quota {it.name} ({kind}): {zones}"


def _budget_line(it: BudgetStatus) -> str:
    share = f" ({int(100 * it.spent / it.monthly)}%)" if it.monthly else ""
    return f"Budget for {it.month}: {it.spent:.2f} of {it.monthly:.2f} spent{share}"


def _row(it: SliceStatus) -> tuple[str | None, ...]:
    jobs, age = ",".join(it.jobs), shown_age(it.age_seconds)
    return it.slice, it.slurm_state, it.cloud_state, it.zone, jobs, age, it.note
