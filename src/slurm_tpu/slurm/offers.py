"""The pools' partitions, as `sinfo` shows them to any user."""

import re
from typing import NamedTuple

from slurm_tpu.core.names import FEATURE, HOSTS_FEATURE
from slurm_tpu.slurm.programs import Programs
from slurm_tpu.slurm.reading import table

_FIELDS = ("PartitionName", "Available", "Size", "Time", "Groups", "Gres", "Features")


class Partition(NamedTuple):
    name: str
    state: str
    """`up`, `down`, `drain` or `inact`."""
    least_nodes: int
    most_nodes: int | None
    time_limit: str | None
    groups: tuple[str, ...]
    """Those who may use it, unless all may."""
    generation: str
    chips_per_host: int
    hosts: int
    """Of a slice."""

    def admits(self, nodes: int) -> bool:
        return self.least_nodes <= nodes <= (self.most_nodes or nodes)


def tpu_partitions(programs: Programs) -> dict[str, Partition]:
    """Those that have nodes of ours, in Slurm's order. A site may have some of its own among them."""
    found = {}
    for name, state, size, time, groups, gres, features in table(programs, "sinfo", _FIELDS, "--exact"):
        chips = re.search(r"\btpu:(\w+):([0-9]+)", gres)
        hosts = re.search(rf"{HOSTS_FEATURE}([0-9]+)", features)
        if chips and hosts and FEATURE in features.split(","):
            least, most = size.split("-")[0], size.split("-")[-1]
            found[name] = Partition(
                name,
                state,
                int(least) if least.isdecimal() else 1,
                int(most) if most.isdecimal() else None,
                None if time == "infinite" else time,
                () if groups == "all" else tuple(groups.split(",")),
                generation=chips[1],
                chips_per_host=int(chips[2]),
                hosts=int(hosts[1]),
            )
    return found
