"""What the controller tells a slice's workers. It travels as metadata, so every job can read it."""

import json
from typing import Any, NamedTuple

METADATA_KEY = "slurm-tpu-settings"
HOME = "/var/lib/slurm-tpu-worker"
PROGRAM = "/usr/bin/python3 -Es -m slurm_tpu.worker"
BOOT_LOCK = "/run/slurm-tpu-boot.lock"
FIRST_USER_UID = 1000
OWN_FOLDERS = (HOME, "/run/slurm-tpu", "/run/slurm", "/etc/munge", "/etc/systemd/system")
"""The boot writes this host's own files there. A mount over one would hide them or share them."""


class Mount(NamedTuple):
    type: str
    source: str
    target: str
    options: tuple[str, ...] = ()


class Package(NamedTuple):
    url: str
    sha256: str


class Settings(NamedTuple):
    slice: str
    """`POOL-SLICE`, from which the hosts' Slurm names follow."""
    hosts: int
    chips: int
    """How many chips a host must show. 0 skips the check."""
    slurm_version: str
    controllers: tuple[str, ...]
    controller_port: int = 6817
    addresses: tuple[tuple[str, str], ...] = ()
    """Names for /etc/hosts, each with its address."""
    slurm_user: str = "root"
    slurm_uid: int | None = None
    spool_dir: str = "/var/spool/slurmd"
    log_file: str = ""
    pid_file: str = ""
    auth: str = "munge"
    munge_socket: str = ""
    key_file: str = ""
    key_secret: str = ""
    slurm_conf: str = ""
    slurm_prefix: str = ""
    packages: tuple[Package, ...] = ()
    mounts: tuple[Mount, ...] = ()
    script: str = ""
    multislice: bool = False
    clear_leftovers: bool = True
    timeout: float = 120
    """For how many seconds a failing stage is tried again."""
    ordered_at: int = 0
    """When the controller asked for the slice, by its own clock."""

    @property
    def node_names(self) -> tuple[str, ...]:
        """Slurm's names for the hosts, in worker order."""
        if self.hosts == 1:
            return (self.slice,)
        return tuple(f"{self.slice}-{number}" for number in range(self.hosts))

    def to_json(self) -> str:
        defaults = self._field_defaults
        given = {key: value for key, value in self._asdict().items() if (key, value) not in defaults.items()}
        return json.dumps(given, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "Settings":
        given: dict[str, Any] = {key: _frozen(value) for key, value in json.loads(text).items()}
        given["mounts"] = tuple(Mount(*mount) for mount in given.get("mounts", ()))
        given["packages"] = tuple(Package(*package) for package in given.get("packages", ()))
        return cls(**given)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
