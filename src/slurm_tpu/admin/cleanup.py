"""Deleting orphans, or tearing pools down, for an admin who is watching."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from slurm_tpu.core.cloud import CloudSlice, Location
from slurm_tpu.core.errors import Error
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.schedule import Wait
from slurm_tpu.core.text import span
from slurm_tpu.gcp.retry import Retry, is_transient
from slurm_tpu.planner import overrides
from slurm_tpu.planner.slice import Slice
from slurm_tpu.planner.teardown import Teardown, skipped, why_deleted
from slurm_tpu.reconciler.cluster import Cluster, Current
from slurm_tpu.reconciler.loop import repeat
from slurm_tpu.reconciler.reconcile import Reconciliation, preview, reconcile
from slurm_tpu.reconciler.zone_scan import scan_all_zones
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.programs import NoPrograms

TIMEOUT = 1800
LISTING_RETRY = Retry(within=10)
"""For the listings before and after, which hold no lock. Several follow each other, so each is short."""
LISTING_TRIES = 4
"""How many reconciles in a row may fail to list a zone before its slices are reported as remaining."""
TORN_DOWN = "torn down by cleanup"
ANOTHER_CONTROLLERS = "another controller with this cluster's name made it"


@dataclass(frozen=True)
class Item:
    slice: SliceId
    found: CloudSlice
    reason: str
    skipped: bool


@dataclass(frozen=True)
class Survey:
    """What a cleanup would do."""

    items: tuple[Item, ...]
    unreadable: tuple[str, ...]
    known: frozenset[SliceId]
    """Every slice that exists or is configured, chosen or not."""
    returning: frozenset[SliceId]
    """Those that would come straight back: they are static, or jobs are waiting for them."""
    teardown: Teardown
    slurm_problem: str
    passed_over: tuple[str, ...]

    def only(self, chosen: Callable[[SliceId], bool]) -> "Survey":
        items = tuple(item for item in self.items if chosen(item.slice))
        to_delete = frozenset(item.slice for item in items if not item.skipped)
        return replace(self, items=items, teardown=replace(self.teardown, slices=to_delete))

    @property
    def to_pause(self) -> list[str]:
        return sorted({item.slice.pool for item in self.to_delete if item.slice in self.returning})

    @property
    def to_delete(self) -> list[Item]:
        return [item for item in self.items if not item.skipped]


def survey(cluster: Cluster, chosen: Callable[[SliceId], bool], *, orphans_only: bool, force: bool) -> Survey:
    cluster = cluster.retrying(LISTING_RETRY)
    scan = scan_all_zones(cluster, every_api=True)
    teardown = Teardown(None, orphans_only, force, cluster.clock.time())
    seen = preview(cluster, also=scan.locations, teardown=teardown)
    slurm_known = seen.snapshot.hosts is not None
    if orphans_only and not slurm_known:
        advice = "only Slurm can say what is an orphan; start slurmctld, or tear down with --pool or --all"
        raise Error(f"{seen.snapshot.slurm_problem}\n{advice}")

    covered = [s for s in seen.plan.slices if s.id in seen.plan.decisions]
    items = [item for s in covered for item in _items(cluster, s, teardown, slurm_known)]
    if not force and not orphans_only:
        items += [
            Item(slice_id, found, f"{ANOTHER_CONTROLLERS}; --force would delete it", skipped=True)
            for found in scan.labeled
            if cluster.fleet.of_another_controller(found) and (slice_id := cluster.fleet.labeled(found))
        ]
    unreadable = tuple(dict.fromkeys((*scan.unreadable, *seen.snapshot.listing.problems)))
    known = frozenset((*(s.id for s in seen.plan.slices), *(item.slice for item in items)))
    returning = frozenset() if orphans_only else _would_come_back(cluster, seen)
    whole = Survey(tuple(items), unreadable, known, returning, teardown, seen.slurm_problem, scan.passed_over)
    return whole.only(chosen)


def _items(cluster: Cluster, s: Slice, teardown: Teardown, slurm_known: bool) -> list[Item]:
    why = skipped(s, teardown, slurm_known=slurm_known)
    reason = f"{why}; --force would delete it" if why else why_deleted(s, slurm_known=slurm_known)
    forced = f"forced, though {ANOTHER_CONTROLLERS}"
    return [
        Item(s.id, it, forced if cluster.fleet.of_another_controller(it) else reason, bool(why))
        for it in filter(None, (s.found, *s.duplicates))
    ]


def _would_come_back(cluster: Cluster, seen: Reconciliation) -> frozenset[SliceId]:
    awaited = seen.snapshot.pending_jobs
    configured = (s for s in seen.plan.slices if s.id.pool in cluster.fleet.pools)
    return frozenset(s.id for s in configured if s.static or s.busy or s.id.pool in awaited)


def clean(current: Current, found: Survey, progress: Callable[[Mapping[str, Wait]], None]) -> list[str]:
    """Delete what the survey chose, and return what remains. Each reconcile checks again that it may."""
    locations = {item.found.ref.location for item in found.to_delete}
    current().insist_on_control()
    with current().lock.held():
        cluster = current()
        cluster.store.save(pools=overrides.pause(found.to_pause, TORN_DOWN))
        if found.to_pause and not found.slurm_problem:
            # This drains the pools' other nodes, where a requeued job would otherwise land.
            reconcile(cluster)

    def step(cluster: Cluster) -> Reconciliation:
        if found.slurm_problem:
            cluster = replace(cluster, slurm=Controller(NoPrograms(found.slurm_problem)))
        return reconcile(cluster, also=locations, teardown=found.teardown)

    failed_listings = 0
    for done in repeat(current, step, TIMEOUT):
        progress(done.waits)
        # A reconcile that could not list a zone has nothing to wait for there, and yet is not finished.
        faults = [it for where, it in done.snapshot.listing.unreadable.items() if where in locations]
        failed_listings = failed_listings + 1 if any(map(is_transient, faults)) else 0
        if not (done.waits or 0 < failed_listings < LISTING_TRIES):
            break
        if not done.waits:
            current().clock.sleep(min(LISTING_RETRY.pause(failed_listings, faults), TIMEOUT))
    return _remaining(current(), found, locations, done)


def _remaining(
    cluster: Cluster, found: Survey, locations: Collection[Location], done: Reconciliation
) -> list[str]:
    unlisted = done.snapshot.listing.unreadable
    why = {name: f"still {wait.note} after {span(TIMEOUT)}" for name, wait in done.waits.items()}
    why |= done.problems
    for item in found.to_delete:
        if fault := unlisted.get(item.found.ref.location):
            why[str(item.slice)] = f"its zone could not be listed: {fault}"
    listing = cluster.retrying(LISTING_RETRY).cloud.list(sorted(locations))
    otherwise = done.snapshot.slurm_problem or "Slurm wants it again"
    to_delete = {(item.found.ref, item.found.created) for item in found.to_delete}
    remaining = [
        f"{it.name} remains in {it.zone}: {why.get(str(slice_id)) or otherwise}"
        for it in listing.slices
        if (slice_id := cluster.fleet.labeled(it)) and slice_id in (found.teardown.slices or ())
        if not found.teardown.orphans_only or (it.ref, it.created) in to_delete or str(slice_id) in why
    ]
    return remaining + listing.problems
