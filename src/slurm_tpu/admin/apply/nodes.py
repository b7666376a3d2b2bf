"""Comparing the nodes that Slurm's files declare with each other, and with those that slurmctld runs with."""

from collections.abc import Collection
from contextlib import suppress

from slurm_tpu.core.errors import Error
from slurm_tpu.core.hostlist import expand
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
    nodes: dict[str, tuple[str | None, ...]] = {}
    for line in lines:
        with suppress(Error):  # Whether the site's own lines are valid is for Slurm to say.
            nodes |= dict.fromkeys(expand(line["nodename"]), tuple(map(line.get, _HARDWARE)))
    return nodes
