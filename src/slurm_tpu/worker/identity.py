"""Which worker of its slice this host is, and where the others are."""

import re
import socket
from typing import NamedTuple

from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.metadata import Metadata
from slurm_tpu.worker.settings import Settings


class Identity(NamedTuple):
    name: str
    addresses: dict[str, str]
    """Of the slice's hosts, by Slurm name."""
    warning: str = ""


def identify(metadata: Metadata, settings: Settings) -> Identity:
    names, own = settings.node_names, metadata.get("network-interfaces/0/ip")
    if not own:
        raise Failure("the metadata gives this host no address")
    if settings.hosts == 1:
        return Identity(names[0], {names[0]: own})
    tpu_env = dict(re.findall(r"^(\w+): *'?(.*?)'? *$", metadata.get("attributes/tpu-env"), re.MULTILINE))
    number = _number(metadata.get("attributes/agent-worker-number"), tpu_env, settings.hosts)
    listed = metadata.get("attributes/worker-network-endpoints") or tpu_env.get("TPU_WORKER_HOSTNAMES", "")
    # NAME:ID:ADDRESS from the TPU API, a bare host name from Compute Engine.
    peers = [peer.rpartition(":")[2] for peer in listed.replace(",", " ").split()]
    if len(peers) != settings.hosts:
        raise Failure(f"the metadata lists {len(peers)} workers, but the accelerator has {settings.hosts}")
    addresses = [resolve(peer) for peer in peers]
    if addresses[number].startswith("127."):  # An image may map its own name to loopback.
        addresses[number] = own
    if addresses[number] != own:
        raise Failure(f"this host, {own}, is worker {number}, but the metadata lists {peers[number]} there")
    vm, warning = metadata.get("name"), ""
    if (named := re.search(rf"-{re.escape(settings.slice)}-(\d+)$", vm)) and int(named[1]) != number:
        warning = f"VM {vm} is TPU worker {number}, so it joined as {names[number]}"
    return Identity(names[number], dict(zip(names, addresses, strict=True)), warning)


def zone(metadata: Metadata) -> str:
    """The metadata has it as `projects/NUMBER/zones/ZONE`."""
    return metadata.get("zone").rpartition("/")[2]


def resolve(name: str) -> str:
    try:
        return socket.gethostbyname(name)
    except OSError:
        raise Failure(f"{name} does not resolve; give its address in worker.hosts") from None


def _number(agent_number: str, tpu_env: dict[str, str], hosts: int) -> int:
    """libtpu goes by tpu-env, so that comes first."""
    text = tpu_env.get("TPU_WORKER_ID") or tpu_env.get("WORKER_ID") or agent_number
    if not text.isdecimal() or int(text) >= hosts:
        raise Failure(f"the metadata's worker number is {text!r}, not one of 0 to {hosts - 1}")
    return int(text)
