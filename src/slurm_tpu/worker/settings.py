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


class Need(NamedTuple):
    """A file that the site's Slurm config names, and that slurmd or a job will look for on the worker."""

    setting: str
    path: str
    """It may be a pattern. A bare name is looked for among Slurm's plugins, or the host's libraries."""
    kind: str
    required: bool = True
    """Whether no job can run without it."""

    def __str__(self) -> str:
        return f"{self.path} ({self.setting})"

    @property
    def fix(self) -> str:
        supply = "supply it in worker.mounts or worker.script"
        return {
            "script": f"set `skip_node_scripts: true` under `worker`, or {supply}",
            "spank": f"mark it `optional` in plugstack.conf, or {supply}",
            "device": "begin its line in gres.conf with NodeName= and the nodes that have it",
            "include": f"put it beside slurm.conf and include it by its bare name, or {supply}",
            "plugin": "give the workers a Slurm that has it, as by `slurm-tpu bundle` on a compute node",
            "plugin folder": f"run `slurm-tpu bundle --upload`, or {supply}",
            "library": "install it in worker.script, or have jobs use `srun --mpi=none`",
        }.get(self.kind, supply)


class Settings(NamedTuple):
    slice: str
    """`POOL-SLICE`, from which the hosts' Slurm names follow."""
    hosts: int
    chips: int
    """How many devices a host must show for its chips. 0 skips the check."""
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
    bundle: Package | None = None
    mounts: tuple[Mount, ...] = ()
    script: str = ""
    pool_script: str = ""
    needs: tuple[Need, ...] = ()
    skip_node_scripts: bool = False
    renumber_admins: bool = True
    multislice: bool = False
    clear_leftovers: bool = True
    notice: int = 0
    """The seconds from a preemption notice to the shutdown."""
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
        given["needs"] = tuple(Need(*need) for need in given.get("needs", ()))
        given["bundle"] = Package(*given["bundle"]) if "bundle" in given else None
        return cls(**given)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
