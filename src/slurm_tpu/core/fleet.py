"""The part of the config that decisions depend on. Durations are in seconds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from slurm_tpu.core import names
from slurm_tpu.core.accelerators import Shape
from slurm_tpu.core.cloud import CloudSlice, Location
from slurm_tpu.core.limits import Budget, Quota
from slurm_tpu.core.names import SliceId

LONGEST_SLURM_TIMEOUT = 65533
RESUME_MARGIN = 60
"""Our own deadlines come this long before Slurm's ResumeTimeout, which gives no reason."""
DEFAULT_ORPHAN_GRACE = 300
DEFAULT_REPAIR_TIMEOUT = 1800
"""These two also serve a slice whose pool has left the config."""


@dataclass(frozen=True)
class Pool:
    name: str
    shape: Shape
    locations: tuple[Location, ...]
    slices: int
    static_slices: int = 0
    slices_per_job: int = 1
    stops: bool = False
    wait_for_capacity: float = 0
    boot_timeout: float = 900
    repair_timeout: float = DEFAULT_REPAIR_TIMEOUT
    cooldown: float = 180
    orphan_grace: float = DEFAULT_ORPHAN_GRACE
    capacity: str = "on-demand"
    has_quota: bool = False
    price: float | None = None
    """Of a chip-hour, where the chips are not free."""
    spec: str = ""
    """`VERSION-HASH` of the settings that only a new slice can take. Only equal versions are compared."""
    equivalent_spec: str = ""
    """What `spec` was under a release in which the pool's runtime was not the default."""
    revision: str = ""
    """A hash of every setting that bears on the pool. A pause that we set ends when it changes."""

    def slice_ids(self) -> Iterator[SliceId]:
        return (SliceId(self.name, number) for number in range(self.slices))

    @property
    def zones(self) -> tuple[str, ...]:
        return tuple(location.zone for location in self.locations)

    @property
    def resume_timeout(self) -> int:
        """Slurm's ResumeTimeout. A wait for room in a quota lasts as long as other jobs do."""
        return LONGEST_SLURM_TIMEOUT if self.has_quota else self.launch_timeout

    @property
    def launch_timeout(self) -> int:
        """The wait for capacity, a boot in each zone, and as long again to get a create sent."""
        longest = self.wait_for_capacity + self.boot_timeout * (len(self.locations) + 1)
        return min(int(longest) + RESUME_MARGIN, LONGEST_SLURM_TIMEOUT)


@dataclass(frozen=True)
class Fleet:
    cluster: str
    pools: Mapping[str, Pool]
    controller: str | None = None
    """This controller's label, or None where there is no slurm.conf to take it from."""
    creates_per_minute: int | None = None
    message_timeout: float = 10
    """Slurm's MessageTimeout: how long slurmctld goes on calling a host that does not answer."""
    quotas: tuple[Quota, ...] = ()
    budget: Budget = field(default_factory=Budget)

    def quotas_of(self, pool: Pool, zone: str) -> list[Quota]:
        return [it for it in self.quotas if it.covers(pool.shape.generation, pool.capacity, zone)]

    def quotas_in_every_zone(self, pool: Pool) -> list[Quota]:
        """Those that count the pool's slices wherever they are."""
        return [it for it in self.quotas if all(it in self.quotas_of(pool, zone) for zone in pool.zones)]

    def is_free(self, pool: Pool, zone: str) -> bool:
        return any(quota.free for quota in self.quotas_of(pool, zone))

    @cached_property
    def slices_by_host(self) -> Mapping[str, SliceId]:
        return {
            host: slice_id
            for pool in self.pools.values()
            for slice_id in pool.slice_ids()
            for host in slice_id.host_names(pool.shape.hosts)
        }

    @property
    def locations(self) -> frozenset[Location]:
        return frozenset(location for pool in self.pools.values() for location in pool.locations)

    def labels(self, slice_id: SliceId) -> dict[str, str]:
        labels = {
            names.CLUSTER_LABEL: self.cluster,
            names.POOL_LABEL: slice_id.pool,
            names.SLICE_LABEL: str(slice_id.number),
            names.SPEC_LABEL: self.pools[slice_id.pool].spec,
        }
        return labels | ({names.CONTROLLER_LABEL: self.controller} if self.controller else {})

    def labeled(self, found: CloudSlice) -> SliceId | None:
        """Which slice this is, if it has this cluster's labels and the name that goes with them."""
        slice_id = names.labeled_slice(found.labels, self.cluster)
        return slice_id if slice_id and slice_id.cloud_name(self.cluster) == found.name else None

    def of_another_controller(self, found: CloudSlice) -> bool:
        label = found.labels.get(names.CONTROLLER_LABEL)
        return bool(label and self.controller and label != self.controller)

    def owned(self, found: CloudSlice) -> SliceId | None:
        return None if self.of_another_controller(found) else self.labeled(found)
