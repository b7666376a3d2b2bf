"""Every TPU in some zones, and whose it is."""

from collections.abc import Collection
from dataclasses import dataclass

from slurm_tpu.core.cloud import CloudSlice, Location
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.names import CLUSTER_LABEL
from slurm_tpu.reconciler.cluster import Cluster


@dataclass(frozen=True)
class Tpu:
    """The fields are the keys of `list --json`."""

    name: str
    zone: str
    api: str
    accelerator: str
    state: str
    phase: str
    age_seconds: int | None
    ours: bool
    slice: str | None
    owner: str
    health: str | None
    symptoms: tuple[str, ...]


def inventory(cluster: Cluster, zones: Collection[str] = ()) -> tuple[list[Tpu], list[str]]:
    """Ours first, and what could not be listed. By default, in the zones that the cluster uses."""
    fleet = cluster.fleet
    used = fleet.locations | cluster.store.state().occupied
    zones = zones or {location.zone for location in used}
    listing = cluster.cloud.list(sorted({Location(api, zone) for api, _ in used for zone in zones}))
    now = cluster.clock.time()
    found = sorted(
        listing.slices, key=lambda it: (not fleet.owned(it), fleet.owned(it) or (), it.name, it.zone)
    )
    unreadable = [f"cannot list {zone} ({api} API): {it}" for (api, zone), it in listing.unreadable.items()]
    return [tpu(fleet, it, now) for it in found], unreadable


def tpu(fleet: Fleet, found: CloudSlice, now: float) -> Tpu:
    slice_id = fleet.owned(found)
    return Tpu(
        name=found.name,
        zone=found.zone,
        api=found.ref.location.api,
        accelerator=found.accelerator,
        state=found.shown_state,
        phase=found.phase.value,
        age_seconds=found.age(now),
        ours=slice_id is not None,
        slice=str(slice_id) if slice_id else None,
        owner=_owner(fleet, found),
        health=found.health or None,
        symptoms=found.symptoms,
    )


def _owner(fleet: Fleet, found: CloudSlice) -> str:
    if fleet.labeled(found):
        return "this cluster" if fleet.owned(found) else "another controller"
    cluster = found.labels.get(CLUSTER_LABEL, fleet.cluster)
    return "someone else" if cluster == fleet.cluster else f"cluster {cluster}"
