"""Deleting orphans, or tearing pools down, for an admin who is watching."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from slurm_tpu.core.cloud import CloudSlice, Place
from slurm_tpu.core.errors import Error
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.records import PoolRecord
from slurm_tpu.core.schedule import Wait
from slurm_tpu.core.text import span
from slurm_tpu.gcp.retry import Retry, is_transient
from slurm_tpu.planner import Teardown, pool_health
from slurm_tpu.planner import teardown as rows
from slurm_tpu.planner.snapshot import Slice
from slurm_tpu.reconciler.cluster import Cluster, Current
from slurm_tpu.reconciler.loop import wake_time
from slurm_tpu.reconciler.reconcile import Pass, preview, run_pass
from slurm_tpu.reconciler.zone_scan import sweep
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.programs import NoPrograms

PATIENCE = 1800
LOOKING = Retry(within=10)
"""For the listings before and after, which hold no lock. Several follow each other, so each is brief."""
BLIND_PASSES = 4
"""How many passes in a row may fail to list a zone before its slices are reported as remaining."""
TORN_DOWN = "torn down by cleanup"
ANOTHER_CONTROLLERS = "another controller with this cluster's name made it"


@dataclass(frozen=True)
class Item:
    slice: SliceId
    found: CloudSlice
    reason: str
    spared: bool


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

    def only(self, chosen: Callable[[SliceId], bool]) -> "Survey":
        items = tuple(item for item in self.items if chosen(item.slice))
        doomed = frozenset(item.slice for item in items if not item.spared)
        return replace(self, items=items, teardown=replace(self.teardown, slices=doomed))

    @property
    def to_pause(self) -> list[str]:
        return sorted({item.slice.pool for item in self.doomed if item.slice in self.returning})

    @property
    def doomed(self) -> list[Item]:
        return [item for item in self.items if not item.spared]

    @property
    def spared(self) -> list[str]:
        spared = (item for item in self.items if item.spared)
        return [f"{it.found.name} in {it.found.zone} is spared: {it.reason}" for it in spared]


def survey(cluster: Cluster, chosen: Callable[[SliceId], bool], *, orphans_only: bool, force: bool) -> Survey:
    cluster = cluster.retrying(LOOKING)
    swept = sweep(cluster, every_api=True)
    teardown = Teardown(None, orphans_only, force, cluster.clock.time())
    seen = preview(cluster, also=swept.places, teardown=teardown)
    slurm_known = seen.snapshot.hosts is not None
    if orphans_only and not slurm_known:
        advice = "only Slurm can say what is an orphan; start slurmctld, or tear down with --pool or --all"
        raise Error(f"{seen.snapshot.slurm_problem}\n{advice}")

    covered = [s for s in seen.plan.slices if s.id in seen.plan.steps]
    items = [item for s in covered for item in _items(cluster, s, teardown, slurm_known)]
    if not force and not orphans_only:
        items += [
            Item(slice_id, found, f"{ANOTHER_CONTROLLERS}; --force would delete it", spared=True)
            for found in swept.marked
            if cluster.fleet.of_another_controller(found) and (slice_id := cluster.fleet.marked(found))
        ]
    return Survey(
        tuple(items),
        tuple(dict.fromkeys((*swept.unreadable, *seen.snapshot.listing.problems))),
        frozenset((*(s.id for s in seen.plan.slices), *(item.slice for item in items))),
        frozenset() if orphans_only else _would_come_back(cluster, seen),
        teardown,
        seen.snapshot.slurm_problem,
    ).only(chosen)


def _items(cluster: Cluster, s: Slice, teardown: Teardown, slurm_known: bool) -> list[Item]:
    spared = rows.spared(s, teardown, slurm_known=slurm_known)
    reason = f"{spared}; --force would delete it" if spared else rows.reason(s, slurm_known=slurm_known)
    return [
        Item(
            s.id,
            it,
            f"forced, though {ANOTHER_CONTROLLERS}" if cluster.fleet.of_another_controller(it) else reason,
            bool(spared),
        )
        for it in filter(None, (s.found, *s.doubles))
    ]


def _would_come_back(cluster: Cluster, seen: Pass) -> frozenset[SliceId]:
    awaited = seen.snapshot.pending_jobs
    return frozenset(
        s.id
        for s in seen.plan.slices
        if s.id.pool in cluster.fleet.pools and (s.static or s.busy or s.id.pool in awaited)
    )


def clean(current: Current, found: Survey, progress: Callable[[Mapping[str, Wait]], None]) -> list[str]:
    """Delete what the survey doomed, and return what remains. Each pass checks again that it may."""
    clock = current().clock
    deadline = clock.time() + PATIENCE
    places = {item.found.ref.place for item in found.doomed}
    current().insist_on_control()
    with current().lock.held():
        _pause(current(), found.to_pause)
        if found.to_pause and not found.slurm_problem:
            # This drains the pools' other nodes, where a requeued job would otherwise land.
            run_pass(current())
    blind = 0
    while True:
        with current().lock.held():
            cluster = current()
            if found.slurm_problem:
                cluster = replace(cluster, slurm=Controller(NoPrograms(found.slurm_problem)))
            done = run_pass(cluster, also=places, teardown=found.teardown)
        last, unlisted = done.outcome, done.snapshot.listing.unreadable
        progress(last.waits)
        # A pass that could not list a zone has nothing to wait for there, and yet is not finished.
        passing = [fault for place, fault in unlisted.items() if place in places and is_transient(fault)]
        blind = blind + 1 if passing else 0
        if clock.time() >= deadline or not (last.waits or 0 < blind < BLIND_PASSES):
            break
        if last.waits:
            due = wake_time(last.waits.values(), last)
        else:
            due = clock.time() + LOOKING.pause(blind, passing)
        clock.sleep(max(min(due, deadline) - clock.time(), 0))
    return _remaining(cluster, found, places, done)


def _remaining(cluster: Cluster, found: Survey, places: Collection[Place], done: Pass) -> list[str]:
    last, unlisted = done.outcome, done.snapshot.listing.unreadable
    why = {name: f"still {wait.note} after {span(PATIENCE)}" for name, wait in last.waits.items()}
    why |= last.problems
    why |= {
        str(item.slice): f"its zone could not be listed: {fault}"
        for item in found.doomed
        if (fault := unlisted.get(item.found.ref.place))
    }
    listing = cluster.retrying(LOOKING).cloud.list(sorted(places))
    otherwise = done.snapshot.slurm_problem or "Slurm wants it again"
    doomed = {(item.found.ref, item.found.created) for item in found.doomed}
    remaining = [
        f"{it.name} remains in {it.zone}: {why.get(str(slice_id)) or otherwise}"
        for it in listing.slices
        if (slice_id := cluster.fleet.marked(it)) and slice_id in (found.teardown.slices or ())
        if not found.teardown.orphans_only or (it.ref, it.created) in doomed or str(slice_id) in why
    ]
    return remaining + listing.problems


def _pause(cluster: Cluster, names: Collection[str]) -> None:
    records, fleet = cluster.ledger.memory().pools, cluster.fleet
    paused = {
        name: pool_health.paused(records.get(name, PoolRecord()), fleet.pools[name], TORN_DOWN)
        for name in names
    }
    cluster.ledger.save(pools=paused)
