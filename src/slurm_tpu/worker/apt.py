"""Debian packages."""

import re
from contextlib import suppress

from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.machine import Machine

# Unattended upgrades often hold dpkg's lock in the first minutes.
_OPTIONS = ("-yq", "-oDPkg::Lock::Timeout=300", "-oDpkg::Options::=--force-confold")


def install(machine: Machine, *packages: str) -> None:
    with suppress(Failure):  # Local .deb files may install even when no mirror answers.
        _update(machine)
    flags = (*_OPTIONS, "--no-install-recommends", "--allow-downgrades")
    # needrestart would restart services, the one that runs this script among them.
    quiet = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
    machine.run("apt-get", "install", *flags, *packages, timeout=900, env=quiet)


def require(machine: Machine, program: str, package: str) -> None:
    if not machine.which(program):
        install(machine, package)


def candidate(machine: Machine, package: str) -> str:
    """The version that would be installed, or nothing."""
    _update(machine)
    match = re.search(r"Candidate: (\d\S*)", machine.run("apt-cache", "policy", package))
    return match[1] if match else ""


def _update(machine: Machine) -> None:
    machine.run("apt-get", "update", "-q", "-oAcquire::http::Timeout=10", "-oAcquire::Retries=0", timeout=120)
