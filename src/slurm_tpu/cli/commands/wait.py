"""`slurm-tpu wait`."""

from collections.abc import Mapping
from pathlib import Path

import click

from slurm_tpu.admin.operations import locate
from slurm_tpu.cli import wiring
from slurm_tpu.cli.durations import duration, timeout_option
from slurm_tpu.cli.options import config_option, json_option
from slurm_tpu.cli.output import fail_if_any, print_json, say, warn
from slurm_tpu.cli.progress import progress
from slurm_tpu.cli.retries import ReportingRetry
from slurm_tpu.core.cloud import Progress
from slurm_tpu.core.text import count, span
from slurm_tpu.gcp.retry import INTERACTIVE


@click.command()
@click.argument("operations", metavar="OPERATION...", nargs=-1, required=True)
@config_option
@timeout_option("--timeout", type=duration, default="30m", help="When to give up, as in 90s or 2h.")
@json_option
def command(operations: tuple[str, ...], config_path: Path | None, timeout: int, as_json: bool) -> None:
    """Wait for operations of either API, by id, name or self-link.

    Exits 1 if one fails, or has not ended in time. Giving up cancels nothing.
    """
    cluster = wiring.for_reading(config_path, retry=ReportingRetry(within=min(INTERACTIVE.within, timeout)))()
    deadline, announced = cluster.clock.time() + timeout, 0

    def announce(results: Mapping[str, Progress]) -> None:
        nonlocal announced
        pending = sum(bool(it.operations) for it in results.values())
        if pending not in (0, announced):
            warn(f"waiting for {count(pending, 'operation')}")
        announced = pending

    with progress(lambda: f"waiting for {count(announced or len(operations), 'operation')}"):
        results = cluster.cloud.wait([locate(cluster, text) for text in operations], deadline, announce)
    rows, problems = [], []
    for name, it in results.items():
        state = "failed" if it.fault else "running" if it.operations else "done"
        rows.append({"name": name, "state": state, "error": str(it.fault) if it.fault else None})
        if it.fault:
            problems.append(f"{name} failed: {it.fault}")
        elif it != Progress():
            problems.append(f"{name} was not seen to end in {span(timeout)}")
        elif not as_json:
            say(f"{name} is done")
    if as_json:
        print_json({"operations": rows})
    fail_if_any(problems)
