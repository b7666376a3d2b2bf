"""Checks of the site's cluster that `apply` and `doctor` share."""

from collections.abc import Collection, Mapping

from slurm_tpu.core.errors import Problem
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.hostlist import expand_if_valid, fold
from slurm_tpu.core.site import Site


def partitions_taking_our_nodes(
    fleet: Fleet, site: Site, live: Mapping[str, Collection[str]] | None = None
) -> list[Problem]:
    """A problem for each of the site's own partitions that includes a pool's nodes.

    `live` is each partition's nodes as slurmctld shows them, which reveals the members of a NodeSet.
    """
    ours = fleet.slices_by_host
    members = {name: set(nodes) for name, nodes in (live or {}).items()}
    for line in site.partitions:
        nodes = line.get("nodes", "")
        declared = ours if nodes.upper() == "ALL" else expand_if_valid(nodes)
        members.setdefault(line["partitionname"], set()).update(declared)
    return [
        Problem(
            f"partition {name} takes in {_some(taken)}, so any job in it could start a TPU",
            _fix(nodes - set(taken)),
        )
        for name, nodes in members.items()
        if name not in fleet.pools and (taken := [host for host in ours if host in nodes])
    ]


def _fix(theirs: set[str]) -> str:
    return f"write Nodes={fold(sorted(theirs))}" if theirs else "list only the site's own nodes in its Nodes="


def _some(hosts: list[str], most: int = 16) -> str:
    return fold(hosts[:most]) + (f" and {len(hosts) - most} more" if len(hosts) > most else "")
