"""Every key of the config file. Durations are in seconds."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo, field_validator

from slurm_tpu.config import sizes, values
from slurm_tpu.config.fields import AbsolutePath, Many, Policy, PositiveDuration, Section, keys_with, setting
from slurm_tpu.config.limits import BudgetConfig, QuotaConfig
from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.worker import WorkerConfig
from slurm_tpu.core.cloud import Location
from slurm_tpu.core.fleet import Fleet, Pool
from slurm_tpu.core.hosts import HEALTH_CHECKS
from slurm_tpu.core.limits import Quota

SPEC_VERSION = 1
"""Raise this whenever a release hashes an unchanged config differently. Otherwise it replaces every slice."""

_IMAGES = "projects/ubuntu-os-accelerator-images/global/images/family"
_FIRST_DEFAULT_RUNTIMES = {
    **dict.fromkeys((("tpu", "v2"), ("tpu", "v3"), ("tpu", "v4")), "tpu-ubuntu2204-base"),
    ("tpu", "v5litepod"): "v2-alpha-tpuv5-lite",
    ("tpu", "v5p"): "v2-alpha-tpuv5",
    ("tpu", "v6e"): "v2-alpha-tpuv6e",
    ("compute", "v5p"): f"{_IMAGES}/ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e",
    ("compute", "v6e"): f"{_IMAGES}/ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e",
    ("compute", "tpu7x"): f"{_IMAGES}/ubuntu-accel-2404-amd64-tpu-tpu7x",
}
"""These are hashed in place of today's defaults, so that a new default replaces no slice. Never edit one."""

_NOW, _FIXED = Policy.NOW, Policy.FIXED


class SlurmConfig(Section):
    bin_dir: AbsolutePath | None = setting(None, _NOW, "Where `scontrol` and Slurm's other commands are.")
    other_resume_program: AbsolutePath | None = setting(
        None, _NOW, "The site's own ResumeProgram, which gets the nodes that are not ours."
    )
    other_suspend_program: AbsolutePath | None = setting(None, _NOW, "The site's own SuspendProgram.")
    other_resume_fail_program: AbsolutePath | None = setting(None, _NOW, "The site's own ResumeFailProgram.")
    restart_command: values.Command = setting(
        (),
        _NOW,
        "How `apply` restarts slurmctld, which a change of nodes needs before Slurm 23.11. No shell.",
    )
    fast_start: bool = setting(
        False,
        _NOW,
        "Start a job once its hosts are up, not at Slurm's next 30 s check. It adds a PrologSlurmctld.",
    )
    health_check_reasons: Many[values.Reason] = setting(
        HEALTH_CHECKS,
        _NOW,
        "How the reasons of the site's health checks begin. Such a drain ends with its VM; an admin's stays.",
    )


class CloudConfig(Section):
    credentials: values.Credentials = setting(
        "default", _NOW, "`default` (Application Default Credentials), a key file's path, or `anonymous`."
    )
    endpoint: values.Endpoint | None = setting(
        None,
        _FIXED,
        "One root for every API: an emulator or a gateway. http:// gets no credentials.",
    )
    request_timeout: PositiveDuration = setting(
        20, _NOW, "How long one request may take in all. A listing may take three times this."
    )
    creates_per_minute: int | None = setting(
        None, _NOW, "A limit on create requests, to stay within the project's quota.", ge=1
    )

    @property
    def in_the_clear(self) -> bool:
        return (self.endpoint or "").startswith("http://")


class SyncConfig(Section):
    interval: PositiveDuration = setting(10, _NOW, "The time between the reconciles of `sync --watch`.")
    metrics_file: AbsolutePath | None = setting(None, _NOW, "Where `sync` writes Prometheus metrics.")


class NotifyConfig(Section):
    command: values.Command = setting(
        (), _NOW, "Run once for each event, as SlurmUser, with the event as JSON on standard input. No shell."
    )
    timeout: PositiveDuration = setting(30, _NOW, "How long it may run before it is killed.")


class Config(Section):
    cluster: values.Name = setting(
        ..., _FIXED, "Begins each slice's name and is in its labels, so it must be unique in the project."
    )
    project: values.Project = setting(..., _FIXED, "The Google Cloud project's id.")
    state_dir: AbsolutePath = setting(
        Path("/var/lib/slurm-tpu"), _FIXED, "Where the state database and the lock are."
    )
    log_dir: AbsolutePath = setting(Path("/var/log/slurm-tpu"), _NOW, "Where the log is.")
    slurm: SlurmConfig = setting(SlurmConfig(), None, "The site's Slurm.")
    cloud: CloudConfig = setting(CloudConfig(), None, "How to reach Google Cloud.")
    sync: SyncConfig = setting(SyncConfig(), None, "The `slurm-tpu sync` service.")
    notify: NotifyConfig = setting(
        NotifyConfig(), None, "How to tell an admin of a pool or a delete in trouble."
    )
    worker: WorkerConfig = setting(
        WorkerConfig(), None, "How a TPU host becomes a Slurm node, in every pool."
    )
    quotas: dict[values.Name, QuotaConfig] = setting({}, _NOW, "Limits on chips that pools share, by name.")
    budget: BudgetConfig = setting(BudgetConfig(), None, "A limit on spending.")
    pools: dict[values.PoolName, PoolConfig] = setting(
        ..., Policy.DRAIN, "Slices of one shape, by name. The name is also the partition's."
    )

    @classmethod
    def prepared(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Keys that begin with `x-` are a place to define YAML anchors."""
        return {key: value for key, value in super().prepared(data).items() if not str(key).startswith("x-")}

    @field_validator("pools")
    @classmethod
    def _one_for_each_size(cls, pools: dict[str, PoolConfig], info: ValidationInfo) -> dict[str, PoolConfig]:
        return sizes.expanded(pools, _chip_quotas(info.data.get("quotas", {})))

    @property
    def chip_quotas(self) -> tuple[Quota, ...]:
        return _chip_quotas(self.quotas)

    def fleet(self, controller: str | None = None) -> Fleet:
        worker = _digest(_for_next_slice(self.worker))
        shared = _digest(self.model_dump(mode="json", include={"project", "cloud", "worker"}))
        pools = {
            name: Pool(
                name=name,
                shape=pool.shape,
                locations=tuple(Location(pool.api, zone) for zone in pool.zones),
                slices=pool.slices,
                static_slices=pool.static_slices,
                slices_per_job=pool.slices_per_job,
                stops=pool.when_idle == "stop",
                wait_for_capacity=pool.wait_for_capacity,
                boot_timeout=pool.boot_timeout,
                repair_timeout=pool.repair_timeout,
                cooldown=pool.cooldown,
                orphan_grace=pool.orphan_grace,
                capacity=pool.capacity,
                has_quota=any(
                    quota.covers(pool.shape.generation, pool.capacity, zone)
                    for quota in self.chip_quotas
                    for zone in pool.zones
                ),
                price=pool.price_per_chip_hour,
                spec=_spec(_with_the_first_default(pool), worker),
                equivalent_spec=_spec(pool, worker),
                revision=_digest([pool.model_dump(mode="json"), shared]),
            )
            for name, pool in self.pools.items()
        }
        limit, quotas = self.cloud.creates_per_minute, self.chip_quotas
        return Fleet(self.cluster, pools, controller, limit, quotas=quotas, budget=self.budget.budget())


def _chip_quotas(quotas: dict[str, QuotaConfig]) -> tuple[Quota, ...]:
    return tuple(quota.quota(name) for name, quota in quotas.items())


def _with_the_first_default(pool: PoolConfig) -> PoolConfig:
    if pool.runtime != pool.shape.default_runtime(pool.api):
        return pool
    first = _FIRST_DEFAULT_RUNTIMES.get((pool.api, pool.shape.generation), pool.runtime)
    return pool.model_copy(update={"runtime": first})


def _spec(pool: PoolConfig, worker_digest: str) -> str:
    digest = _digest([pool.shape.type, pool.shape.topology, _for_next_slice(pool), worker_digest])
    return f"{SPEC_VERSION}-{digest}"


def _for_next_slice(section: Section) -> dict[str, Any]:
    """Defaults are left out, so that a key added by a later release changes no hash."""
    keys = keys_with(type(section), Policy.NEXT_SLICE)
    settings = section.model_dump(mode="json", include=keys, exclude_defaults=True)
    for key in keys_with(type(section), None):
        if inner := _for_next_slice(getattr(section, key)):
            settings[key] = inner
    return settings


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
