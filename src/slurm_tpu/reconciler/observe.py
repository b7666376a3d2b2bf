"""The first step of a reconcile: read the cloud, then Slurm, then look up what those two leave open."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from slurm_tpu.core.cloud import IN_TRANSITION, CloudSlice, Listing, Location, Phase, Progress, Ref
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.records import SliceRecord, State
from slurm_tpu.gcp.backend import Focus, Report
from slurm_tpu.planner import calls, lookups
from slurm_tpu.planner.slice import Slice
from slurm_tpu.planner.snapshot import Snapshot, slices_of
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.slurm.programs import SlurmError

BOOT_REPORT_CALLS = 100
SHORT_OPERATION = 10
"""A short operation that is older than this may be in a zone that has stopped answering."""


def observe(
    cluster: Cluster,
    *,
    all_zones: bool = False,
    also: Collection[Location] = (),
    probe_now: bool = False,
    under_lock: bool = False,
) -> Snapshot:
    """`all_zones` takes in every zone ever used, and asks booting workers how they fare.

    `probe_now` probes every slice that Slurm does not want, without waiting for its grace to end.
    `under_lock` waits for no zone that answers late, and lists only what its pools make. The zones in `also`
    are waited for, and listed in full.
    """
    state = cluster.store.state()
    remembered = state.locations if all_zones else ()
    locations = frozenset((*cluster.fleet.locations, *state.occupied, *remembered, *also))
    # Short operations are polled first, so that the listing shows what they made.
    since = cluster.clock.time() - SHORT_OPERATION
    short = {
        key: it
        for key, it in state.slices.items()
        if (call := it.last_call) and call.short and call.sent_at > since
    }
    early = _poll(cluster, short)
    routine = locations.difference(also) if under_lock else frozenset()
    focus = {} if probe_now else _focus(cluster, state, routine)
    listing = cluster.cloud.list(sorted(locations), focus=focus, optional=routine)
    late = _poll(cluster, _worth_polling(cluster, state, listing, short))
    state = replace(state, slices={**state.slices, **early, **late})

    snapshot = Snapshot(listing, None, state=state, locations=locations, answered=frozenset((*early, *late)))
    snapshot = _with_slurm(cluster, snapshot)
    slices = slices_of(snapshot, cluster.fleet)
    snapshot = _confirmed(cluster, snapshot, slices, late)
    if snapshot.listing is not listing:
        slices = slices_of(snapshot, cluster.fleet)
    now = cluster.clock.time()
    # Each worker that is asked costs a call, and until its create has ended it has hardly begun to boot.
    created = {s.id for s in slices if all_zones and s.phase is not Phase.CREATING and s.id not in late}
    booting = [s for s in slices if lookups.may_report_failed_stage(s, routinely=s.id in created)]
    overdue = [s for s in slices if lookups.may_report_slow_stage(s, now)]
    failed, slow = _boot_reports(cluster, booting, "failed"), _boot_reports(cluster, overdue, "slow")
    silent = _silent(cluster, snapshot.listing, slices, probe_now)
    return replace(snapshot, failed_stages=failed, slow_stages=slow, silent=silent)


def _focus(cluster: Cluster, state: State, locations: Collection[Location]) -> dict[Location, Focus]:
    """Once a location has been listed in full, each slice of ours there has a record.

    If a listing then misses one, as it may after its pool has changed, it is asked for by name.
    """
    pools = [(pool.locations, cluster.config.pools[name]) for name, pool in cluster.fleet.pools.items()]
    return {
        location: Focus([pool for its_locations, pool in pools if location in its_locations])
        for location in state.locations.intersection(locations)
    }


def _worth_polling(
    cluster: Cluster, state: State, listing: Listing, polled: Collection[SliceId]
) -> dict[SliceId, SliceRecord]:
    """While the listing shows a slice in transition, its operation would only say the same."""
    busy = {(it.ref.location, it.name) for it in listing.slices if it.phase in IN_TRANSITION}
    silent = {location for location, fault in listing.unreadable.items() if fault.cause is Cause.UNKNOWN}
    return {
        slice_id: record
        for slice_id, record in state.slices.items()
        if record.last_call and slice_id not in polled and record.location not in silent
        if (record.location, slice_id.cloud_name(cluster.fleet.cluster)) not in busy
    }


def _poll(cluster: Cluster, records: Mapping[SliceId, SliceRecord]) -> dict[SliceId, SliceRecord]:
    """Those of the records whose operations have now all ended, saying how."""
    operations = {key: it.last_call.operations for key, it in records.items() if it.last_call}
    polled = cluster.cloud.poll([name for names in operations.values() for name in names])
    ended = {}
    for slice_id, names in operations.items():
        if names and not any(polled[name].operations for name in names):
            fault = next(filter(None, (polled[name].fault for name in names)), None)
            ended[slice_id] = calls.answered(records[slice_id], Progress(fault=fault))
    return ended


def _with_slurm(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    labeled = filter(None, map(cluster.fleet.labeled, snapshot.listing.slices))
    pools = {*cluster.fleet.pools, *(slice_id.pool for slice_id in (*labeled, *snapshot.state.slices))}
    try:
        hosts = cluster.hosts()
        # A site may have partitions of its own over our nodes.
        ours = (host for name, host in hosts.items() if name in cluster.fleet.slices_by_host)
        partitions = pools | {partition for host in ours for partition in host.partitions}
        jobs = cluster.slurm.jobs_and_dependents(partitions, snapshot.state.followed_jobs)
        return replace(snapshot, hosts=hosts, jobs=jobs)
    except SlurmError as error:
        return replace(snapshot, slurm_problem=f"cannot read Slurm: {error}")


def _confirmed(
    cluster: Cluster, snapshot: Snapshot, slices: Sequence[Slice], polled: Collection[SliceId]
) -> Snapshot:
    """The snapshot, corrected by asking for slices by name."""
    listing = snapshot.listing
    asked = {
        s.id: [Ref(location, s.id.cloud_name(cluster.fleet.cluster)) for location in locations]
        for s in slices
        if (locations := lookups.where_to_get(s, operation_ended=s.id in polled))
    }
    readable = [ref for refs in asked.values() for ref in refs if ref.location not in listing.unreadable]
    answers = cluster.cloud.get(readable)
    if not answers:
        return snapshot
    known = {ref for ref, answer in answers.items() if not isinstance(answer, Fault)}
    # No job is failed on a listing's word alone. Without an answer, its slice's state is unknown.
    superseded = known | {s.found.ref for s in slices if s.found and lookups.seems_lost(s)}
    fresh = (answer for answer in answers.values() if isinstance(answer, CloudSlice))
    kept = (found for found in listing.slices if found.ref not in superseded)
    gone = frozenset(slice_id for slice_id, refs in asked.items() if known.issuperset(refs))
    return replace(snapshot, listing=replace(listing, slices=(*kept, *fresh)), gone=gone)


def _silent(
    cluster: Cluster, listing: Listing, slices: Sequence[Slice], probe_now: bool
) -> frozenset[SliceId]:
    port, now = cluster.site.slurmd_port, cluster.clock.time()
    targets = {s.id: lookups.where_to_probe(s, listing, port, now, probe_now=probe_now) for s in slices}
    asked = {slice_id: endpoints for slice_id, endpoints in targets.items() if endpoints is not None}
    answering = set(cluster.probe({it for each in asked.values() for it in each}) if asked else ())
    return frozenset(slice_id for slice_id, endpoints in asked.items() if answering.isdisjoint(endpoints))


def _boot_reports(cluster: Cluster, slices: Sequence[Slice], kind: Report) -> dict[SliceId, str]:
    asked = [(s.id, s.found) for s in slices if s.found]
    reports = cluster.cloud.boot_reports([found for _, found in asked], kind, BOOT_REPORT_CALLS)
    return {slice_id: reports[found.ref] for slice_id, found in asked if reports.get(found.ref)}
