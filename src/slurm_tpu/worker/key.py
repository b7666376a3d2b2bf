"""The key that the cluster's daemons share. No message here may quote it."""

import base64
import json
import os
import socket
from contextlib import suppress

from slurm_tpu.worker import apt, handover
from slurm_tpu.worker.errors import Failure, PermanentFailure
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.metadata import Metadata
from slurm_tpu.worker.settings import HOME, Settings

SLURM_KEY = "/run/slurm-tpu/slurm.key"
"""Not in /etc/slurm, which may be the controller's own, over NFS."""
SLURM_JWKS = "/run/slurm-tpu/slurm.jwks"
MUNGE_KEY = "/etc/munge/munge.key"
MUNGE_SOCKET = "/run/munge/munge.socket.2"
SHORTEST_KEY = 32
_KEPT = f"{HOME}/cluster.key"
"""The controller delivers the key only once, so it must outlast a reboot."""


def install_key(machine: Machine, metadata: Metadata, settings: Settings) -> None:
    key = _fetch(machine, metadata, settings)
    if len(key) < SHORTEST_KEY:
        source = settings.key_file or settings.key_secret or _KEPT
        raise Failure(f"{source} has {len(key)} bytes, too few for a key")
    if settings.auth == "slurm":
        machine.write(SLURM_JWKS if _is_key_set(key) else SLURM_KEY, key, 0o600)
        return
    apt.require(machine, "munged", "munge")
    installed = machine.path(MUNGE_KEY)
    if not installed.exists() or installed.read_bytes() != key:
        machine.run("systemctl", "stop", "munge.service")
        machine.write(MUNGE_KEY, key, 0o600)
    machine.run("chown", "munge:", MUNGE_KEY)
    machine.run("systemctl", "start", "munge.service")
    # A configless slurmd uses the usual socket until it has read AuthInfo, so both must answer.
    named = machine.path(settings.munge_socket or MUNGE_SOCKET)
    if named.resolve() != machine.path(MUNGE_SOCKET).resolve():
        named.parent.mkdir(parents=True, exist_ok=True)
        if not named.is_socket():
            named.unlink(missing_ok=True)
            named.symlink_to(MUNGE_SOCKET)


def slurmd_environment(machine: Machine) -> str:
    """The variable that tells slurmd where the key of auth/slurm is."""
    is_key_set = machine.path(SLURM_JWKS).exists()
    return f"SLURM_SACK_JWKS={SLURM_JWKS}" if is_key_set else f"SLURM_SACK_KEY={SLURM_KEY}"


def _is_key_set(key: bytes) -> bool:
    """From 24.05 auth/slurm can take several keys, in a slurm.jwks."""
    try:
        return "keys" in json.loads(key)
    except (TypeError, ValueError):
        return False


def _fetch(machine: Machine, metadata: Metadata, settings: Settings) -> bytes:
    if settings.key_secret:
        with metadata.open_api("secretmanager", f"v1/{settings.key_secret}:access") as reply:
            return base64.b64decode(json.load(reply)["payload"]["data"])
    if not settings.key_file:
        return _from_controller(machine, metadata, settings)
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


def _from_controller(machine: Machine, metadata: Metadata, settings: Settings) -> bytes:
    if not machine.path(_KEPT).exists():
        invitation = _invitation(metadata)
        key = _of_the_image(machine, settings, invitation.port) or handover.receive_key(invitation, metadata)
        machine.write(_KEPT, key, 0o600)
        for path in (_KEPT, HOME):
            descriptor = os.open(machine.path(path), os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)
        handover.withdraw(metadata)
    return machine.path(_KEPT).read_bytes()


def _invitation(metadata: Metadata) -> handover.Invitation:
    text = metadata.get(f"attributes/{handover.METADATA_KEY}")
    if not text:
        fix = "see its log, or set worker.key.file or worker.key.secret"
        raise PermanentFailure(f"the controller could not prepare the key's delivery; {fix}")
    return handover.Invitation(**json.loads(text))


def _of_the_image(machine: Machine, settings: Settings, port: int) -> bytes | None:
    """The key of an image whose own slurmd has joined. Jobs may have run, so none would be delivered.

    A slurmd that cannot join is stopped, as it holds the port.
    """
    try:
        socket.create_server(("", port)).close()
        return None
    except OSError:
        pass
    files = ("/etc/slurm/slurm.jwks", "/etc/slurm/slurm.key") if settings.auth == "slurm" else (MUNGE_KEY,)
    with suppress(Failure):
        machine.run("scontrol", "show", "config", timeout=30)  # It fails with any other key.
        if file := next((it for it in map(machine.path, files) if it.exists()), None):
            return file.read_bytes()
    machine.run("systemctl", "stop", "slurmd.service")
    return None
