"""`slurm-tpu sync`."""

import logging
import signal
import sys
import threading
from pathlib import Path

import click

from slurm_tpu.cli import couriers, wiring
from slurm_tpu.cli.options import config_option
from slurm_tpu.cli.output import fail_if_any, say
from slurm_tpu.cli.progress import progress
from slurm_tpu.core.actions import UNLOGGED, SlurmAction
from slurm_tpu.core.errors import UsageError
from slurm_tpu.reconciler import prologs
from slurm_tpu.reconciler.cluster import NotInControl
from slurm_tpu.reconciler.keys.courier import Courier
from slurm_tpu.reconciler.metrics import Textfile
from slurm_tpu.reconciler.reconcile import Reconciliation, preview
from slurm_tpu.reconciler.sync import BY_HAND_TIMEOUT, sync, warnings, watch
from slurm_tpu.reconciler.zone_scan import scan_all_zones

log = logging.getLogger(__name__)


@click.command()
@config_option
@click.option("--watch", "forever", is_flag=True, help="Keep running, and reconcile every sync.interval.")
@click.option("--dry-run", is_flag=True, help="Print what it would do, and change nothing.")
@click.option("-d", "--debug", is_flag=True, help="Log each Slurm command too.")
def command(config_path: Path | None, forever: bool, dry_run: bool, debug: bool) -> None:
    """Make the cloud hold what Slurm wants, and nothing else.

    It finishes interrupted work, requeues the jobs of lost slices, enforces deadlines, ends cooldowns and
    deletes orphans. Run it as a service, with --watch.
    """
    if dry_run and forever:
        raise UsageError("--dry-run shows one reconcile; leave out --watch")
    if dry_run:
        cluster = wiring.for_reading(config_path)()
        with progress("looking in every zone"):
            seen = preview(cluster, also=scan_all_zones(cluster, every_api=False).locations)
        _show(seen)
        return

    current = wiring.for_acting(config_path, "sync", debug=debug, terminal=logging.INFO)
    write_metrics = Textfile()
    if forever:
        # A reconcile may be cut short anywhere, so there is nothing to finish first.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: sys.exit(0))
        log.info("watching")
        couriers.start_beside_sync(config_path)
        threading.Thread(
            target=prologs.serve, args=[wiring.Live(config_path, writes=False)], daemon=True
        ).start()
        watch(current, write_metrics)
    try:
        with progress("reconciling"):
            done = sync(current, BY_HAND_TIMEOUT)
            if done.snapshot.listing.unreadable and current().cloud.project.late_zones.turn_out_slow():
                # From cron, every run is a new process that would give up on the slow zone again.
                done = sync(current, BY_HAND_TIMEOUT)
    except NotInControl as other:
        say(other.standing_by)
        return
    Courier(current).take_turn()
    write_metrics(current(), done)
    for warning in warnings(current(), done):
        log.warning("%s", warning)
    fail_if_any(done.all_problems)


def _show(seen: Reconciliation) -> None:
    lines = []
    for slice_id, decision in seen.plan.decisions.items():
        actions = [it for it in decision.actions if not isinstance(it, UNLOGGED)]
        lines += [f"would {'ask Slurm for ' if isinstance(it, SlurmAction) else ''}{it}" for it in actions]
        lines += [f"{slice_id}: {decision.note}"] if decision.note and not actions else []
    for line in lines or ([] if seen.all_problems else ["nothing to do"]):
        say(line)
    fail_if_any(seen.all_problems)
