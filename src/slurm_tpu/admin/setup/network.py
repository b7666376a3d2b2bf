"""The part of the script for the network's admin: Shared VPC, Private Google Access and the firewall."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slurm_tpu.admin.setup.project import grant
from slurm_tpu.admin.setup.shell import Code, command, comment, quoted
from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import Error
from slurm_tpu.core.site import Site
from slurm_tpu.gcp.links import last_segment, parse_link, region_of

PRIVATE_RANGES = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
EPHEMERAL_PORTS = "32768-60999"
"""Where Linux lets `srun` listen when slurm.conf has no SrunPortRange."""
_NFS_PORT = "2049"
_WORKERS = Code('"$workers"')
_TPU_AGENT = Code('"service-$number@gcp-sa-tpu.iam.gserviceaccount.com"')
_INSTANCE_GROUPS_AGENT = Code('"$number@cloudservices.gserviceaccount.com"')


class Subnet(NamedTuple):
    project: str
    region: str
    name: str


def subnets(config: Config) -> dict[Subnet, list[PoolConfig]]:
    """Each with the pools that use it."""
    found: dict[Subnet, list[PoolConfig]] = {}
    for pool in config.pools.values():
        # A network that makes its own subnets gives them its name.
        named = pool.network.subnetwork or pool.network.network or "default"
        links = filter(None, map(parse_link, (named, pool.network.network or "")))
        project = next((link.project for link in links if link.project), config.project)
        for region in dict.fromkeys(map(region_of, pool.zones)):
            found.setdefault(Subnet(project, region, last_segment(named)), []).append(pool)
    return found


def network_steps(config: Config, site: Site, controller: str, ranges: Sequence[str]) -> Iterator[str]:
    for subnet, pools in subnets(config).items():
        where = {"project": Code('"$host"'), "region": subnet.region}
        yield comment(f"The subnet {subnet.name} in {subnet.region}.")
        yield f"host={quoted(subnet.project)}"
        for variable, field in (("network", "network.basename()"), ("workers", "ipCidrRange")):
            describe = "gcloud compute networks subnets describe"
            yield f"{variable}=$({command(describe, subnet.name, **where, format=f'value({field})')})"
        if subnet.project != config.project:
            yield from _shared_vpc(subnet, pools, controller)
        if not all(pool.network.external_ips for pool in pools):
            yield comment("Workers have no public address, and reach Google's APIs this way.")
            update = "gcloud compute networks subnets update --enable-private-ip-google-access"
            yield command(update, subnet.name, **where)
        yield from _firewall(config, site, subnet, pools, ",".join(ranges))


def ports_of_cluster(config: Config, site: Site) -> list[str]:
    """Those that workers connect to. Slurm's nodes pass messages on to each other, hence slurmd's."""
    ports = [
        _ports(site, "SlurmctldPort", "6817"),
        str(site.slurmd_port),
        _ports(site, "SrunPortRange", EPHEMERAL_PORTS),
    ]
    mounts = (mount for pool in config.pools.values() for mount in config.worker.mounts_with(pool.mounts))
    return ports + ([_NFS_PORT] if any(mount.type == "nfs" for mount in mounts) else [])


def _ports(site: Site, key: str, default: str) -> str:
    value = site.get(key, default)
    if not re.fullmatch(r"[0-9]{1,5}(-[0-9]{1,5})?", value):
        raise Error(f"{site.slurm_conf}: {key}={value} is not a port or a range of ports")
    return value


def _shared_vpc(subnet: Subnet, pools: list[PoolConfig], controller: str) -> Iterator[str]:
    yield comment("It is in a Shared VPC, to whose host project this one must be attached already.")
    if any(pool.api == "tpu" for pool in pools):
        yield grant('gcloud projects add-iam-policy-binding "$host"', to=_TPU_AGENT, role="tpu.xpnAgent")
    if any(pool.api == "compute" for pool in pools):
        on_subnet = 'gcloud compute networks subnets add-iam-policy-binding --project="$host"'
        for user in (controller, _INSTANCE_GROUPS_AGENT):
            yield grant(
                on_subnet,
                subnet.name,
                to=user,
                role="compute.networkUser",
                condition=None,
                region=subnet.region,
            )


def _firewall(
    config: Config, site: Site, subnet: Subnet, pools: list[PoolConfig], cluster: str
) -> Iterator[str]:
    tagged = all(pool.network.tags for pool in pools)
    tags = ",".join(dict.fromkeys(pool.network.tags[0] for pool in pools)) if tagged else ""
    digest = hashlib.sha256("/".join((config.project, config.cluster, *subnet)).encode()).hexdigest()[:6]
    name = f"slurm-tpu-{config.cluster[:24].rstrip('-')}-{digest}"

    def allow(purpose: str, tags: str, ports: str, source: str, to: str) -> str:
        return command(
            "allow", f"{name}-{purpose}", tags, allow=ports, source_ranges=source, destination_ranges=to
        )

    scope = "" if tagged else " With network.tags in each pool, this would open no other VM of the subnet."
    yield comment(f"Workers reach each other on any port, for job steps, the TPU runtime and JAX.{scope}")
    yield allow("workers", tags, "tcp,udp,icmp", _WORKERS, to=_WORKERS)
    yield comment("The cluster reaches slurmd's port, to deliver the key and to start jobs and steps.")
    yield allow("slurmd", tags, f"tcp:{site.slurmd_port}", cluster, to=_WORKERS)
    yield comment("Workers reach slurmctld, other nodes, srun and NFS, where those are in this network.")
    yield allow(
        "cluster", "", ",".join(f"tcp:{it}" for it in ports_of_cluster(config, site)), _WORKERS, to=cluster
    )
