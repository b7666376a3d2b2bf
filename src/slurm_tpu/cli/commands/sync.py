"""`slurm-tpu sync`."""

import logging
import signal
import sys
from pathlib import Path

import click

from slurm_tpu.cli import wiring
from slurm_tpu.cli.options import config_option
from slurm_tpu.cli.output import fail_if_any, say
from slurm_tpu.core.actions import Annotate
from slurm_tpu.core.errors import UsageError
from slurm_tpu.reconciler.metrics import Textfile
from slurm_tpu.reconciler.reconcile import Pass, preview
from slurm_tpu.reconciler.sync import StandingBy, sync_and_settle, watch
from slurm_tpu.reconciler.zone_scan import sweep

log = logging.getLogger(__name__)


@click.command()
@config_option
@click.option("--watch", "forever", is_flag=True, help="Keep running, with a pass every sync.interval.")
@click.option("--dry-run", is_flag=True, help="Print what a pass would do, and change nothing.")
@click.option("-d", "--debug", is_flag=True, help="Log each Slurm command too.")
def command(config_path: Path | None, forever: bool, dry_run: bool, debug: bool) -> None:
    """Make the cloud hold what Slurm wants, and nothing else.

    It finishes interrupted work, requeues the jobs of lost slices, enforces deadlines, ends cooldowns and
    deletes orphans. Run it as a service, with --watch.
    """
    if dry_run and forever:
        raise UsageError("--dry-run shows one pass; leave out --watch")
    if dry_run:
        cluster = wiring.for_reading(config_path)()
        _show(preview(cluster, also=sweep(cluster, every_api=False).places))
        return

    current = wiring.for_acting(config_path, "sync", debug=debug, terminal=logging.INFO)
    write_metrics = Textfile()
    if forever:
        # A pass may be cut short anywhere, so there is nothing to finish first.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: sys.exit(0))
        log.info("watching")
        watch(current, write_metrics)
    try:
        done = sync_and_settle(current)
    except StandingBy as standing_by:
        say(str(standing_by))
        return
    write_metrics(current(), done)
    fail_if_any(done.problems)


def _show(seen: Pass) -> None:
    lines = [
        line
        for slice_id, step in seen.plan.steps.items()
        for line in [f"would {it}" for it in step.actions if not isinstance(it, Annotate)]
        or ([f"{slice_id}: {step.note}"] if step.note else [])
    ]
    for line in lines or ([] if seen.problems else ["nothing to do"]):
        say(line)
    fail_if_any(seen.problems)
