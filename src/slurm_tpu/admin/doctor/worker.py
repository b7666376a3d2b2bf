"""Whether workers would get a Slurm that suits the cluster, as far as that shows from here."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from urllib.parse import unquote

from slurm_tpu.admin.bundle import suitability
from slurm_tpu.admin.bundle.publishing import is_stored
from slurm_tpu.admin.doctor import inherited
from slurm_tpu.admin.doctor.check import Check, Verdict, failures
from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import Error, Problem
from slurm_tpu.core.site import OLDEST_SLURM, Site
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.slurm.bundle_record import UPLOAD, BundleRecord, read_record
from slurm_tpu.slurm.version import parse_version, version_printed_by
from slurm_tpu.worker.versions import version_conflict, version_in

NAME = "worker slurm"
_FIX = "give the controller's version in worker.packages or worker.slurm_prefix"
_UBUNTUS = {"2204": "21.08", "2404": "23.11"}


def check_workers(config: Config, site: Site, controller: str) -> Iterator[Check]:
    """All that shows without the cloud. `controller` is slurmctld's version."""
    try:
        record = _record(config, site)
    except Error as error:
        yield from failures(suitability.NAME, error.problems, UPLOAD)
        return
    if record:
        yield from _check_bundle(record, config, site, controller)
    else:
        yield from check_worker(config, controller)
    version = parse_version(controller) or OLDEST_SLURM
    yield from inherited.check_inherited(config, site, version, record.manifest if record else None)


def remarks_on_workers(config: Config, site: Site) -> tuple[list[str], list[str]]:
    """For `plan`: what workers would lack, with the fixes, and what they inherit and do get."""
    controller = version_in(version_printed_by("sinfo", config.slurm.bin_dir))
    checks = list(check_workers(config, site, controller)) if controller else []
    said = {it: f"workers need {it.detail}" if it.name == inherited.NAME else it.detail for it in checks}
    lacking = [str(Problem(said[it], it.fix)) for it in checks if it.status != "ok"]
    return lacking, [said[it] for it in checks if it.status == "ok" and it.name == inherited.NAME]


def check_stored_bundle(cluster: Cluster) -> Iterator[Check]:
    record = None
    with suppress(Error):  # `check_workers` says so.
        record = _record(cluster.config, cluster.site)
    if record and is_stored(cluster.cloud.project, record.file):
        yield Check(suitability.NAME, "ok", f"{record.file.url} is there")
    elif record:
        yield Check(suitability.NAME, "fail", f"{record.file.url} is gone, or was changed", UPLOAD)


def _record(config: Config, site: Site) -> BundleRecord | None:
    return read_record(site.slurm_conf) if config.worker.bundle_folder(config.project) else None


def _check_bundle(record: BundleRecord, config: Config, site: Site, controller: str) -> Iterator[Check]:
    found = list(suitability.misfits(record.manifest, config, site, controller))
    url, folder = record.file.url, config.worker.bundle_folder(config.project)
    if url.rpartition("/")[0] != folder:
        found.append(
            Check(suitability.NAME, "warn", f"workers still get {url}, which is not in {folder}", UPLOAD)
        )
    for name, pool in config.pools.items() if url.startswith("/") else ():
        if not any(PurePath(url).is_relative_to(it.target) for it in config.worker.mounts_with(pool.mounts)):
            detail = f"no mount of pool {name} supplies {url}, so its boots fail unless the image does"
            found.append(Check(suitability.NAME, "warn", detail, "add its share to worker.mounts"))
    detail = f"{record.manifest.version} (from the bundle) suits the controller's {controller}"
    yield from found or [Check(NAME, "ok", detail)]


def check_worker(config: Config, controller: str) -> Iterator[Check]:
    known = dict(_declared(config))
    # An image may bring a Slurm of its own, so Ubuntu's is only a guess.
    status: Verdict = "fail" if known else "warn"
    versions = known or dict(_ubuntus(config))
    for version, source in versions.items():
        if conflict := version_conflict(version, controller):
            yield Check(NAME, status, f"{conflict} (from {source})", _FIX if known else UPLOAD)
        else:
            yield Check(NAME, "ok", f"{version} (from {source}) suits the controller's {controller}")
    if not versions and config.worker.bundle_folder(config.project):
        detail = (
            "no bundle has been uploaded, so unless the image has Slurm, workers get Ubuntu's "
            "(21.08 on 22.04, 23.11 on 24.04), which few controllers accept"
        )
        yield Check(NAME, "warn", detail, UPLOAD)
    elif not versions:
        detail = f"not known from here; each boot checks it against the controller's {controller}"
        yield Check(NAME, "ok", detail)


def _declared(config: Config) -> Iterator[tuple[str, str]]:
    for package in config.worker.packages:
        file = unquote(package.url.rpartition("/")[2])
        if "slurm" in file and (version := version_in(file)):
            yield version, file
    if prefix := config.worker.slurm_prefix:
        # A prefix is usually on storage that the controller mounts too.
        slurmd = prefix / "sbin" / "slurmd"
        if version := version_in(version_printed_by(slurmd.name, slurmd.parent)):
            yield version, f"{slurmd} on this host"


def _ubuntus(config: Config) -> Iterator[tuple[str, str]]:
    if not (config.worker.packages or config.worker.slurm_prefix):
        for name, pool in config.pools.items():
            for release, version in _UBUNTUS.items():
                if release in pool.runtime:
                    yield version, f"Ubuntu's packages for pool {name}'s runtime"
