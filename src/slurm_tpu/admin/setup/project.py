"""The part of the script for the project's owner: APIs, accounts, roles, buckets and the secret."""

import re
from collections.abc import Iterator

from slurm_tpu.admin.setup.accounts import DEFAULT_ACCOUNT, domain, worker_account
from slurm_tpu.admin.setup.shell import command, comment, joined, unless
from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import UsageError
from slurm_tpu.gcp.links import region_of

_CONTROLLER_ROLES = {"tpu": "tpu.admin", "compute": "compute.instanceAdmin.v1"}
_WORKER_ROLES = ("logging.logWriter", "monitoring.metricWriter")
_ON_PROJECT = 'gcloud projects add-iam-policy-binding "$project"'
_ON_BUCKET = "gcloud storage buckets add-iam-policy-binding"


def project_steps(config: Config, controller: str) -> Iterator[str]:
    workers = list(dict.fromkeys(map(worker_account, config.pools.values())))
    apis = sorted({pool.api for pool in config.pools.values()})
    yield from _services(config, apis)
    yield from _accounts(config, [controller, *workers])
    yield comment("The controller creates and deletes slices, and gives them the workers' account.")
    for api in apis:
        yield grant(_ON_PROJECT, to=controller, role=_CONTROLLER_ROLES[api])
    for worker in workers:
        on_account = "gcloud iam service-accounts add-iam-policy-binding"
        yield grant(on_account, worker, to=controller, role="iam.serviceAccountUser")
    yield comment("Google's agents on the workers write logs and metrics. Every job has the workers' roles.")
    yield from (grant(_ON_PROJECT, to=worker, role=role) for worker in workers for role in _WORKER_ROLES)
    yield from _bundle_bucket(config, controller, workers)
    yield from _other_buckets(config)
    yield from _secret(config, workers)


def grant(on: str, *resource: str, to: str, role: str, condition: str | None = "None", **flags: str) -> str:
    """Where a policy has conditions already, gcloud insists on being told that this binding has none."""
    return command(
        f"grant {on}",
        *resource,
        member=joined("serviceAccount:", to),
        role=f"roles/{role}",
        condition=condition,
        **flags,
    )


def _services(config: Config, apis: list[str]) -> Iterator[str]:
    services = {*apis, "compute", "iam", "cloudresourcemanager", "logging", "monitoring", "storage"}
    services |= {"secretmanager"} if config.worker.key.secret else set()
    yield comment("The APIs.")
    yield command("gcloud services enable", *(f"{name}.googleapis.com" for name in sorted(services)))
    if "tpu" in apis:
        yield "gcloud beta services identity create --service=tpu.googleapis.com"


def _accounts(config: Config, accounts: list[str]) -> Iterator[str]:
    yield comment("The service accounts. One of another project must exist already.")
    for account in dict.fromkeys(accounts):
        name, _, home = account.partition("@")
        if account is not DEFAULT_ACCOUNT and home == domain(config.project):
            create = command("gcloud iam service-accounts create", name, description="For slurm-tpu")
            yield unless(command("gcloud iam service-accounts describe", account), create)


def _bundle_bucket(config: Config, controller: str, workers: list[str]) -> Iterator[str]:
    if not (name := config.worker.bundle_bucket(config.project)):
        return
    bucket, first_pool = _bucket(name), next(iter(config.pools.values()))
    create = "gcloud storage buckets create --uniform-bucket-level-access --public-access-prevention"
    yield comment("The bucket for `slurm-tpu bundle`. The controller may add to it, but not overwrite.")
    yield unless(
        command("gcloud storage buckets describe", bucket),
        command(create, bucket, location=region_of(first_pool.zones[0])),
    )
    yield grant(_ON_BUCKET, bucket, to=controller, role="storage.objectCreator")
    yield from (
        grant(_ON_BUCKET, bucket, to=it, role="storage.objectViewer") for it in (controller, *workers)
    )


def _other_buckets(config: Config) -> Iterator[str]:
    pools = config.pools.values()
    grants = [
        grant(_ON_BUCKET, _bucket(bucket), to=worker_account(pool), role=role)
        for pool in pools
        for bucket, role in _buckets_of(config, pool)
    ]
    if grants:
        yield comment("The buckets that workers mount, or fetch packages from. They must exist already.")
        yield from dict.fromkeys(grants)


def _buckets_of(config: Config, pool: PoolConfig) -> Iterator[tuple[str, str]]:
    """Each with the role that workers need on it."""
    for package in config.worker.packages:
        if package.url.startswith("gs://"):
            yield package.url.split("/")[2], "storage.objectViewer"
    for mount in config.worker.mounts_with(pool.mounts):
        if mount.type == "gcsfuse":
            role = "storage.objectViewer" if "ro" in mount.options else "storage.objectUser"
            yield mount.source.removeprefix("gs://").partition("/")[0], role


def _bucket(name: str) -> str:
    # gcloud reads * and [ as wildcards, and would grant the role on every bucket that matches.
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*", name):
        raise UsageError(f"{name!r} is not a bucket's name; use lower-case letters, digits, '.', '_' and '-'")
    return f"gs://{name}"


def _secret(config: Config, workers: list[str]) -> Iterator[str]:
    if not (version := config.worker.key.secret_version(config.project)):
        return
    _, project, _, name, *_ = version.split("/")
    yield comment("The secret for the cluster's key. This script never handles the key itself.")
    yield unless(
        command("gcloud secrets describe", name, project=project),
        command("gcloud secrets create", name, project=project),
    )
    for worker in workers:
        on_secret = "gcloud secrets add-iam-policy-binding"
        yield grant(on_secret, name, to=worker, role="secretmanager.secretAccessor", project=project)
