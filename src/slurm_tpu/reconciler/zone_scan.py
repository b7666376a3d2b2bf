"""Looking in every zone of the project, for slices that the config and the ledger have forgotten."""

from dataclasses import dataclass

from slurm_tpu.core.cloud import CloudSlice, Place
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.reconciler.cluster import Cluster

APIS = ("tpu", "compute")
_NOT_IN_USE = (Cause.DENIED, Cause.NOT_FOUND)


@dataclass(frozen=True)
class Sweep:
    marked: tuple[CloudSlice, ...]
    """With this cluster's mark, whichever controller made them."""
    unreadable: tuple[str, ...]
    worth_repeating: bool
    """Some zone gave no answer this time, and may the next."""

    @property
    def places(self) -> set[Place]:
        return {found.ref.place for found in self.marked}


def sweep(cluster: Cluster, *, every_api: bool) -> Sweep:
    """An API that the cluster has never used may be switched off or forbidden. That is no problem."""
    known = cluster.fleet.places | cluster.ledger.memory().places
    used = {place.api for place in known}
    places, failures = set(known), dict[str, Fault]()
    for api in APIS if every_api else sorted(used):
        zones = cluster.cloud.places(api)
        if isinstance(zones, Fault):
            failures[api] = zones
        else:
            places.update(zones)
    listing = cluster.cloud.list(sorted(places))

    listed = {place.api for place in places - listing.unreadable.keys()}

    def matters(api: str, fault: Fault) -> bool:
        return api in used or api in listed or not listed or fault.cause not in _NOT_IN_USE

    unreadable = [f"the {api} API's zones: {fault}" for api, fault in failures.items() if matters(api, fault)]
    unreadable += [
        f"{it.zone}: {fault}" for it, fault in listing.unreadable.items() if matters(it.api, fault)
    ]
    marked = tuple(found for found in listing.slices if cluster.fleet.marked(found))
    faults = (*failures.values(), *listing.unreadable.values())
    passing = any(fault.cause in (Cause.UNKNOWN, Cause.THROTTLED) for fault in faults)
    return Sweep(marked, tuple(f"cannot list {what}" for what in unreadable), passing)
