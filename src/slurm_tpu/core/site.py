"""The cluster as its site configured it, without anything that we added."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath

INCLUDE_NAME = "slurm-tpu.conf"
SCRIPTS = PROLOG_NAME, EPILOG_NAME = ("slurm-tpu-prolog", "slurm-tpu-epilog")
"""Ours, beside slurm.conf."""
SHARED_FILES = ("topology.conf", "topology.yaml", "job_submit.lua", "gres.conf")
"""Slurm looks for these beside slurm.conf and nowhere else, so the site and we have to share them."""
TOPOLOGY_CONF, TOPOLOGY_YAML, JOB_SUBMIT, GRES_CONF = SHARED_FILES
LUA_PLUGIN, YAML_PLUGIN = OPTIONAL_PLUGINS = ("job_submit/lua", "serializer/yaml")
"""Those that we use, and that a build of Slurm may lack."""
MOST_NODES = 65536

USUAL_SLURM_CONF = PurePath("/etc/slurm/slurm.conf")
USUAL_BIN_DIRS = ("/usr/local/bin", "/usr/bin", "/bin", "/opt/slurm/bin")

Version = tuple[int, int]
OLDEST_SLURM: Version = (22, 5)

Line = Mapping[str, str]
"""The `Key=value` pairs of one line, with the keys in lower case."""


@dataclass(frozen=True)
class Site:
    """`Site()` is a cluster with no settings, for where there is no slurm.conf."""

    controllers: tuple[str, ...] = ()
    """Host names, the primary first."""
    settings: Line = field(default_factory=dict)
    """Cluster-wide settings by lower-case key. As in Slurm, the last value counts."""
    nodes: tuple[Line, ...] = ()
    partitions: tuple[Line, ...] = ()
    """Like `nodes`, one for each line, with what earlier DEFAULT lines give it."""
    node_defaults: Line = field(default_factory=dict)
    """What `NodeName=DEFAULT` lines would give our nodes too."""
    includes_us: bool = False
    set_after_include: frozenset[str] = frozenset()
    """Keys of the settings that follow our include, and so override it."""
    controller_addresses: Mapping[str, str] = field(default_factory=dict)
    """By name, where slurm.conf gives one. It may be another host name."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The text of the files beside slurm.conf that we add to, by name, with our additions."""
    slurm_conf: PurePath = USUAL_SLURM_CONF
    """Where the controller has it."""
    partition_defaults: Line = field(default_factory=dict)
    """What `PartitionName=DEFAULT` lines would give our partitions too."""
    topology: tuple[Line, ...] = ()
    """The lines of topology.conf and the files that it includes, with ours, if Slurm is told to read it."""
    gres: tuple[Line, ...] = ()
    """The same for gres.conf."""
    plugins: frozenset[str] | None = None
    """Which of OPTIONAL_PLUGINS the controller can load, or None if that is not known."""

    def get(self, key: str, default: str = "") -> str:
        return self.settings.get(key.lower(), default)

    def values(self, key: str) -> list[str]:
        """A setting that is a comma-separated list."""
        return [value for value in self.get(key).split(",") if value]

    @property
    def cluster_name(self) -> str:
        return self.get("ClusterName").lower()

    @property
    def slurm_user(self) -> str:
        return self.get("SlurmUser", "root")

    @property
    def message_timeout(self) -> int:
        value = self.get("MessageTimeout")
        return int(value) if value.isdecimal() else 10

    @property
    def prolog_timeout(self) -> int:
        """0 for none."""
        value = self.get("PrologTimeout") or self.get("PrologEpilogTimeout")
        return int(value) if value.isdecimal() else 0

    @property
    def slurmd_port(self) -> int:
        return int(self.get("SlurmdPort", "6818"))


def written_version(version: Version) -> str:
    return f"{version[0]}.{version[1]:02}"
