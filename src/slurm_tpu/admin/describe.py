"""All that is known of one slice, whether or not it still exists."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from slurm_tpu.admin.inventory import Tpu, tpu
from slurm_tpu.admin.status import SliceStatus, slice_status
from slurm_tpu.core.cloud import CloudSlice
from slurm_tpu.core.errors import Error, UsageError
from slurm_tpu.core.faults import Fault
from slurm_tpu.core.names import SliceId, readings
from slurm_tpu.planner.slice import Slice
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.reconciler.reconcile import preview

_BULKY = "startup-script"


@dataclass(frozen=True)
class Worker:
    worker: int
    node: str | None
    slurm_state: str | None
    address: str | None
    reason: str


@dataclass(frozen=True)
class Line:
    time: float
    kind: str
    text: str


@dataclass(frozen=True)
class Description:
    """The fields are the keys of `describe --json`."""

    name: str
    status: SliceStatus | None
    """None for a TPU that is not ours, and for a slice of which only the history is left."""
    cloud: list[Tpu]
    """Whatever has the name: usually one TPU, or none."""
    workers: list[Worker]
    boot_failure: str | None
    boot_warning: str | None
    history: list[Line]
    records: dict[str, Any]
    problems: list[str]


def describe(cluster: Cluster, name: str) -> Description:
    """`name` is a slice's, in Slurm or in the cloud, or one of its nodes', or that of anyone's TPU."""
    seen, fleet, now = preview(cluster), cluster.fleet, cluster.clock.time()
    slices = {s.id: s for s in seen.plan.slices}
    slice_id = _slice_named(cluster, name, slices)
    cloud_name = slice_id.cloud_name(fleet.cluster) if slice_id else name
    same_name = [found for found in seen.snapshot.listing.slices if found.name == cloud_name]
    if not (slice_id or same_name):
        if seen.unreadable:
            raise Error(f"{name} was not found, but:", *seen.unreadable)
        is_pool = name in fleet.pools
        advice = f"that is a pool, so try {name}-0" if is_pool else "`slurm-tpu status` lists them"
        raise UsageError(f"there is no slice {name!r}, nor any history of one; {advice}")

    s = slices.get(slice_id) if slice_id else None
    found = s.found if s else next(iter(same_name), None)
    records, problems = _records(cluster, same_name)
    events = cluster.store.history([slice_id] if slice_id else [])
    return Description(
        cloud_name,
        slice_status(cluster, s, seen.plan, now) if s else None,
        [tpu(fleet, it, now) for it in same_name],
        _workers(s, found),
        cluster.cloud.boot_reports([found], "failed").get(found.ref) if found else None,
        cluster.cloud.boot_reports([found], "warning").get(found.ref) if found else None,
        [Line(event.time, event.kind, event.text) for event in events],
        records,
        seen.unreadable + problems,
    )


def _slice_named(cluster: Cluster, name: str, slices: Mapping[SliceId, Slice]) -> SliceId | None:
    meant = readings(name, cluster.fleet.cluster)
    known = (it for it in meant if it in slices)
    return next(known, None) or next((it for it in meant if cluster.store.history([it])), None)


def _workers(s: Slice | None, found: CloudSlice | None) -> list[Worker]:
    names = s.id.host_names(s.pool.shape.hosts) if s and s.pool else ()
    hosts = {host.name: host for host in s.hosts} if s else {}
    workers = []
    for number, (name, address) in enumerate(zip_longest(hosts or names, found.addresses if found else ())):
        host = hosts.get(name)
        reason = host.reason if host and not host.takes_jobs else ""
        workers.append(Worker(number, name, host.state if host else None, address, reason))
    return workers


def _records(cluster: Cluster, slices: Sequence[CloudSlice]) -> tuple[dict[str, Any], list[str]]:
    records: dict[str, Any] = {}
    problems = []
    for found in slices:
        answer = cluster.cloud.describe(found)
        if isinstance(answer, Fault):
            problems.append(f"cannot read {found.name} in {found.zone}: {answer}")
        else:
            records |= _without_script(answer)
    return records, problems


def _without_script(value: Any) -> Any:
    """The TPU API's metadata is a mapping, and Compute's a list of keys and values."""
    if isinstance(value, list):
        return list(map(_without_script, value))
    if not isinstance(value, Mapping):
        return value
    bulky = "value" if value.get("key") == _BULKY else _BULKY
    return {
        key: f"({len(inner):,} characters left out)" if key == bulky else _without_script(inner)
        for key, inner in value.items()
    }
