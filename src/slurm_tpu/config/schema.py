"""Every key of the config file."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import model_validator

from slurm_tpu.config.fields import Duration, Many, Section
from slurm_tpu.core.accelerators import Shape, shape_of
from slurm_tpu.core.cloud import Place
from slurm_tpu.core.fleet import Fleet, Pool


class SlurmConfig(Section):
    bin_dir: Path | None = None
    other_resume_program: Path | None = None
    other_suspend_program: Path | None = None
    other_resume_fail_program: Path | None = None
    restart_command: tuple[str, ...] = ()


class CloudConfig(Section):
    credentials: str = "default"
    endpoint: str | None = None
    request_timeout: Duration = 20
    creates_per_minute: int | None = None


class SyncConfig(Section):
    interval: Duration = 10
    metrics_file: Path | None = None


class NetworkConfig(Section):
    network: str | None = None
    subnetwork: str | None = None
    external_ips: bool = False
    tags: tuple[str, ...] = ()


class ServiceAccount(Section):
    email: str
    scopes: tuple[str, ...] = ("https://www.googleapis.com/auth/cloud-platform",)


class DataDisk(Section):
    source: str
    mode: Literal["read-only", "read-write"] = "read-only"


class BootDisk(Section):
    size_gb: int | None = None
    type: str | None = None


class PoolConfig(Section):
    accelerator: str
    topology: str | None = None
    api: Literal["tpu", "compute"]  # filled in by generation when left out
    runtime: str  # filled in by generation and API when left out; for Compute, an image
    zones: Many[str]
    slices: int = 1
    static_slices: int = 0
    slices_per_job: int = 1
    capacity: Literal["on-demand", "spot", "reserved", "flex-start"] = "on-demand"
    reservation: str | None = None
    max_run_time: Duration | None = None
    wait_for_capacity: Duration = 0
    idle_time: Duration = 600
    when_idle: Literal["delete", "stop"] = "delete"
    boot_timeout: Duration = 900
    repair_timeout: Duration = 1800
    cooldown: Duration = 180
    orphan_grace: Duration = 300
    network: NetworkConfig = NetworkConfig()
    service_account: ServiceAccount | None = None
    labels: dict[str, str] = {}
    metadata: dict[str, str] = {}
    data_disks: tuple[DataDisk, ...] = ()
    boot_disk: BootDisk = BootDisk()
    cpus: int | None = None
    memory_mb: int | None = None
    partition: dict[str, str] = {}
    price_per_chip_hour: float | None = None

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.accelerator, self.topology)

    @model_validator(mode="before")
    @classmethod
    def _defaults(cls, data: Any) -> Any:
        shape = shape_of(data["accelerator"], data.get("topology"))
        api = data.get("api", shape.apis[0])
        wait = 7200 if data.get("capacity") == "flex-start" else 0
        return {"api": api, "runtime": shape.default_runtime(api), "wait_for_capacity": wait} | data


class Config(Section):
    cluster: str
    project: str
    state_dir: Path = Path("/var/lib/slurm-tpu")
    log_dir: Path = Path("/var/log/slurm-tpu")
    slurm: SlurmConfig = SlurmConfig()
    cloud: CloudConfig = CloudConfig()
    sync: SyncConfig = SyncConfig()
    pools: dict[str, PoolConfig]

    def fleet(self, controller: str | None = None) -> Fleet:
        pools = {
            name: Pool(
                name=name,
                shape=pool.shape,
                places=tuple(Place(pool.api, zone) for zone in pool.zones),
                slices=pool.slices,
                static_slices=pool.static_slices,
                slices_per_job=pool.slices_per_job,
                stops=pool.when_idle == "stop",
                wait_for_capacity=pool.wait_for_capacity,
                boot_timeout=pool.boot_timeout,
                repair_timeout=pool.repair_timeout,
                cooldown=pool.cooldown,
                orphan_grace=pool.orphan_grace,
                spec="1-" + hashlib.sha256(f"{pool.shape.type} {pool.runtime}".encode()).hexdigest()[:12],
                revision=hashlib.sha256(pool.model_dump_json().encode()).hexdigest()[:12],
            )
            for name, pool in self.pools.items()
        }
        return Fleet(self.cluster, pools, controller, self.cloud.creates_per_minute)
