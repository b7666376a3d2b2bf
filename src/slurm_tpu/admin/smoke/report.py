"""The report of a smoke test. It has nothing that names the site, so that it can be made public."""

import platform
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import metadata

from slurm_tpu.admin.smoke.evidence import Evidence
from slurm_tpu.admin.smoke.guesses import Finding, findings
from slurm_tpu.admin.smoke.redaction import Redactor
from slurm_tpu.admin.smoke.stages import Result
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.slurm.programs import SlurmError


@dataclass(frozen=True)
class Report:
    """The fields are the keys of `smoke-test --json`."""

    ok: bool
    failed_stage: str | None
    interrupted: bool
    versions: dict[str, str]
    pool: dict[str, str]
    stages: list[Result]
    cloud_states: list[str]
    guesses: list[Finding]


def report(cluster: Cluster, results: list[Result], evidence: Evidence, redact: Redactor) -> Report:
    pool, key = evidence.pool, cluster.config.worker.key
    versions = {"slurm-tpu": metadata.version("slurm-tpu"), "python": platform.python_version()}
    with suppress(SlurmError):
        versions["slurm"] = cluster.slurm.version()
    failed = next((it.name for it in results if it.status == "failed"), None)
    interrupted = any(it.status == "interrupted" for it in results)
    googles_own = "/" not in pool.runtime or pool.runtime == pool.shape.default_runtime(pool.api)
    settings = {
        "accelerator": pool.shape.type,
        "api": pool.api,
        "capacity": pool.capacity,
        "runtime": pool.runtime.rpartition("/")[2] if googles_own else "custom",
        "key": "file" if key.file else "secret" if key.secret else "controller",
        "endpoint": "custom" if cluster.config.cloud.endpoint else "google",
    }
    stages = [redacted(it, redact) for it in results]
    states = [redact(found.shown_state) for found in evidence.sightings]
    return Report(
        not (failed or interrupted),
        failed,
        interrupted,
        versions,
        settings,
        stages,
        states,
        findings(evidence),
    )


def redacted(result: Result, redact: Redactor) -> Result:
    return replace(result, detail=redact(result.detail))
