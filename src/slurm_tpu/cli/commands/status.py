"""`slurm-tpu status`."""

import json
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import click

from slurm_tpu.admin.status import SliceStatus, Status, status
from slurm_tpu.cli import wiring
from slurm_tpu.cli.options import config_option, json_option
from slurm_tpu.cli.output import fail_if_any, print_json, print_table, say, shown_age, warn

REFRESH = 5


@click.command()
@config_option
@json_option
@click.option("--watch", is_flag=True, help=f"Show it again every {REFRESH} seconds, until Ctrl-C.")
def command(config_path: Path | None, as_json: bool, watch: bool) -> None:
    """Show each slice's Slurm state, cloud state, zone, job and age.

    With both --watch and --json, each line is one report.
    """
    current = wiring.for_reading(config_path)
    if not watch:
        seen = status(current())
        if as_json:
            print_json(asdict(seen))
        else:
            _show(seen)
        fail_if_any(seen.problems)
        return
    with suppress(KeyboardInterrupt):
        while True:
            seen = status(current())
            if as_json:
                click.echo(json.dumps(asdict(seen)))
            else:
                click.clear()
                _show(seen)
            for problem in seen.problems:
                warn(problem)
            time.sleep(REFRESH)


def _show(seen: Status) -> None:
    print_table(("slice", "slurm", "cloud", "zone", "job", "age", "note"), map(_row, seen.slices))
    for name, why in seen.closed_pools.items():
        advice = f" (to open it now: slurm-tpu unpause {name})" if name in seen.paused_pools else ""
        say(f"Pool {name} is {why}{advice}")
    age = shown_age(seen.last_sync_age_seconds)
    otherwise = "never (`slurm-tpu sync --watch` should be running)" if seen.ledger_readable else "unknown"
    say(f"Last sync: {age} ago" if age else f"Last sync: {otherwise}")


def _row(it: SliceStatus) -> tuple[str | None, ...]:
    jobs, age = ",".join(it.jobs), shown_age(it.age_seconds)
    return it.slice, it.slurm_state, it.cloud_state, it.zone, jobs, age, it.note
