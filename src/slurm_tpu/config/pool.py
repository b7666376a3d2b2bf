"""The keys of one pool: slices of one shape, which make one partition."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, PrivateAttr

from slurm_tpu.config import values
from slurm_tpu.config.fields import LOWER_CASE, Duration, Many, Policy, PositiveDuration, Section, setting
from slurm_tpu.config.worker import LONGEST_SCRIPT, Mounts
from slurm_tpu.core.accelerators import Shape, ShapeError, shape_of
from slurm_tpu.core.apis import APIS
from slurm_tpu.core.fleet import DEFAULT_ORPHAN_GRACE, DEFAULT_REPAIR_TIMEOUT

FLEX_START_WAIT = 7200
LONGEST_FLEX_RUN = 7 * 86400
LONG_NOTICE = 120
"""The only time that Compute takes, apart from none."""
CLOUD_PLATFORM = "https://www.googleapis.com/auth/cloud-platform"

_NOW, _NEXT, _DRAIN = Policy.NOW, Policy.NEXT_SLICE, Policy.DRAIN


if TYPE_CHECKING:
    _Api = str
else:
    _Api = Literal[tuple(APIS)]


class NetworkConfig(Section):
    network: values.Resource | None = setting(None, _NEXT, "The VPC network, if not the project's default.")
    subnetwork: values.Resource | None = setting(
        None, _NEXT, "The subnetwork: a name, or a link for one in another project."
    )
    external_ips: bool = setting(
        False, _NEXT, "Whether workers get public addresses. If not, the subnet needs Private Google Access."
    )
    tags: Many[values.Name] = setting((), _NEXT, "Network tags, for firewall rules.")


class ServiceAccount(Section):
    email: values.Email = setting(..., _NEXT, "The account's address.")
    scopes: Many[values.Scope] = setting((CLOUD_PLATFORM,), _NEXT, "Its OAuth scopes.")


class DataDisk(Section):
    source: values.Resource = setting(..., _NEXT, "The disk's name or link.")
    mode: Annotated[Literal["read-only", "read-write"], LOWER_CASE] = setting(
        "read-only", _NEXT, "Only a pool of one host may write."
    )


class BootDisk(Section):
    size_gb: int | None = setting(None, _NEXT, "The boot disk's size.", ge=10, le=65536)
    type: values.Name | None = setting(None, _NEXT, "Its type, such as `hyperdisk-balanced`. Compute only.")


class PoolConfig(Section):
    accelerator: Annotated[str, LOWER_CASE] = setting(
        ..., _DRAIN, "A type such as `v6e-16`, or a generation such as `v6e` with `topology` or `sizes`."
    )
    sizes: Many[Annotated[int, Field(ge=1, le=10**6)]] | None = setting(
        None,
        _DRAIN,
        "Makes a pool `NAME-SIZE` for each number, which is that in the type's name. "
        "`slices` then defaults to as many as the quotas allow.",
        exclude=True,
    )
    topology: Annotated[str, LOWER_CASE] | None = setting(
        None, _DRAIN, "How the chips are arranged, such as `4x4` or `4x4x8`."
    )
    api: Annotated[_Api, LOWER_CASE] = setting(
        None, _NEXT, "The API that creates slices. If left out: `tpu`, but `compute` for tpu7x."
    )
    runtime: values.Runtime = setting(
        None, _NEXT, "The runtime version, or on Compute the image's link. If left out: the generation's own."
    )
    zones: values.Zones = setting(..., _NOW, "Where to create slices, in order of preference.")
    slices: int = setting(1, _DRAIN, "The most slices at once. Lowering it affects only those removed.", ge=1)
    static_slices: int = setting(0, _NOW, "How many slices, from the first, are kept up when idle.", ge=0)
    slices_per_job: int = setting(1, _NOW, "The most slices that one job may take.", ge=1)
    capacity: Annotated[Literal["on-demand", "spot", "reserved", "flex-start"], LOWER_CASE] = setting(
        "on-demand", _NEXT, "How slices are paid for. No other kind is ever tried."
    )
    long_preemption_notice: bool = setting(
        False, _NEXT, "Whether to ask for 120 s more between a notice and the shutdown. Spot on Compute only."
    )
    reservation: values.Resource | None = setting(
        None, _NEXT, "The reservation's name or link, with `capacity: reserved`. Compute requires it."
    )
    reservation_mode: Annotated[Literal["standard", "calendar"], LOWER_CASE] | None = setting(
        None,
        _NEXT,
        "`calendar` binds slices to the reservation's term, which one made in calendar mode requires. "
        "If left out: `standard` on the TPU API, and `calendar` on Compute.",
    )
    max_run_time: PositiveDuration | None = setting(
        None, _NEXT, "How long a flex-start slice lives before Google deletes it, up to `7d`."
    )
    wait_for_capacity: Duration = setting(
        0, _NOW, "How long to wait in Google's queue; 0 fails at once. With flex-start the default is `2h`."
    )
    idle_time: PositiveDuration = setting(600, _NOW, "How long a slice without a job is kept.")
    when_idle: Annotated[Literal["delete", "stop"], LOWER_CASE] = setting(
        "delete",
        _NOW,
        "`stop` keeps the boot disk. It needs one host, the TPU API, on-demand or reserved, and no wait.",
    )
    boot_timeout: PositiveDuration = setting(
        900, _NOW, "How long a slice that has capacity may take until every slurmd has registered."
    )
    repair_timeout: PositiveDuration = setting(
        DEFAULT_REPAIR_TIMEOUT, _NOW, "How long to wait for Google to repair a slice."
    )
    cooldown: Duration = setting(180, _NOW, "How long the pool creates nothing after a stockout.")
    orphan_grace: Duration = setting(
        DEFAULT_ORPHAN_GRACE, _NOW, "How long to wait before deleting a slice that no hook asked to delete."
    )
    network: NetworkConfig = setting(NetworkConfig(), None, "How workers are connected.")
    service_account: ServiceAccount | None = setting(
        None, _NEXT, "The workers' account, if not the project's default. Every job can use it."
    )
    labels: values.Labels = setting({}, _NEXT, "Labels for each slice. None may begin with `slurm-tpu`.")
    metadata: values.Metadata = setting(
        {}, _NEXT, "Metadata for workers, which jobs can read. Not `slurm-tpu*` or `startup-script*`."
    )
    data_disks: tuple[DataDisk, ...] = setting((), _NEXT, "Existing disks to attach to every worker.")
    boot_disk: BootDisk = setting(BootDisk(), None, "Each worker's boot disk.")
    mounts: Mounts = setting(
        (), _NEXT, "Storage to mount after `worker.mounts`, or in place of one there with the same target."
    )
    script: str | None = setting(
        None, _NEXT, "The text of a script to run after `worker.script`.", max_length=LONGEST_SCRIPT
    )
    cpus: int | None = setting(None, _DRAIN, "CPUs to declare for each host, if not all.", ge=1, le=65533)
    memory_mb: int | None = setting(
        None, _DRAIN, "Memory to declare for each host, if not a little under all.", ge=1, le=2**31
    )
    partition: values.PartitionOptions = setting(
        {}, _NOW, "More options for the partition's line in slurm.conf, such as `MaxTime` or `AllowGroups`."
    )
    price_per_chip_hour: float | None = setting(
        None, _NOW, "What a chip costs, for `slurm-tpu usage`.", ge=0, allow_inf_nan=False
    )

    _follows_quotas: bool = PrivateAttr(False)

    @property
    def follows_quotas(self) -> bool:
        """Whether `slices` was left out beside `sizes`."""
        return self._follows_quotas

    @property
    def shape(self) -> Shape:
        return shape_of(self.accelerator, self.topology)

    @property
    def reservation_bound(self) -> bool:
        usual = "calendar" if self.api == "compute" else "standard"
        return self.capacity == "reserved" and (self.reservation_mode or usual) == "calendar"

    @property
    def notice(self) -> int:
        """The seconds from a preemption notice to the shutdown."""
        return LONG_NOTICE if self.long_preemption_notice else 0

    @property
    def declared_cpus(self) -> int:
        return self.cpus or self.shape.vcpus

    @classmethod
    def prepared(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Fills in the defaults that depend on other keys. Errors in those keys are reported elsewhere."""
        data = super().prepared(data)
        if str(data.get("capacity")).strip().lower() == "flex-start":
            data.setdefault("wait_for_capacity", FLEX_START_WAIT)
        with suppress(ShapeError):
            accelerator, topology = str(data.get("accelerator")).strip(), data.get("topology")
            if data.get("sizes") is not None:  # The defaults go by generation, and each has a size 32.
                accelerator, topology = f"{accelerator}-32", None
            shape = shape_of(accelerator, None if topology is None else str(topology))
            api = str(data.setdefault("api", shape.apis[0])).strip().lower()
            if api in shape.apis:
                data.setdefault("runtime", shape.default_runtime(api))
        return data
