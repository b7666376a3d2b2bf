"""Comparing the nodes that Slurm's files declare with each other, and with those that slurmctld runs with."""

from collections.abc import Collection

from slurm_tpu.core.hostlist import expand_if_valid
from slurm_tpu.core.site import Line
from slurm_tpu.slurm.daemon import Slurmctld

_HARDWARE = ("cpus", "realmemory", "gres", "features")


def nodes_differ(slurmctld: Slurmctld, lines: Collection[Line]) -> bool:
    """Whether slurmctld runs with other nodes than these. A node that the site has just added counts too."""
    present = [line for line in lines if line.get("state", "").upper() != "FUTURE"]
    return not node_names(present) <= slurmctld.configured_nodes() <= node_names(lines)


def node_names(lines: Collection[Line]) -> set[str]:
    return set(hardware(lines))


def hardware(lines: Collection[Line]) -> dict[str, tuple[str | None, ...]]:
    return {
        name: tuple(map(line.get, _HARDWARE)) for line in lines for name in expand_if_valid(line["nodename"])
    }
