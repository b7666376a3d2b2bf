"""Installing the archive that `slurm-tpu bundle` made: the site's own Slurm and munge.

Its programs name LOADER as their interpreter, and look for libraries in LIBRARY_PATH first.
"""

import io
import json
import os
import platform
import shutil
import tarfile
from contextlib import suppress
from typing import Any, NamedTuple

from slurm_tpu.worker.admins import SPARE_IDS
from slurm_tpu.worker.download import download
from slurm_tpu.worker.errors import Failure, PermanentFailure
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.metadata import Metadata
from slurm_tpu.worker.settings import HOME, Package

PREFIX = f"{HOME}/slurm"
LOADER = f"{PREFIX}/glibc/ld.so"
LIBRARY_PATH = f"{PREFIX}/lib:{PREFIX}/glibc"
MANIFEST = "manifest.json"
NSS_SLURM = "lib/libnss_slurm.so.2"

_KEPT = f"{HOME}/slurm.tar.gz"
_UNPACKED = "/run/slurm-tpu/unpacked"
_MUNGE_SOCKET = "/run/munge/munge.socket.2"
_MUNGE = f"""\
[Unit]
Description=MUNGE authentication service
After=time-sync.target

[Service]
Type=forking
ExecStart={PREFIX}/sbin/munged --syslog --key-file=/etc/munge/munge.key --socket={_MUNGE_SOCKET} \
--pid-file=/run/munge/munged.pid --seed-file=/run/munge/munged.seed
PIDFile=/run/munge/munged.pid
RuntimeDirectory=munge
User=munge
Restart=on-abort
"""


class Manifest(NamedTuple):
    version: str
    """Slurm's."""
    architecture: str
    glibc: str
    loader: str
    """The interpreter that the programs named before they were packed."""
    plugin_dirs: tuple[str, ...]
    """Where Slurm looks for plugins. The archive has the Nth as `plugins/N`."""
    plugins: tuple[str, ...]
    programs: tuple[str, ...]
    munge_socket: str = ""
    """Where this libmunge looks for munged unless slurm.conf says otherwise."""

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Manifest":
        known = {key: fields[key] for key in cls._fields if key in fields}
        frozen: dict[str, Any] = {key: tuple(it) if isinstance(it, list) else it for key, it in known.items()}
        return cls(**frozen)


def unpack(machine: Machine, metadata: Metadata, bundle: Package) -> None:
    """Once in each boot, since a host that lost power may have lost parts of the files."""
    if machine.read(_UNPACKED) != bundle.sha256:
        content = _kept_or_fetched(machine, metadata, bundle)
        shutil.rmtree(machine.path(PREFIX), ignore_errors=True)
        with tarfile.open(fileobj=io.BytesIO(content), mode="r|gz") as archive:
            for member in archive:
                if file := archive.extractfile(member):
                    machine.write(f"{PREFIX}/{member.name}", file.read(), member.mode)
        _suit_this_host(machine, _manifest(machine))
        machine.write(_UNPACKED, bundle.sha256)
    if not machine.which("gcsfuse") and machine.which(f"{PREFIX}/bin/gcsfuse"):
        _link(machine, "/usr/bin/gcsfuse", f"{PREFIX}/bin/gcsfuse")
        _link(machine, "/usr/sbin/mount.gcsfuse", f"{PREFIX}/sbin/mount.gcsfuse")


def install(machine: Machine) -> None:
    """Follows the site's mounts, which might otherwise hide the plugins."""
    manifest = _manifest(machine)
    for number, folder in enumerate(manifest.plugin_dirs):
        # A bind mount also covers the plugins of another Slurm there, and leaves them unharmed.
        ours, expected = f"{PREFIX}/plugins/{number}", machine.path(folder)
        machine.path(ours).mkdir(parents=True, exist_ok=True)
        expected.mkdir(parents=True, exist_ok=True)
        if not expected.samefile(machine.path(ours)):
            machine.run("mount", "--bind", ours, folder)
    if "munged" in manifest.programs:
        _provide_munge(machine, manifest)


def _kept_or_fetched(machine: Machine, metadata: Metadata, bundle: Package) -> bytes:
    with suppress(Failure):
        return download(machine, metadata, bundle._replace(url=_KEPT))
    content = download(machine, metadata, bundle)
    machine.write(_KEPT, content)
    return content


def _manifest(machine: Machine) -> Manifest:
    return Manifest.from_fields(json.loads(machine.read(f"{PREFIX}/{MANIFEST}")))


def _suit_this_host(machine: Machine, manifest: Manifest) -> None:
    """The host's own NSS and PAM modules need a glibc no older than its own, so the newer one is used."""
    if manifest.architecture != platform.machine():
        fix = "run `slurm-tpu bundle` on a node like it"
        raise PermanentFailure(
            f"the bundle is for {manifest.architecture}, and this host is {platform.machine()}; {fix}"
        )
    if _numbers(manifest.glibc) <= _numbers(glibc_version()):
        shutil.rmtree(machine.path(LOADER).parent)
        _link(machine, LOADER, manifest.loader)
    else:
        # Jobs would load this into their own programs, which have the older glibc.
        machine.path(f"{PREFIX}/{NSS_SLURM}").unlink(missing_ok=True)


def glibc_version() -> str:
    return (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ")


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")[:2]]


def _provide_munge(machine: Machine, manifest: Manifest) -> None:
    """As munge's package would, unless the image has that. The key's stage starts it."""
    if not machine.which("munged"):
        if "munge" not in machine.accounts():
            # It owns the key, so its uid must be none that a cluster's service account may have, such as 999.
            spare = (f"-KSYS_UID_MIN={SPARE_IDS[0]}", f"-KSYS_UID_MAX={SPARE_IDS[-1]}")
            machine.run("useradd", "-rMU", *spare, "-s", "/usr/sbin/nologin", "munge")
        machine.run("install", "-d", "-m", "700", "-o", "munge", "-g", "munge", "/etc/munge")
        machine.write("/etc/systemd/system/munge.service", _MUNGE)
        machine.run("systemctl", "daemon-reload")
        _link(machine, "/usr/sbin/munged", f"{PREFIX}/sbin/munged")
    socket = manifest.munge_socket or _MUNGE_SOCKET
    if machine.path(socket).resolve() != machine.path(_MUNGE_SOCKET).resolve():
        _link(machine, socket, _MUNGE_SOCKET)


def _link(machine: Machine, name: str, target: str) -> None:
    link = machine.path(name)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(machine.path(target))
