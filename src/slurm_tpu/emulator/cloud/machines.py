"""Emulated workers, their addresses, and the interface that boots and halts them."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network
from random import Random
from typing import Protocol

LOCAL_RANGES = ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "198.18.0.0/15")


@dataclass(frozen=True)
class Worker:
    """One VM of a slice. `number` is its TPU worker id, and `metadata` its `instance/attributes/`."""

    slice_name: str
    zone: str
    number: int
    count: int
    address: str
    labels: Mapping[str, str] = field(hash=False)
    metadata: Mapping[str, str] = field(hash=False, repr=False)
    api: str
    vm_name: str


class Machines(Protocol):
    """The methods are called with the cloud's lock held, so they must return at once."""

    def boot(self, workers: Sequence[Worker]) -> None: ...

    def halt(self, workers: Sequence[Worker]) -> None: ...

    def give_notice(self, workers: Sequence[Worker]) -> None:
        """Their metadata's `preempted` becomes TRUE."""

    def shut_down(self, workers: Sequence[Worker]) -> None:
        """They get the ACPI signal that begins a shutdown. `halt` follows."""


class Addresses:
    """Hands out the lowest free addresses, so that those of a deleted slice soon belong to another."""

    def __init__(self, address_range: str, random: Random) -> None:
        network = IPv4Network(address_range)
        if not any(network.subnet_of(IPv4Network(allowed)) for allowed in LOCAL_RANGES):
            raise ValueError(f"address_range must be loopback or private, not {address_range}")
        self._random = random
        self._freed: list[int] = []
        # The first host is left for a gateway.
        first, end = int(network.network_address) + 2, int(network.broadcast_address)
        self._unused = range(first, end)

    def take(self, count: int) -> list[str] | None:
        """Never in ascending order: a client that sorts addresses must get the workers wrong."""
        if count > len(self._freed) + len(self._unused):
            return None
        numbers = [heapq.heappop(self._freed) for _ in range(min(count, len(self._freed)))]
        fresh = count - len(numbers)
        numbers += self._unused[:fresh]
        self._unused = self._unused[fresh:]
        return [str(IPv4Address(number)) for number in disorder(numbers, self._random)]

    def free(self, addresses: Iterable[str]) -> None:
        for address in addresses:
            heapq.heappush(self._freed, int(IPv4Address(address)))


def disorder(numbers: Sequence[int], random: Random) -> list[int]:
    shuffled = random.sample(numbers, len(numbers))
    return shuffled[::-1] if shuffled == sorted(shuffled) else shuffled
