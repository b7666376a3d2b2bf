"""Whether the controller would accept the workers' slurmd, as far as that shows from here."""

from collections.abc import Iterator
from urllib.parse import unquote

from slurm_tpu.admin.doctor.check import Check, Verdict
from slurm_tpu.config.schema import Config
from slurm_tpu.slurm.version import version_printed_by
from slurm_tpu.worker.versions import version_conflict, version_in

NAME = "worker slurm"
_FIX = "give the controller's version in worker.packages or worker.slurm_prefix"
_UBUNTUS = {"2204": "21.08", "2404": "23.11"}


def check_worker(config: Config, controller: str) -> Iterator[Check]:
    known = dict(_declared(config))
    # An image may bring a Slurm of its own, so Ubuntu's is only a guess.
    status: Verdict = "fail" if known else "warn"
    versions = known or dict(_ubuntus(config))
    for version, source in versions.items():
        if conflict := version_conflict(version, controller):
            yield Check(NAME, status, f"{conflict} (from {source})", _FIX)
        else:
            yield Check(NAME, "ok", f"{version} (from {source}) suits the controller's {controller}")
    if not versions:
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
