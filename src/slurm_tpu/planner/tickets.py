"""Which workers may be given the cluster's key.

Once a job has run on a host, whatever answers there may be the job's. So a create request issues a ticket,
each worker's part of it is spent before the key is sent, and nothing ever restores one. No ticket, no key.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from slurm_tpu.core.cloud import CloudSlice, Location, Phase
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.core.fleet import Pool
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.names import SliceId

_NOT_BUILT = (Phase.UNFINISHED, Phase.QUEUED, Phase.CREATING)
_ON_FIRST_BOOT = (Phase.CREATING, Phase.READY, Phase.REPAIRING)


@dataclass(frozen=True)
class Ticket:
    slice: SliceId
    nonce: str
    """It is in the create request's metadata, so an older VM of the same name cannot know it."""
    location: Location
    port: int
    workers: int
    unspent: frozenset[int]
    """The workers that have not been sent the key, by their place in the slice's addresses."""
    expires_at: float
    addresses: tuple[str, ...] = ()

    @property
    def endpoints(self) -> dict[int, tuple[str, int]]:
        """Where the workers that are owed the key will listen."""
        return {it: (self.addresses[it], self.port) for it in sorted(self.unspent) if self.addresses}


def review(
    ticket: Ticket, pool: Pool | None, hosts: Sequence[Host], found: CloudSlice | None, now: float
) -> Ticket | None:
    """The ticket as it now stands, or None if it is void. `found` is None if nothing is known."""
    if pool is None or not ticket.unspent or now >= ticket.expires_at:
        return None
    if sum(host.up for host in hosts) > ticket.workers - len(ticket.unspent):
        return None  # A slurmd has joined with a key of its own, and may have run jobs.
    if found and found.phase in _NOT_BUILT and not found.addresses:
        # It has no VM yet, so a later request may take it over and wait on.
        expiring = ticket.expires_at < now + pool.launch_timeout / 2
        expires_at = now + pool.launch_timeout if expiring else ticket.expires_at
        return replace(ticket, location=found.ref.location, expires_at=expires_at)
    # Slurm forgets a host's address at power-down, so a host that has none is of a later request.
    if not any(host.starting and host.addressed for host in hosts):
        return None
    if found is None:
        return ticket
    if found.phase not in _ON_FIRST_BOOT:
        return None
    addresses = found.addresses if len(found.addresses) == ticket.workers else ()
    return replace(ticket, location=found.ref.location, addresses=addresses)


class Claim(NamedTuple):
    """What a worker that has shown the ticket's nonce says of its guest attribute."""

    digest: str
    published: bool


class Verdict(Enum):
    CONFIRMED = "confirmed by guest attribute"
    UNCONFIRMED = "guest attributes are not available"
    NOT_YET = "its guest attribute does not confirm it"


def judge(claim: Claim, attribute: str | Fault) -> Verdict:
    """Whether what answers at a worker's address is that worker. Only its own VM can write its attribute."""
    if isinstance(attribute, Fault):
        passing = attribute.cause in (Cause.THROTTLED, Cause.UNKNOWN)
        return Verdict.NOT_YET if passing else Verdict.UNCONFIRMED
    if attribute or claim.published:
        return Verdict.CONFIRMED if attribute == claim.digest else Verdict.NOT_YET
    return Verdict.UNCONFIRMED
