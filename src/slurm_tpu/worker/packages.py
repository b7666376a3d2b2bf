"""Getting a slurmd that the controller accepts."""

import hashlib
from contextlib import suppress
from urllib.parse import quote
from urllib.request import Request

from slurm_tpu.worker import apt
from slurm_tpu.worker.errors import Failure, PermanentFailure
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.metadata import Metadata, open_url
from slurm_tpu.worker.settings import Package, Settings
from slurm_tpu.worker.versions import version_conflict, version_in

_ADVICE = "give the controller's version in worker.packages or worker.slurm_prefix"


def provide_slurm(machine: Machine, metadata: Metadata, settings: Settings) -> str:
    """The prefix of a suitable Slurm, installing one if need be."""
    if settings.slurm_prefix:
        return _checked(machine, settings, f"{settings.slurm_prefix}/sbin/slurmd")
    with suppress(Failure):
        return _checked(machine, settings, "slurmd")
    if settings.packages:
        apt.install(machine, *(_download(machine, metadata, package) for package in settings.packages))
    elif not machine.which("slurmd"):
        offered = version_in(apt.candidate(machine, "slurmd"))
        if not offered:
            raise Failure(f"neither the image nor apt has slurmd; {_ADVICE}")
        _refuse_conflict(offered, settings, "apt")
        apt.install(machine, "slurmd", "slurm-client")
    return _checked(machine, settings, "slurmd")


def _checked(machine: Machine, settings: Settings, program: str) -> str:
    slurmd = machine.which(program) or program
    _refuse_conflict(version_in(machine.run(slurmd, "-V")), settings, slurmd)
    prefix = slurmd.removesuffix("/sbin/slurmd")
    if not machine.which(f"{prefix}/bin/scontrol"):
        raise PermanentFailure(f"{prefix}/bin/scontrol is missing; a worker needs Slurm's client commands")
    return prefix


def _refuse_conflict(version: str, settings: Settings, source: str) -> None:
    if conflict := version_conflict(version, settings.slurm_version):
        raise PermanentFailure(f"{conflict} (from {source}); {_ADVICE}")


def _download(machine: Machine, metadata: Metadata, package: Package) -> str:
    if package.url.startswith("gs://"):
        bucket, _, name = package.url.removeprefix("gs://").partition("/")
        reply = metadata.open_api("storage", f"storage/v1/b/{bucket}/o/{quote(name, safe='')}?alt=media")
    else:
        reply = open_url(Request(package.url))
    with reply:
        content = reply.read()
    if (digest := hashlib.sha256(content).hexdigest()) != package.sha256:
        raise PermanentFailure(f"{package.url} has sha256 {digest}, not {package.sha256}")
    path = f"/var/cache/slurm-tpu/{digest}.deb"
    machine.write(path, content)
    return path
