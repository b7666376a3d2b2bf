"""ResumeProgram, SuspendProgram and ResumeFailProgram.

All three do the same. Slurm's node states say what is wanted, so the nodes that a hook is given only tell
it which slices to wait for.
"""

import logging
from collections.abc import Collection, Mapping, Sequence
from functools import partial

from slurm_tpu.core.actions import Action, PowerDownAsap, PowerUp
from slurm_tpu.core.errors import Error
from slurm_tpu.core.hooks import Hook
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.schedule import Wait
from slurm_tpu.core.text import span
from slurm_tpu.planner.snapshot import hosts_by_slice
from slurm_tpu.reconciler import history
from slurm_tpu.reconciler.cluster import Cluster, Current, NotInControl
from slurm_tpu.reconciler.loop import reconcile_if_needed, repeat

log = logging.getLogger(__name__)

SUSPEND_TIMEOUT = 1800
SLURM_TIMEOUT = 120
"""How long to go on when slurmctld does not answer. It may be restarting."""
REPORT_EVERY = 30
BY_HAND = Reason(Code.ADMIN, "an admin ran the hook")


def run_hook(hook: Hook, current: Current, slices: Collection[SliceId], *, by_hand: bool) -> list[str]:
    """Returns what failed or remains."""
    cluster = current()
    problems = _ask_slurm(hook, cluster, slices) if by_hand else []
    pools = [cluster.fleet.pools[it.pool] for it in slices if it.pool in cluster.fleet.pools]
    timeout = max((pool.resume_timeout for pool in pools if hook is Hook.RESUME), default=SUSPEND_TIMEOUT)
    return problems + converge(current, slices, timeout)


def converge(current: Current, slices: Collection[SliceId], timeout: float) -> list[str]:
    """Reconcile until nothing is left to do for these slices. Returns what failed or remains."""
    clock, names = current().clock, set(map(str, slices))
    asked_at, heard_at = clock.time(), clock.monotonic()
    step = partial(reconcile_if_needed, slices=names, asked_at=asked_at)
    logged: dict[str, tuple[str, float]] = {}
    try:
        for last in repeat(current, step, timeout, names):
            if last.slurm_problem:
                if clock.monotonic() >= heard_at + SLURM_TIMEOUT:
                    break
                log.warning("%s", last.slurm_problem)
            elif waits := last.waits_of(names):
                heard_at = clock.monotonic()
                _log_progress(waits, logged, clock.time())
            else:
                break
    except NotInControl as other:
        return [f"{other.host} has taken control, and its `slurm-tpu sync` takes over"]
    if last.slurm_problem:
        return [last.slurm_problem]
    events = current().store.history(slices, since=asked_at)
    failures = [f"{event.slice}: {event.text}" for event in events if event.kind == history.FAILED]
    problems = [f"{name}: {problem}" for name, problem in last.problems.items() if name in names]
    late = f"after {span(timeout)}; `slurm-tpu sync` takes over"
    remaining = [f"{name}: still {wait.note} {late}" for name, wait in last.waits_of(names).items()]
    return failures + problems + remaining


def _log_progress(waits: Mapping[str, Wait], logged: dict[str, tuple[str, float]], now: float) -> None:
    """What each slice waits for, when that changes and otherwise now and then."""
    for name, wait in waits.items():
        note, logged_at = logged.get(name, ("", 0))
        if wait.note and (wait.note != note or now >= logged_at + REPORT_EVERY):
            logged[name] = (wait.note, now)
            age = f", {span(now - wait.since)} so far" if wait.since else ""
            log.info("%s: %s%s%s", name, wait.note, age, "".join(f" ({it})" for it in wait.operations))


def _ask_slurm(hook: Hook, cluster: Cluster, slices: Collection[SliceId]) -> list[str]:
    """Make Slurm want what the person wants. Never for slurmctld, whose call may be out of date by now."""
    cluster.insist_on_control()
    problems: list[str] = []
    actions: list[Action] = []
    with cluster.lock.held():
        grouped = hosts_by_slice(cluster.hosts(), cluster.fleet, list(slices))
        for slice_id in slices:
            try:
                actions += _request(hook, slice_id, grouped.get(slice_id, ()))
            except Error as error:
                problems.append(f"{slice_id}: {error}")
        errors = cluster.slurm.perform(actions)
    return problems + [action.failure(error) for action, error in errors.items()]


def _request(hook: Hook, slice_id: SliceId, hosts: Sequence[Host]) -> list[Action]:
    if not hosts:
        raise Error("Slurm does not know its nodes; run `slurm-tpu apply`")
    if hook is Hook.RESUME:
        if any(host.released for host in hosts):
            raise Error("it is still being powered down; try again when `slurm-tpu status` shows it gone")
        off = tuple(host.name for host in hosts if host.off)
        return [PowerUp(slice_id, BY_HAND, off)] if off else []
    active = tuple(it.name for it in hosts if it.active and not it.leaving and not it.drained_by_admin)
    return [PowerDownAsap(slice_id, BY_HAND, active)] if active else []
