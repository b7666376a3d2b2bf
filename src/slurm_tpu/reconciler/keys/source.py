"""Where the controller has the cluster's key. No message here may quote it."""

import os
import socket
from contextlib import suppress
from pathlib import Path

from slurm_tpu.config.key import KeyConfig
from slurm_tpu.core.errors import Error, Problem
from slurm_tpu.core.site import Site
from slurm_tpu.reconciler.keys.folder import KeyFolder
from slurm_tpu.worker.handover import LONGEST_KEY
from slurm_tpu.worker.key import MUNGE_KEY, MUNGE_SOCKET, SHORTEST_KEY
from slurm_tpu.worker.processes import peer_of

_NAME_IT = "name the key's file in worker.key.controller_file"


class Forbidden(Error):
    """This user may not read the file."""


def key_file(config: KeyConfig, site: Site) -> Path:
    if config.controller_file:
        return config.controller_file
    if site.get("AuthType").removeprefix("auth/") == "slurm":
        key_set = Path(site.slurm_conf.with_name("slurm.jwks"))  # Slurm prefers it too.
        return key_set if os.path.lexists(key_set) else key_set.with_name("slurm.key")
    # Slurm still takes an AuthInfo that is only the socket's path.
    options = (it.removeprefix("socket=") for it in site.values("AuthInfo"))
    return _key_of_munged(next((it for it in options if it.startswith("/")), MUNGE_SOCKET))


def _key_of_munged(socket_path: str) -> Path:
    """A host can run several, as for accounting across clusters. Workers must get the key of no other."""
    try:
        with socket.socket(socket.AF_UNIX) as munged:
            munged.settimeout(5)
            munged.connect(socket_path)
            pid = peer_of(munged).pid
        words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).replace("--key-file=", "--key-file\0")
    except OSError:
        words = ""
    named = Path(words.partition("\0--key-file\0")[2].partition("\0")[0])
    if named.is_absolute():
        return named
    usual = os.path.realpath(socket_path) == os.path.realpath(MUNGE_SOCKET)
    if "--key-file" not in words and (usual or "munged" in words):
        return Path(MUNGE_KEY)
    raise Error(Problem(f"cannot tell which key the munged at {socket_path} uses", _NAME_IT))


def read_key(file: Path) -> bytes:
    try:
        # Without blocking, in case it is a pipe.
        with open(file, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as stream:
            key = stream.read(LONGEST_KEY + 1) or b""
    except PermissionError:
        raise Forbidden(Problem(f"SlurmUser cannot read {file}", "run `slurm-tpu apply` as root")) from None
    except OSError as error:
        raise Error(Problem(f"cannot read {file}: {error.strerror}", _NAME_IT)) from None
    if not SHORTEST_KEY <= len(key) <= LONGEST_KEY:
        raise Error(Problem(f"{file} is no key, which has {SHORTEST_KEY} to {LONGEST_KEY} bytes", _NAME_IT))
    return key


def key_to_deliver(config: KeyConfig, site: Site, folder: KeyFolder) -> bytes:
    """The site's own file, or else the copy that `apply` made because SlurmUser cannot get at that."""
    try:
        return read_key(key_file(config, site))
    except Error:
        with suppress(Error):
            return read_key(folder.copy)
        raise
