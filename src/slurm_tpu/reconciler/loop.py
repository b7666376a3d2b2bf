"""Running passes until some slices are settled. Processes that wait at the same time share them."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace

from slurm_tpu.core.cloud import Phase, Ref
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.schedule import LastPass, Wait, next_look, next_pass
from slurm_tpu.core.text import span
from slurm_tpu.reconciler import history
from slurm_tpu.reconciler.cluster import Cluster, Current
from slurm_tpu.reconciler.observe import AT_WORK
from slurm_tpu.reconciler.reconcile import run_pass

log = logging.getLogger(__name__)

SLURM_PATIENCE = 120
"""How long to go on when slurmctld does not answer. It may be restarting."""
SLURM_RETRY = 2
REPORT_EVERY = 30


def settle(current: Current, slices: Collection[SliceId], patience: float) -> list[str]:
    """Returns what failed or remains."""
    clock = current().clock
    asked_at = heard_at = clock.time()
    names = {str(slice_id) for slice_id in slices}
    progress = _Progress()
    while True:
        if host := current().other_host_in_control():
            return [f"{host} has taken control, and its `slurm-tpu sync` takes over"]
        with current().lock.held():
            last = advance(current(), names, asked_at)
        now, waits = clock.time(), _among(last.waits, names)
        if last.slurm_problem:
            if now >= heard_at + SLURM_PATIENCE:
                return [last.slurm_problem]
            log.warning("%s", last.slurm_problem)
            wake_at = now + SLURM_RETRY
        elif waits and now < asked_at + patience:
            progress.report(waits, now)
            heard_at, wake_at = now, min(wake_time(waits.values(), last), asked_at + patience)
        else:
            break
        clock.sleep(max(wake_at - clock.time(), 0))

    events = current().ledger.history(slices, since=asked_at)
    return [
        *(f"{event.slice}: {event.text}" for event in events if event.kind == history.FAILED),
        *(f"{name}: {problem}" for name, problem in last.problems.items() if name in names),
        *(
            f"{name}: still {wait.note} after {span(patience)}; `slurm-tpu sync` takes over"
            for name, wait in waits.items()
        ),
    ]


def advance(cluster: Cluster, names: Collection[str] | None, asked_at: float) -> LastPass:
    """Run a pass if these slices (or any) need one, and otherwise as little as will tell. Needs the lock."""
    last, now = cluster.ledger.last_pass(), cluster.clock.time()
    waits = _among(last.waits, names).values()
    due, look = next_pass(waits), next_look(waits, last.looked_at)
    if not asked_at <= last.started_at <= now or last.slurm_problem or (due is not None and now >= due):
        return run_pass(cluster).outcome
    if look is None or now < look:
        return last
    if _cloud_has_moved(cluster, last.waits):
        return run_pass(cluster).outcome
    last = replace(last, looked_at=now)
    cluster.ledger.set_last_pass(last)
    return last


def wake_time(waits: Collection[Wait], last: LastPass) -> float:
    times = (next_pass(waits), next_look(waits, last.looked_at))
    return min((time for time in times if time is not None), default=float("inf"))


def _among(waits: Mapping[str, Wait], names: Collection[str] | None) -> Mapping[str, Wait]:
    return waits if names is None else {name: wait for name, wait in waits.items() if name in names}


def _cloud_has_moved(cluster: Cluster, waits: Mapping[str, Wait]) -> bool:
    """One listing stands in for a poll of every operation, and Slurm is not asked at all."""
    watched = {name: wait for name, wait in waits.items() if wait.since is not None}
    places = {wait.place for wait in watched.values() if wait.place}
    listed = {found.ref: found for found in cluster.cloud.list(sorted(places), queues=False).slices}
    for name, wait in watched.items():
        found = listed.get(Ref(wait.place, f"{cluster.fleet.cluster}-{name}")) if wait.place else None
        if found is None or found.phase not in AT_WORK:
            return True
        if found.phase is Phase.CREATING and found.addresses and not wait.registered:
            return True
    return False


class _Progress:
    """Logs what each slice waits for when that changes, and otherwise now and then."""

    def __init__(self) -> None:
        self._said: dict[str, tuple[str, float]] = {}

    def report(self, waits: Mapping[str, Wait], now: float) -> None:
        for name, wait in waits.items():
            note, said_at = self._said.get(name, ("", 0))
            if wait.note and (wait.note != note or now >= said_at + REPORT_EVERY):
                self._said[name] = (wait.note, now)
                age = f", {span(now - wait.since)} so far" if wait.since else ""
                log.info("%s: %s%s%s", name, wait.note, age, "".join(f" ({it})" for it in wait.operations))
