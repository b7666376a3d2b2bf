"""Looking in every zone of the project, for slices that the config and the state database have forgotten."""

from dataclasses import dataclass

from slurm_tpu.core.apis import APIS
from slurm_tpu.core.cloud import CloudSlice, Location
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.gcp.retry import is_transient
from slurm_tpu.reconciler.cluster import Cluster

LONGEST_OUTAGE = 3600
"""Google lists some zones that never answer. One that we have never used counts as such after this long."""
_CLOSED = (Cause.DENIED, Cause.NOT_ENTITLED, Cause.NOT_FOUND)


@dataclass(frozen=True)
class ZoneScan:
    labeled: tuple[CloudSlice, ...]
    """With this cluster's labels, whichever controller made them."""
    unreadable: tuple[str, ...]
    """What could not be listed, and may hold a slice of ours."""
    passed_over: tuple[str, ...]
    """Zones that did not answer, and that we have no reason to wait for."""
    unanswered: dict[str, float]
    """For the next scan: since when each zone has not answered."""
    worth_repeating: bool
    """Some zone gave no answer this time, and may the next."""

    @property
    def locations(self) -> set[Location]:
        return {found.ref.location for found in self.labeled}


def scan_all_zones(cluster: Cluster, *, every_api: bool) -> ZoneScan:
    """An API or a zone that the cluster has never used may be closed to it. That is no problem."""
    known = cluster.fleet.locations | cluster.store.state().locations
    used = {location.api for location in known}
    locations, failures = set(known), dict[str, Fault]()
    for api in APIS if every_api else sorted(used):
        zones = cluster.cloud.locations(api)
        if not isinstance(zones, Fault):
            locations.update(zones)
        elif api in used or zones.cause not in _CLOSED:
            failures[f"the {api} API's zones"] = zones
    listing = cluster.cloud.list(sorted(locations))

    now, before = cluster.clock.time(), cluster.store.unanswered_zones()
    unanswered, passed_over = {}, []
    for location, fault in listing.unreadable.items():
        if location not in known and fault.cause in _CLOSED:
            continue
        key = "/".join(location)
        since = unanswered[key] = min(before.get(key, now), now)
        # `sync` keeps the times, and it scans only the APIs that are in use.
        permanent = now - since >= LONGEST_OUTAGE or location.api not in used
        if location not in known and permanent:
            passed_over.append(f"passing over {location.zone}, which this cluster has never used: {fault}")
        else:
            failures[location.zone] = fault
    return ZoneScan(
        tuple(found for found in listing.slices if cluster.fleet.labeled(found)),
        tuple(f"cannot list {what}: {fault}" for what, fault in failures.items()),
        tuple(dict.fromkeys(passed_over)),
        unanswered,
        any(map(is_transient, failures.values())),
    )
