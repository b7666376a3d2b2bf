"""The first step of a pass: the cloud, then Slurm, then whatever those two leave in doubt."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from slurm_tpu.core.cloud import CloudSlice, Listing, Phase, Place, Progress, Ref
from slurm_tpu.core.faults import Fault
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.records import Memory, Record
from slurm_tpu.gcp.backend import Report
from slurm_tpu.planner.launch import deadline_of
from slurm_tpu.planner.snapshot import ALIVE, Slice, Snapshot, slices_of
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.slurm.probe import Endpoint
from slurm_tpu.slurm.programs import SlurmError

AT_WORK = (Phase.CREATING, Phase.STARTING, Phase.STOPPING, Phase.DELETING)
"""While a listing shows one of these, polling the slice's operation would only say the same."""
BOOT_REPORTS_PER_PASS = 100
NEAR_DEADLINE = 10
"""The planner reads the clock a little later than we do."""
HOSTS_PROBED = 4


def observe(
    cluster: Cluster, *, thorough: bool = False, also: Collection[Place] = (), eager: bool = False
) -> Snapshot:
    """A `thorough` look takes in every zone ever used, and asks booting workers how they fare.

    An `eager` one probes every slice that Slurm does not vouch for, without waiting for its grace to end.
    """
    memory = cluster.ledger.memory()
    remembered = memory.places if thorough else ()
    places = frozenset((*cluster.fleet.places, *memory.occupied, *remembered, *also))
    # Brief operations are polled first, so that the listing shows what they made.
    brief = {slice_id: it for slice_id, it in memory.slices.items() if it.call and it.call.brief}
    early = _ended(cluster, brief)
    listing = cluster.cloud.list(sorted(places))
    late = _ended(cluster, _not_at_work(cluster, memory, listing))
    memory = replace(memory, slices={**memory.slices, **early, **late})

    snapshot = Snapshot(listing, None, memory=memory, places=places, answered=frozenset((*early, *late)))
    snapshot = _with_slurm(cluster, snapshot)
    slices = slices_of(snapshot, cluster.fleet)
    snapshot = _confirmed(cluster, snapshot, slices, late)
    if snapshot.listing is not listing:
        slices = slices_of(snapshot, cluster.fleet)
    snapshot = _with_boot_reports(cluster, snapshot, slices, thorough)
    return replace(snapshot, silent=_silent(cluster, snapshot.listing, slices, eager))


def _not_at_work(cluster: Cluster, memory: Memory, listing: Listing) -> dict[SliceId, Record]:
    at_work = {found.ref for found in listing.slices if found.phase in AT_WORK}
    return {
        slice_id: record
        for slice_id, record in memory.slices.items()
        if record.call and not record.call.brief
        if not (record.place and Ref(record.place, slice_id.cloud_name(cluster.fleet.cluster)) in at_work)
    }


def _ended(cluster: Cluster, records: Mapping[SliceId, Record]) -> dict[SliceId, Record]:
    """Those of the records whose operations have now all ended, saying how."""
    calls = {slice_id: it.call for slice_id, it in records.items() if it.call and it.call.operations}
    polled = cluster.cloud.poll([name for call in calls.values() for name in call.operations])
    ended = {}
    for slice_id, call in calls.items():
        results = [polled[name] for name in call.operations]
        if not any(result.operations for result in results):
            fault = next((result.fault for result in results if result.fault), None)
            ended[slice_id] = replace(records[slice_id], call=call.answered(Progress(fault=fault)))
    return ended


def _with_slurm(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    marked = filter(None, map(cluster.fleet.marked, snapshot.listing.slices))
    pools = {*cluster.fleet.pools, *(slice_id.pool for slice_id in (*marked, *snapshot.memory.slices))}
    try:
        hosts = cluster.hosts()
        # A site may have partitions of its own over our nodes.
        ours = (host for name, host in hosts.items() if name in cluster.fleet.slices_by_host)
        partitions = pools | {partition for host in ours for partition in host.partitions}
        jobs = cluster.slurm.jobs_and_dependents(partitions, snapshot.memory.followed_jobs)
        return replace(snapshot, hosts=hosts, jobs=jobs)
    except SlurmError as error:
        return replace(snapshot, slurm_problem=f"cannot read Slurm: {error}")


def _confirmed(
    cluster: Cluster, snapshot: Snapshot, slices: Sequence[Slice], polled: Collection[SliceId]
) -> Snapshot:
    """A paged listing is no snapshot, and is older than the polls: ask by name for what it lacks."""
    listing = snapshot.listing
    asked = {
        s.id: [Ref(place, s.id.cloud_name(cluster.fleet.cluster)) for place in s.places]
        for s in slices
        if s.found is None or _seems_lost(s) or (s.id in polled and s.phase is not Phase.READY)
        if s.places
    }
    answers = cluster.cloud.get(
        [ref for refs in asked.values() for ref in refs if ref.place not in listing.unreadable]
    )
    if not answers:
        return snapshot
    known = {ref for ref, answer in answers.items() if not isinstance(answer, Fault)}
    # No job is failed on a listing's word alone: without an answer, its slice is in doubt.
    superseded = known | {s.found.ref for s in slices if s.found and _seems_lost(s)}
    fresh = (answer for answer in answers.values() if isinstance(answer, CloudSlice))
    return replace(
        snapshot,
        listing=replace(listing, slices=(*(it for it in listing.slices if it.ref not in superseded), *fresh)),
        gone=frozenset(slice_id for slice_id, refs in asked.items() if known.issuperset(refs)),
    )


def _seems_lost(s: Slice) -> bool:
    """A listing that misses a part makes a slice look lost, or newly in repair."""
    if s.up:
        return s.phase not in ALIVE or (s.phase is Phase.REPAIRING and s.record.repairing_at is None)
    return s.starting and s.phase is Phase.LOST


def _silent(cluster: Cluster, listing: Listing, slices: Sequence[Slice], eager: bool) -> frozenset[SliceId]:
    now = cluster.clock.time()
    endpoints = {
        s.id: _endpoints(s, cluster.site.slurmd_port)
        for s in slices
        if _needs_probing(s, now, eager) and not _hides_its_workers(s, listing)
    }
    answering = (
        cluster.probe({endpoint for each in endpoints.values() for endpoint in each}) if endpoints else ()
    )
    return frozenset(
        slice_id for slice_id, each in endpoints.items() if not any(it in answering for it in each)
    )


def _needs_probing(s: Slice, now: float, eager: bool) -> bool:
    if s.found is None or s.untraced:
        return s.untraced
    if s.active or any(host.released for host in s.hosts):
        return False
    since = now if s.record.orphaned_at is None else s.record.orphaned_at
    return eager or (now >= since + s.orphan_grace - s.silence_needed and not s.record.released)


def _hides_its_workers(s: Slice, listing: Listing) -> bool:
    """Where there may be a slurmd and we have no address to ask it at, silence proves nothing."""
    if s.found is None or s.untraced or s.found.addresses:
        return False
    return s.phase in (Phase.READY, Phase.REPAIRING) or s.found.ref.place in listing.unreadable


def _endpoints(s: Slice, default_port: int) -> list[Endpoint]:
    if s.found is None or s.untraced:
        return [(host.address, host.port or default_port) for host in s.hosts if host.up][:HOSTS_PROBED]
    ports = [host.port or default_port for host in s.hosts] + [default_port] * HOSTS_PROBED
    running = (it for it in (s.found, *s.doubles) if it.phase is not Phase.STOPPED)
    return [pair for it in running for pair in zip(it.addresses[:HOSTS_PROBED], ports, strict=False)]


def _with_boot_reports(
    cluster: Cluster, snapshot: Snapshot, slices: Sequence[Slice], thorough: bool
) -> Snapshot:
    now, booting, late = cluster.clock.time(), [], []
    for s in slices:
        if s.found and (attempt := s.record.attempt) and attempt.registered and not s.record.failed:
            if (thorough and s.starting) or (any(host.down for host in s.hosts) and not s.record.released):
                booting.append((s.id, s.found))
            if s.starting and s.pool and now + NEAR_DEADLINE >= deadline_of(s.pool, attempt):
                late.append((s.id, s.found))
    failures, slow = _reports(cluster, booting, "failed"), _reports(cluster, late, "slow")
    return replace(snapshot, boot_failures=failures, slow_stages=slow)


def _reports(cluster: Cluster, asked: list[tuple[SliceId, CloudSlice]], kind: Report) -> dict[SliceId, str]:
    if len(asked) > BOOT_REPORTS_PER_PASS:
        # Each costs a call, so they take turns.
        turn = int(cluster.clock.time()) * BOOT_REPORTS_PER_PASS % len(asked)
        asked = (asked[turn:] + asked[:turn])[:BOOT_REPORTS_PER_PASS]
    reports = cluster.cloud.boot_reports([found for _, found in asked], kind)
    return {slice_id: reports[found.ref] for slice_id, found in asked if reports.get(found.ref)}
