"""The pass on a timer: deadlines, cooldowns, preemption, and whatever a killed hook has left."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from slurm_tpu.core.errors import Error
from slurm_tpu.reconciler.cluster import Cluster, Current
from slurm_tpu.reconciler.loop import advance, wake_time
from slurm_tpu.reconciler.reconcile import Pass, run_pass
from slurm_tpu.reconciler.zone_scan import sweep

log = logging.getLogger(__name__)

SYNC = "sync"
NEXT_SWEEP = "next sweep"
SWEEP_EVERY = 3600
SWEEP_AGAIN = 300
HISTORY_KEPT = 400 * 86400
SHORTEST_PAUSE = 2
SETTLE_FOR = 15


class StandingBy(Error):
    """Another controller is in charge."""


def sync_once(current: Current) -> Pass:
    cluster = current()
    if host := cluster.other_host_in_control():
        raise StandingBy(f"standing by: {host} is the controller in charge")
    overdue = not 0 < (cluster.ledger.time_of(NEXT_SWEEP) or 0) - cluster.clock.time() <= SWEEP_EVERY
    # Without Slurm nothing could be done about what a sweep finds, and it would be repeated on every pass.
    swept = (
        sweep(cluster, every_api=False) if overdue and not cluster.ledger.last_pass().slurm_problem else None
    )
    with cluster.lock.held():
        cluster = current()
        done = run_pass(cluster, thorough=True, also=swept.places if swept else ())
        now = done.outcome.started_at
        if not done.snapshot.slurm_problem:
            cluster.ledger.set_time_of(SYNC, now)
        if swept and not done.snapshot.slurm_problem:
            cluster.ledger.set_time_of(
                NEXT_SWEEP, now + (SWEEP_AGAIN if swept.worth_repeating else SWEEP_EVERY)
            )
            cluster.ledger.forget_history(before=now - HISTORY_KEPT)
    return done


def sync_and_settle(current: Current) -> Pass:
    """For a run by hand or from cron: see through what the pass began, for a while. Returns the last pass."""
    clock = current().clock
    until = clock.time() + SETTLE_FOR
    done = sync_once(current)
    ledger_problem = done.ledger_problem
    while (wake_at := wake_time(done.outcome.waits.values(), done.outcome)) < until:
        clock.sleep(max(wake_at - clock.time(), 0))
        done = sync_once(current)
    return replace(done, ledger_problem=done.ledger_problem or ledger_problem)


def watch(current: Current, after_pass: Callable[[Cluster, Pass], None]) -> NoReturn:
    """Each problem is logged when it begins and when it ends, not on every pass."""
    known: list[str] = []
    clock = current().clock
    while True:
        next_at = clock.time() + current().config.sync.interval
        try:
            done = sync_once(current)
            after_pass(current(), done)
            known = _report(known, done.problems)
            _keep_pace(current, done, next_at)
        except Error as error:
            known = _report(known, [str(error)])
        except Exception as error:
            # A restart would meet the same odd reply, and nobody reads a service's standard error.
            if repr(error) not in known:
                log.exception("a bug in slurm-tpu; sync will go on trying")
            known = [repr(error)]
        clock.sleep(min(max(next_at - clock.time(), SHORTEST_PAUSE), current().config.sync.interval))


def _keep_pace(current: Current, done: Pass, until: float) -> None:
    """Between passes, wait on unsettled slices as a hook would: there may be none left to do it."""
    clock, last = current().clock, done.outcome
    while (wake_at := max(wake_time(last.waits.values(), last), clock.time() + SHORTEST_PAUSE)) < until:
        clock.sleep(max(wake_at - clock.time(), 0))
        if current().other_host_in_control():
            return
        with current().lock.held():
            last = advance(current(), None, done.outcome.started_at)


def _report(known: list[str], problems: list[str]) -> list[str]:
    for problem in problems:
        if problem not in known:
            log.warning("%s", problem)
    if known and not problems:
        log.info("all is well again")
    return problems
