"""The one loop. The hooks, `sync`, `cleanup` and `apply --drain` each give it a step, and stop it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from math import inf
from typing import TypeVar

from slurm_tpu.core.backoff import backoff
from slurm_tpu.core.cloud import IN_TRANSITION, Location, Phase, Ref
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.schedule import Summary, Wait
from slurm_tpu.gcp.backend import Focus
from slurm_tpu.reconciler import notify
from slurm_tpu.reconciler.cluster import Cluster, Current
from slurm_tpu.reconciler.reconcile import reconcile

S = TypeVar("S", bound=Summary)

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 10
"""For a caller that waits for something other than a slice, such as a job's end or Slurm's return."""


def repeat(
    current: Current,
    step: Callable[[Cluster], S],
    timeout: float,
    slices: Collection[str] | None = None,
    shortest_pause: float = 0,
) -> Iterator[S]:
    """Take the step under the lock, and again whenever the slices need it, until the timeout."""
    clock = current().clock
    deadline, idle_steps = clock.monotonic() + timeout, 0
    while True:
        current().insist_on_control()
        with current().lock.held():
            summary = step(current())
            notices = notify.claim(current())
        notify.send(current().config.notify, notices)
        yield summary
        # The clock may have stepped back since the summary was made.
        now, wake_at = (
            max(clock.time(), summary.polled_at),
            min(summary.next_reconcile(slices), summary.next_poll(slices)),
        )
        idle_steps = idle_steps + 1 if wake_at == inf else 0
        pause = backoff(idle_steps, FIRST_PAUSE, LONGEST_PAUSE) if idle_steps else wake_at - now
        if clock.monotonic() + (pause := max(pause, shortest_pause)) >= deadline:
            return
        clock.sleep(pause)


def reconcile_if_needed(cluster: Cluster, slices: Collection[str] | None, asked_at: float) -> Summary:
    """A step for processes that wait at the same time. They share each reconcile and each poll."""
    last, now = cluster.store.last_summary(), cluster.clock.time()
    if not asked_at <= last.started_at <= now or last.slurm_problem or now >= last.next_reconcile(slices):
        return reconcile(cluster)
    if now < last.next_poll(slices):
        return last
    if _cloud_has_moved(cluster, last.waits):
        return reconcile(cluster)
    last = replace(last, polled_at=cluster.clock.time())
    cluster.store.set_last_summary(last)
    return last


def _cloud_has_moved(cluster: Cluster, waits: Mapping[str, Wait]) -> bool:
    """One listing stands in for a poll of every operation, and Slurm is not asked at all."""
    watched = {name: wait for name, wait in waits.items() if wait.since is not None}
    locations = {wait.location for wait in watched.values() if wait.location}
    listing = cluster.cloud.list(sorted(locations), focus=_focus(cluster, watched), optional=locations)
    listed = {found.ref: found for found in listing.slices}
    for name, wait in watched.items():
        found = listed.get(Ref(wait.location, f"{cluster.fleet.cluster}-{name}")) if wait.location else None
        if found is None or found.phase not in IN_TRANSITION:
            return True
        if found.phase is Phase.CREATING and found.addresses and wait.awaits_addresses:
            return True
    return False


def _focus(cluster: Cluster, watched: Mapping[str, Wait]) -> dict[Location, Focus]:
    """If this makes a listing miss a slice, as one whose pool has left the config, a reconcile follows."""
    pools = defaultdict[Location, set[str]](set)
    for name, wait in watched.items():
        if wait.location and (slice_id := SliceId.parse(name)):
            pools[wait.location].add(slice_id.pool)
    lack_addresses = {wait.location for wait in watched.values() if wait.awaits_addresses}
    return {
        location: Focus(
            [pool for name, pool in cluster.config.pools.items() if name in names],
            progress_only=location not in lack_addresses,
        )
        for location, names in pools.items()
    }
