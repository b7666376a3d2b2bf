"""`slurm-tpu wait`."""

from collections.abc import Mapping
from pathlib import Path

import click

from slurm_tpu.admin.operations import locate
from slurm_tpu.cli import wiring
from slurm_tpu.cli.durations import duration
from slurm_tpu.cli.options import config_option, json_option
from slurm_tpu.cli.output import fail_if_any, print_json, say, warn
from slurm_tpu.cli.retries import ReportingRetry
from slurm_tpu.core.cloud import Progress
from slurm_tpu.core.text import count, span
from slurm_tpu.gcp.retry import INTERACTIVE


@click.command()
@click.argument("operations", metavar="OPERATION...", nargs=-1, required=True)
@config_option
@click.option(
    "--timeout",
    "seconds",
    type=duration,
    default="30m",
    metavar="TIME",
    show_default=True,
    help="When to give up, as in 90s or 2h.",
)
@json_option
def command(operations: tuple[str, ...], config_path: Path | None, seconds: int, as_json: bool) -> None:
    """Wait for operations of either API, by id, name or self-link.

    Exits 1 if one fails, or has not ended in time. Giving up cancels nothing.
    """
    cluster = wiring.for_reading(config_path, retry=ReportingRetry(within=min(INTERACTIVE.within, seconds)))()
    deadline, announced = cluster.clock.time() + seconds, 0

    def announce(results: Mapping[str, Progress]) -> None:
        nonlocal announced
        pending = [name for name, progress in results.items() if progress.operations]
        if len(pending) not in (0, announced):
            warn(f"waiting for {count(len(pending), 'operation')}")
        announced = len(pending)

    results = cluster.cloud.wait([locate(cluster, text) for text in operations], deadline, announce)
    rows = [
        {"name": name, "state": _state(it), "error": str(it.fault) if it.fault else None}
        for name, it in results.items()
    ]
    if as_json:
        print_json({"operations": rows})
    for name, progress in results.items():
        if progress == Progress() and not as_json:
            say(f"{name} is done")
    fail_if_any(
        [
            f"{name} failed: {it.fault}" if it.fault else f"{name} was not seen to end in {span(seconds)}"
            for name, it in results.items()
            if it != Progress()
        ]
    )


def _state(progress: Progress) -> str:
    return "failed" if progress.fault else "running" if progress.operations else "done"
