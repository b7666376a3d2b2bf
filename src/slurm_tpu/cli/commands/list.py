"""`slurm-tpu list`."""

import re
from dataclasses import asdict
from pathlib import Path

import click

from slurm_tpu.admin.inventory import Tpu, inventory
from slurm_tpu.cli import wiring
from slurm_tpu.cli.options import config_option, json_option
from slurm_tpu.cli.output import fail_if_any, print_json, print_table, shown_age, warn
from slurm_tpu.cli.progress import progress
from slurm_tpu.cli.retries import ReportingRetry
from slurm_tpu.config.values import ZONE_FORM
from slurm_tpu.core.errors import UsageError


@click.command()
@config_option
@click.option("--zone", "zones", metavar="ZONE", multiple=True, help="Instead of the pools'. Repeatable.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Show only the first N.")
@json_option
def command(config_path: Path | None, zones: tuple[str, ...], limit: int | None, as_json: bool) -> None:
    """List the TPUs and queued requests in the pools' zones, ours or not."""
    zones = tuple(zone.strip().lower() for given in zones for zone in given.split(","))
    for zone in zones:
        if not re.fullmatch(ZONE_FORM, zone):
            raise UsageError(f"--zone: {zone!r} is not a zone; write one such as europe-west4-a")
    with progress("listing the zones"):
        tpus, problems = inventory(wiring.for_reading(config_path, retry=ReportingRetry())(), zones)
    shown = tpus[:limit]
    if as_json:
        print_json({"tpus": list(map(asdict, shown)), "total": len(tpus), "problems": problems})
    else:
        headings = ("name", "zone", "api", "accelerator", "state", "age", "slice", "owner")
        print_table(headings, map(_row, shown))
        if len(shown) < len(tpus):
            warn(f"--limit leaves out {len(tpus) - len(shown)} of {len(tpus)}")
    fail_if_any(problems)


def _row(it: Tpu) -> tuple[str | None, ...]:
    return it.name, it.zone, it.api, it.accelerator, it.state, shown_age(it.age_seconds), it.slice, it.owner
