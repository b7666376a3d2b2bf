"""Reconciling on a timer: for deadlines, cooldowns, preemptions, and whatever a killed hook has left."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NoReturn

from slurm_tpu.core.errors import Error
from slurm_tpu.planner import limits
from slurm_tpu.reconciler.cluster import Cluster, Current, NotInControl
from slurm_tpu.reconciler.loop import reconcile_if_needed, repeat
from slurm_tpu.reconciler.reconcile import Reconciliation, reconcile
from slurm_tpu.reconciler.zone_scan import scan_all_zones

log = logging.getLogger(__name__)

SYNC = "sync"
NEXT_SCAN = "next scan"
SCAN_EVERY = 3600
SCAN_AGAIN = 300
HISTORY_KEPT = 400 * 86400
SHORTEST_PAUSE = 2
BY_HAND_TIMEOUT = 15
"""How long a run by hand or from cron follows the work that it began."""


def sync(current: Current, timeout: float = 0) -> Reconciliation:
    """Reconcile, and go on until all slices have converged or the time is up. Returns the last result."""
    cluster = current()
    cluster.insist_on_control()
    overdue = not 0 < (cluster.store.time_of(NEXT_SCAN) or 0) - cluster.clock.time() <= SCAN_EVERY
    # Without Slurm nothing could be done about what a scan finds, and every reconcile would repeat it.
    worth_it = overdue and not cluster.store.last_summary().slurm_problem
    scan = scan_all_zones(cluster, every_api=False) if worth_it else None

    def step(cluster: Cluster) -> Reconciliation:
        done = reconcile(cluster, all_zones=True, also=scan.locations if scan else ())
        if not done.slurm_problem:
            cluster.store.set_time_of(SYNC, now := done.started_at)
            if scan:
                pause = SCAN_AGAIN if scan.worth_repeating else SCAN_EVERY
                cluster.store.set_time_of(NEXT_SCAN, now + pause)
                cluster.store.set_unanswered_zones(scan.unanswered)
                cluster.store.forget_history(before=now - HISTORY_KEPT)
        return done

    database_problem = ""
    for done in repeat(current, step, timeout):
        database_problem = done.database_problem or database_problem
        if not (done.waits and timeout):
            break
    return replace(done, database_problem=database_problem)


def watch(current: Current, after_each: Callable[[Cluster, Reconciliation], None]) -> NoReturn:
    """Each problem is logged when it begins and when it ends, and not in between."""
    known: list[str] = []
    clock = current().clock
    while True:
        next_at = clock.time() + current().config.sync.interval
        try:
            done = sync(current)
            after_each(current(), done)
            known = _report(known, done.all_problems + warnings(current(), done))
            next_at = min(next_at, done.timer or next_at)
            if done.waits:
                # Until the next interval, follow the slices as a hook would. There may be none left to do it.
                step = partial(reconcile_if_needed, slices=None, asked_at=done.started_at)
                for last in repeat(current, step, next_at - clock.time(), shortest_pause=SHORTEST_PAUSE):
                    next_at = min(next_at, last.timer or next_at)
                    if not last.waits or clock.time() >= next_at:
                        break
        except Error as error:
            known = _report(known, [error.standing_by if isinstance(error, NotInControl) else str(error)])
        except Exception as error:
            # A restart would meet the same odd reply, and nobody reads a service's standard error.
            if repr(error) not in known:
                log.exception("a bug in slurm-tpu; sync will go on trying")
            known = [repr(error)]
        clock.sleep(min(max(next_at - clock.time(), SHORTEST_PAUSE), current().config.sync.interval))


def warnings(cluster: Cluster, done: Reconciliation) -> list[str]:
    """Of quotas and the budget. They are no failure of a command."""
    return [text for _, text in limits.warnings(cluster.fleet, done.spent, done.started_at)]


def _report(known: list[str], problems: list[str]) -> list[str]:
    for problem in problems:
        if problem not in known:
            log.warning("%s", problem)
    if known and not problems:
        log.info("all is well again")
    return problems
