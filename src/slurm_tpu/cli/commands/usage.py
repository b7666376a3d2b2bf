"""`slurm-tpu usage`."""

import csv
import re
import sys
import time
from pathlib import Path

import click

from slurm_tpu.cli import wiring
from slurm_tpu.cli.options import config_option, json_option
from slurm_tpu.cli.output import fail_if_any, print_json, print_table, warn
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.limits import Month
from slurm_tpu.core.text import count, printable
from slurm_tpu.usage.report import GROUPS, Report, Row, report, total

_HOURS = ("job", "boot", "idle", "total")


@click.command()
@config_option
@click.option("--by", type=click.Choice(GROUPS), default="user", show_default=True, help="What a row is.")
@click.option("--month", "month_text", metavar="YYYY-MM", help="In UTC. Default: this one.")
@click.option(
    "--user", "users", metavar="NAME", multiple=True, help="Only this user's jobs. May be repeated."
)
@click.option("--account", "accounts", metavar="NAME", multiple=True, help="Likewise for an account.")
@click.option("--charge-overhead", is_flag=True, help="Charge boot and idle time to the job that caused it.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV instead of a table.")
@json_option
def command(
    config_path: Path | None,
    by: str,
    month_text: str | None,
    users: tuple[str, ...],
    accounts: tuple[str, ...],
    charge_overhead: bool,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Show a month's chip-hours by user, account, pool or job.

    Boot and idle time are shown apart from jobs, and cost where a pool has price_per_chip_hour. The
    preempted hours are the part of the jobs' hours that went to runs which a preemption ended.
    """
    if as_csv and as_json:
        raise UsageError("give --csv or --json, not both")
    month = Month.of(time.time()) if month_text is None else _month(month_text)
    cluster = wiring.for_reading(config_path)()
    found = report(
        cluster.store.database,
        cluster.config,
        month,
        by,
        cluster.clock.time(),
        users=users,
        accounts=accounts,
        charge_overhead=charge_overhead,
    )
    if problem := cluster.store.database.take_problem():
        fail_if_any([problem])
    if as_json:
        figures = {"rows": [_record(row, by) for row in found.rows], "total": _record(total(found.rows), by)}
        caveats = {"unpriced_pools": found.unpriced_pools, "slices_still_alive": found.still_alive}
        print_json({"month": str(month), "by": by, **figures, **caveats})
        return
    (_print_csv if as_csv else _print_table)(found, by)
    if found.unpriced_pools and total(found.rows).cost is not None:
        warn(f"the cost leaves out {', '.join(found.unpriced_pools)}, for lack of a price_per_chip_hour")


def _month(text: str) -> Month:
    match = re.fullmatch(r"(2[0-9]{3})-(0?[1-9]|1[0-2])", text)
    if not match:
        raise UsageError(f"--month: {text!r} is not a month; write one such as {Month.of(time.time())}")
    return Month(int(match[1]), int(match[2]))


def _record(row: Row, by: str) -> dict[str, str | float | None]:
    """New keys go last, since these are also the columns of the CSV."""
    hours = {f"{kind}_chip_hours": getattr(row, kind) for kind in _HOURS}
    lost = {"preempted_chip_hours": row.preempted, "preempted_cost": row.preempted_cost}
    figures = {**hours, "cost": row.cost, **lost}
    rounded = {key: None if it is None else round(float(it), 6) for key, it in figures.items()}
    return {**_names(row, by), **rounded}


def _names(row: Row, by: str) -> dict[str, str | None]:
    return {by: row.name, "user": row.user, "account": row.account} if by == "job" else {by: row.name}


def _print_csv(found: Report, by: str) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(_record(Row(""), by))
    for row in found.rows:
        cells = _record(row, by).values()
        writer.writerow(f"{it:f}" if isinstance(it, float) else _inert(it or "") for it in cells)


def _inert(text: str) -> str:
    """Users choose their account's name, and a spreadsheet would run one that looks like a formula.

    Where the list separator is `;`, a cell may also begin after one of those.
    """
    return re.sub(r"""(^|;)(?=[\s"]*[=+@-])""", r"\1'", printable(text))


def _print_table(found: Report, by: str) -> None:
    whole = total(found.rows)
    columns = {f"{it}_chip_h": it for it in _HOURS} | {"cost": "cost"}
    if whole.preempted:
        columns |= {"preempted_chip_h": "preempted", "preempted_cost": "preempted_cost"}
    columns = {heading: it for heading, it in columns.items() if getattr(whole, it) is not None}
    lines = (
        (*_names(row, by).values(), *(_figure(getattr(row, it)) for it in columns.values()))
        for row in (*found.rows, whole)
    )
    print_table((*_names(whole, by), *columns), lines)
    if found.still_alive:
        warn(f"{count(found.still_alive, 'slice')} still alive, counted up to now")


def _figure(value: float | None) -> str | None:
    return None if value is None else f"{value:.2f}"
