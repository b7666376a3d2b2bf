"""Whether Google would create the pools' slices."""

from collections.abc import Iterator

from slurm_tpu.admin.doctor.check import Check
from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.schema import Config
from slurm_tpu.core.apis import APIS
from slurm_tpu.core.cloud import Listing, Location
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.core.text import count, listed
from slurm_tpu.gcp.cloud import Cloud
from slurm_tpu.reconciler.cluster import Cluster


def check_cloud(cluster: Cluster) -> Iterator[Check]:
    config, cloud = cluster.config, cluster.cloud
    if fault := cloud.project.transport.authorize():
        fix = "set cloud.credentials to a key file that SlurmUser can read, or give this VM a service account"
        yield Check("credentials", "fail", f"{fault.message}. Nothing else in the cloud was checked", fix)
        return
    yield Check("credentials", "ok", "anonymous" if config.cloud.in_the_clear else config.cloud.credentials)
    yield _permissions(config, cloud)
    named = (pool.service_account.email if pool.service_account else None for pool in config.pools.values())
    yield from (_account(config, cloud, email) for email in dict.fromkeys(named))

    locations = sorted(cluster.fleet.locations)
    listing = cloud.list(locations)
    yield from (_access(config, location, listing.unreadable.get(location)) for location in locations)
    yield from _clones(cluster, listing)
    for name, pool in config.pools.items():
        for zone in pool.zones:
            if Location(pool.api, zone) not in listing.unreadable:
                yield from _offer(cloud, name, pool, zone)


def _permissions(config: Config, cloud: Cloud) -> Check:
    missing = cloud.missing_permissions(config.pools.values())
    if isinstance(missing, Fault):
        fix = f"gcloud services enable cloudresourcemanager.googleapis.com --project {config.project}"
        return Check("permissions", "warn", f"cannot be checked: {missing}", _fix_for(missing, fix))
    if missing:
        roles = listed(sorted({APIS[permission.partition(".")[0]].role for permission in missing}))
        fix = f"grant the controller's account {roles} on {config.project}"
        return Check("permissions", "fail", f"missing {', '.join(missing)}", fix)
    return Check("permissions", "ok", f"all that the pools need on {config.project}")


def _account(config: Config, cloud: Cloud, email: str | None) -> Check:
    """Without the right to act as the workers' account, every create is refused."""
    account = email or cloud.default_account()
    allowed = account if isinstance(account, Fault) else cloud.may_act_as(account)
    if isinstance(allowed, Fault) and allowed.cause is Cause.NOT_FOUND and isinstance(account, str):
        fix = "create it, or correct the pools' service_account"
        return Check("account", "fail", f"the workers' account {account} does not exist", fix)
    if isinstance(allowed, Fault):
        api = "cloudresourcemanager" if isinstance(account, Fault) else "iam"
        fix = _fix_for(allowed, f"gcloud services enable {api}.googleapis.com --project {config.project}")
        return Check("account", "warn", f"the right to act as the workers' cannot be checked: {allowed}", fix)
    if allowed:
        return Check("account", "ok", f"the controller may act as {account}")
    fix = f"grant the controller's account roles/iam.serviceAccountUser on {account}"
    return Check("account", "fail", f"the controller may not act as {account}, which workers run as", fix)


def _access(config: Config, location: Location, fault: Fault | None) -> Check:
    if fault is None:
        return Check("api", "ok", f"the {location.api} API lists {location.zone}")
    fix = "check `project` and the pool's `zones`"
    if fault.cause is Cause.DENIED:
        enable = f"gcloud services enable {location.api}.googleapis.com --project {config.project}"
        fix = f"run `{enable}`, and grant the controller's account {APIS[location.api].role}"
    elif fault.cause is Cause.NOT_ENTITLED:
        fix = "check the zone's name in the pool's `zones`"
    detail = f"the {location.api} API cannot list {location.zone}: {fault}"
    return Check("api", "fail", detail, _fix_for(fault, fix))


def _clones(cluster: Cluster, listing: Listing) -> Iterator[Check]:
    fleet = cluster.fleet
    if theirs := [it.name for it in listing.slices if fleet.labeled(it) and not fleet.owned(it)]:
        detail = (
            f"another controller made {count(len(theirs), 'slice')} as {fleet.cluster}, such as {theirs[0]}"
        )
        fix = "give each controller its own `cluster`; if that one is gone, `slurm-tpu cleanup --force`"
        yield Check("ownership", "warn", detail, fix)


def _offer(cloud: Cloud, name: str, pool: PoolConfig, zone: str) -> Iterator[Check]:
    offer, where = cloud.offers(pool, zone), f"{zone} (pool {name})"
    for check, what, there, key in (
        ("accelerator", pool.shape.type, offer.accelerator, "zones"),
        ("runtime", pool.runtime, offer.runtime, "runtime"),
    ):
        if isinstance(there, Fault):
            grant = f"grant the controller's account {APIS[pool.api].role}"
            check_pool = f"check pools.{name}"
            fix = _fix_for(
                there, check_pool if there.cause is Cause.NOT_ENTITLED else f"{grant}, or {check_pool}"
            )
            yield Check(check, "warn", f"cannot look up {what} in {where}: {there}", fix)
        elif there:
            yield Check(check, "ok", f"{what} is offered in {where}")
        elif (check, pool.api) == ("runtime", "tpu"):
            fix = f"check pools.{name}.runtime; Google omits some runtimes that work"
            yield Check(check, "warn", f"{what} is not listed in {where}", fix)
        else:
            yield Check(check, "fail", f"{what} is not offered in {where}", f"change pools.{name}.{key}")


def _fix_for(fault: Fault, otherwise: str) -> str:
    if fault.cause is Cause.THROTTLED:
        return "try again in a minute"
    if fault.cause is Cause.UNKNOWN:
        return "check cloud.endpoint and this host's route to Google, then try again"
    return otherwise
