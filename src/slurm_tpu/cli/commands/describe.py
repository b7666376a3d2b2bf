"""`slurm-tpu describe`."""

from dataclasses import asdict, astuple
from pathlib import Path

import click
import yaml

from slurm_tpu.admin.describe import Description, describe
from slurm_tpu.cli import wiring
from slurm_tpu.cli.options import config_option, json_option
from slurm_tpu.cli.output import fail_if_any, print_json, print_table, say
from slurm_tpu.cli.progress import progress
from slurm_tpu.cli.retries import ReportingRetry
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.text import moment

LATEST = 40


@click.command()
@click.argument("name", metavar="SLICE")
@config_option
@click.option("--all", "everything", is_flag=True, help=f"The whole history, not its last {LATEST} lines.")
@json_option
def command(name: str, config_path: Path | None, everything: bool, as_json: bool) -> None:
    """Show a slice's record in the cloud, its workers and its history.

    SLICE is its name in Slurm or in the cloud, or one of its nodes. The history outlives the slice.
    """
    if not (name and name.isprintable()):
        raise UsageError(f"{name!r} is not a slice's name; `slurm-tpu status` lists them")
    with progress(f"looking for {name}"):
        found = describe(wiring.for_reading(config_path, retry=ReportingRetry())(), name)
    if as_json:
        print_json(asdict(found))
    else:
        _show_summary(found)
        _show_details(found, everything)
    fail_if_any(found.problems)


def _show_summary(it: Description) -> None:
    status = it.status
    cloud = [f"{t.state} in {t.zone} ({t.accelerator}, {t.api} API), owned by {t.owner}" for t in it.cloud]
    for label, text in (
        ("Name", it.name),
        *(("Cloud", line) for line in cloud or ["not seen" if it.problems else "does not exist"]),
        *(("Health", ", ".join(filter(None, (t.health, *t.symptoms)))) for t in it.cloud),
        ("Slurm", status and status.slurm_state),
        ("Jobs", status and ", ".join(status.jobs)),
        ("Note", status and status.note),
        ("Boot", it.boot_failure and f"failed at {it.boot_failure}"),
        ("Boot", it.boot_warning and f"warning: {it.boot_warning}"),
    ):
        if text:
            say(f"{label + ':':8}{text}")


def _show_details(it: Description, everything: bool) -> None:
    if it.workers:
        say("")
        print_table(("worker", "node", "slurm", "address", "reason"), map(astuple, it.workers))
    if it.records:
        for line in ["", *yaml.safe_dump(it.records, sort_keys=False).splitlines()]:
            say(line)
    if it.history:
        shown = it.history if everything else it.history[-LATEST:]
        say("")
        print_table(("time", "history"), ((moment(line.time), line.text) for line in shown))
        if len(shown) < len(it.history):
            say(f"(--all shows {len(it.history) - len(shown)} earlier lines)")
