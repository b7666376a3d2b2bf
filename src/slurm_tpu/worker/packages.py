"""Getting a slurmd that the controller accepts."""

from contextlib import suppress

from slurm_tpu.worker import apt, bundle
from slurm_tpu.worker.download import download
from slurm_tpu.worker.errors import Failure, PermanentFailure
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.metadata import Metadata
from slurm_tpu.worker.settings import Package, Settings
from slurm_tpu.worker.versions import version_conflict, version_in

_ADVICE = (
    "run `slurm-tpu bundle --upload`, or give the controller's version in worker.packages or slurm_prefix"
)


def provide_slurm(machine: Machine, metadata: Metadata, settings: Settings) -> str:
    """The prefix of a suitable Slurm, installing one if need be."""
    if settings.slurm_prefix:
        return _checked(machine, settings, f"{settings.slurm_prefix}/sbin/slurmd")
    if settings.bundle:
        bundle.unpack(machine, metadata, settings.bundle)
        bundle.install(machine)
        return _checked(machine, settings, f"{bundle.PREFIX}/sbin/slurmd")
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
    path = f"/var/cache/slurm-tpu/{package.sha256}.deb"
    machine.write(path, download(machine, metadata, package))
    return path
