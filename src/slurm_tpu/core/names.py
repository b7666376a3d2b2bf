"""What a slice is called in Slurm and in the cloud, and the labels that make it ours."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Container, Mapping
from typing import NamedTuple

CLUSTER_LABEL = "slurm-tpu-cluster"
POOL_LABEL = "slurm-tpu-pool"
SLICE_LABEL = "slurm-tpu-slice"
CONTROLLER_LABEL = "slurm-tpu-controller"
SPEC_LABEL = "slurm-tpu-spec"

FEATURE = "slurm-tpu"
"""Every node of ours has this Slurm feature, so that it can be told without the config."""
HOSTS_FEATURE = "slurm-tpu-hosts-"
"""Followed by the number of hosts in the node's slice."""

LONGEST_NAME = 63
"""Of a resource in the cloud, and of a host."""

_NUMBER = re.compile(r"0|[1-9][0-9]{0,8}")


class SliceId(NamedTuple):
    pool: str
    number: int

    def __str__(self) -> str:
        return f"{self.pool}-{self.number}"

    @classmethod
    def parse(cls, text: str) -> SliceId | None:
        pool, _, number = text.rpartition("-")
        return cls(pool, int(number)) if pool and _NUMBER.fullmatch(number) else None

    def cloud_name(self, cluster: str) -> str:
        return f"{cluster}-{self}"

    def host_names(self, hosts: int) -> tuple[str, ...]:
        """Slurm's names for the hosts, in worker order."""
        name = str(self)
        return (name,) if hosts == 1 else tuple(f"{name}-{worker}" for worker in range(hosts))


def readings(name: str, cluster: str = "") -> list[SliceId]:
    """The slices that the name could mean, the likeliest first.

    It may be a slice's name in Slurm or in the cloud, or either of those with a host's number after it.
    """
    own = [it for it in map(SliceId.parse, (name, name.removeprefix(f"{cluster}-"))) if it]
    return [it for it in dict.fromkeys([*own, *(SliceId.parse(it.pool) for it in own)]) if it]


def slices_named(name: str, known: Container[SliceId], cluster: str = "") -> list[SliceId]:
    return [it for it in readings(name, cluster) if it in known]


def slice_of_node(name: str, features: Collection[str]) -> SliceId | None:
    """Which slice a node of Slurm's belongs to, if it is one of ours."""
    if FEATURE not in features:
        return None
    return SliceId.parse(name if f"{HOSTS_FEATURE}1" in features else name.rpartition("-")[0])


def controller_label(slurm_cluster: str, primary_host: str) -> str:
    """Tells a controller from its clone. It is stored on live slices, so it may never change."""
    return hashlib.sha256(f"{slurm_cluster.lower()}\n{primary_host.lower()}".encode()).hexdigest()[:16]


def labeled_slice(labels: Mapping[str, str], cluster: str) -> SliceId | None:
    """The slice that the labels name, if they are this cluster's whole ownership labels."""
    pool, number = labels.get(POOL_LABEL), labels.get(SLICE_LABEL, "")
    if labels.get(CLUSTER_LABEL) != cluster or not pool or not _NUMBER.fullmatch(number):
        return None
    return SliceId(pool, int(number))
