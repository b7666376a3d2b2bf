"""Looking in every zone of the project, for slices that the config and the state database have forgotten."""

from dataclasses import dataclass

from slurm_tpu.core.apis import APIS
from slurm_tpu.core.cloud import CloudSlice, Location
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.reconciler.cluster import Cluster

_NOT_IN_USE = (Cause.DENIED, Cause.NOT_FOUND)


@dataclass(frozen=True)
class ZoneScan:
    labeled: tuple[CloudSlice, ...]
    """With this cluster's labels, whichever controller made them."""
    unreadable: tuple[str, ...]
    worth_repeating: bool
    """Some zone gave no answer this time, and may the next."""

    @property
    def locations(self) -> set[Location]:
        return {found.ref.location for found in self.labeled}


def scan_all_zones(cluster: Cluster, *, every_api: bool) -> ZoneScan:
    """An API that the cluster has never used may be switched off or forbidden. That is no problem."""
    known = cluster.fleet.locations | cluster.store.state().locations
    used = {location.api for location in known}
    locations, failures = set(known), dict[str, Fault]()
    for api in APIS if every_api else sorted(used):
        zones = cluster.cloud.locations(api)
        if isinstance(zones, Fault):
            failures[api] = zones
        else:
            locations.update(zones)
    listing = cluster.cloud.list(sorted(locations))

    listed = {location.api for location in locations - listing.unreadable.keys()}

    def matters(api: str, fault: Fault) -> bool:
        return api in used or api in listed or not listed or fault.cause not in _NOT_IN_USE

    unreadable = [f"the {api} API's zones: {fault}" for api, fault in failures.items() if matters(api, fault)]
    unreadable += [f"{zone}: {it}" for (api, zone), it in listing.unreadable.items() if matters(api, it)]
    labeled = tuple(found for found in listing.slices if cluster.fleet.labeled(found))
    faults = (*failures.values(), *listing.unreadable.values())
    passing = any(fault.cause in (Cause.UNKNOWN, Cause.THROTTLED) for fault in faults)
    return ZoneScan(labeled, tuple(f"cannot list {what}" for what in unreadable), passing)
