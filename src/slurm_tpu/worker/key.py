"""The key that the cluster's daemons share. No message here may quote it."""

import base64
import json

from slurm_tpu.worker import apt
from slurm_tpu.worker.errors import Failure, PermanentFailure
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.metadata import Metadata
from slurm_tpu.worker.settings import Settings

SLURM_KEY = "/run/slurm-tpu/slurm.key"
"""Not in /etc/slurm, which may be the controller's own, over NFS."""
_MUNGE_KEY = "/etc/munge/munge.key"
_MUNGE_SOCKET = "/run/munge/munge.socket.2"
_SHORTEST = 32


def install_key(machine: Machine, metadata: Metadata, settings: Settings) -> None:
    key = _fetch(machine, metadata, settings)
    if len(key) < _SHORTEST:
        raise Failure(f"{settings.key_file or settings.key_secret} has {len(key)} bytes, too few for a key")
    if settings.auth == "slurm":
        machine.write(SLURM_KEY, key, 0o600)
        return
    apt.require(machine, "munged", "munge")
    installed = machine.path(_MUNGE_KEY)
    if not installed.exists() or installed.read_bytes() != key:
        machine.run("systemctl", "stop", "munge.service")
        machine.write(_MUNGE_KEY, key, 0o600)
    machine.run("chown", "munge:", _MUNGE_KEY)
    machine.run("systemctl", "start", "munge.service")
    # A configless slurmd uses the usual socket until it has read AuthInfo, so both must answer.
    socket = machine.path(settings.munge_socket or _MUNGE_SOCKET)
    if socket.resolve() != machine.path(_MUNGE_SOCKET).resolve():
        socket.parent.mkdir(parents=True, exist_ok=True)
        if not socket.is_socket():
            socket.unlink(missing_ok=True)
            socket.symlink_to(_MUNGE_SOCKET)


def _fetch(machine: Machine, metadata: Metadata, settings: Settings) -> bytes:
    if settings.key_secret:
        with metadata.open_api("secretmanager", f"v1/{settings.key_secret}:access") as reply:
            return base64.b64decode(json.load(reply)["payload"]["data"])
    if not settings.key_file:
        raise PermanentFailure("the config names no key; set worker.key.file or worker.key.secret")
    file = machine.path(settings.key_file)
    try:
        if file.stat().st_mode & 0o077:
            fix = "chmod 600 it, and consider a new key"
            raise PermanentFailure(f"{settings.key_file} is open to other users; {fix}")
        return file.read_bytes()
    except PermissionError:
        raise Failure(f"root may not read {settings.key_file}; on NFS, export with no_root_squash") from None
    except FileNotFoundError:
        raise Failure(f"{settings.key_file} does not exist on the worker") from None
