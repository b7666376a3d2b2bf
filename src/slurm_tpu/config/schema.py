"""Every key of the config file."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from slurm_tpu.core.accelerators import Shape
from slurm_tpu.core.fleet import Fleet


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class SlurmConfig(Section):
    bin_dir: Path | None = None
    other_resume_program: Path | None = None
    other_suspend_program: Path | None = None
    other_resume_fail_program: Path | None = None
    restart_command: tuple[str, ...] = ()


class CloudConfig(Section):
    credentials: str = "default"
    endpoint: str | None = None
    request_timeout: int = 20
    creates_per_minute: int | None = None


class SyncConfig(Section):
    interval: int = 10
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
    zones: tuple[str, ...]
    slices: int = 1
    static_slices: int = 0
    slices_per_job: int = 1
    capacity: Literal["on-demand", "spot", "reserved", "flex-start"] = "on-demand"
    reservation: str | None = None
    max_run_time: int | None = None
    wait_for_capacity: int = 0
    idle_time: int = 600
    when_idle: Literal["delete", "stop"] = "delete"
    boot_timeout: int = 900
    repair_timeout: int = 1800
    cooldown: int = 180
    orphan_grace: int = 300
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

    @property
    def shape(self) -> Shape:
        raise NotImplementedError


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
        raise NotImplementedError
