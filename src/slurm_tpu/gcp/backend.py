"""The interface that each of Google's APIs implements to manage slices."""

import hashlib
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.core.cloud import CloudSlice, Listing, Progress, Ref
from slurm_tpu.core.faults import Fault

Report = Literal["failed", "slow", "warning"]
"""The guest attributes under `slurm-tpu/` that a worker writes: `STAGE: message`, `STAGE`, and a message."""


@dataclass(frozen=True)
class CreateRequest:
    """One slice to create."""

    ref: Ref
    pool: PoolConfig
    labels: Mapping[str, str]
    """The ownership labels."""
    metadata: Mapping[str, str]
    """The metadata that a worker needs to boot."""
    attempt: str
    """Seeds the request ids. A retry keeps it, so that Google can tell a retry from a new request."""
    wait: float = 0
    """How long the request may wait for capacity before it expires by itself. 0 fails at once."""
    begun: CloudSlice | None = None
    """The UNFINISHED slice that this request continues."""

    @property
    def zone(self) -> str:
        return self.ref.location.zone

    @property
    def all_labels(self) -> dict[str, str]:
        return {**self.pool.labels, **self.labels}

    @property
    def all_metadata(self) -> dict[str, str]:
        return {**self.pool.metadata, **self.metadata, "enable-guest-attributes": "TRUE"}

    def request_id(self, step: str) -> str:
        seed = "\n".join((self.attempt, self.zone, self.ref.name, step))
        return str(uuid.UUID(bytes=hashlib.sha256(seed.encode()).digest()[:16], version=4))


class Focus(NamedTuple):
    """What the caller knows to be in a zone, which lets a listing skip the other kinds of resource."""

    pools: Collection[PoolConfig]
    progress_only: bool = False
    """The caller asks only which slices are IN_TRANSITION. Others may be left out, and details be missing."""


class Worker(NamedTuple):
    slice: CloudSlice
    position: int
    """Its place in the slice's addresses."""


class Offer(NamedTuple):
    """Whether a zone offers a pool's accelerator and runtime, or the fault if the lookup failed."""

    accelerator: bool | Fault
    runtime: bool | Fault
    """The TPU API omits some runtimes that work, so there False is only worth a warning."""


class Backend(Protocol):
    """Each method sends its requests in batches, gives one result for each input, and never waits.

    A failure is a result, not an exception. A slice may take several steps to create or delete: one
    call starts the next step, and the caller comes back until the slice is ready or gone.
    """

    def list(self, zones: Mapping[str, Focus | None]) -> Listing:
        """Every slice in the zones, ours or not.

        With a focus, it may leave out what has no VM and is of a kind that the focus's pools do not make.
        """

    def get(self, refs: Sequence[Ref], *, queues: bool = True) -> Mapping[Ref, CloudSlice | Fault | None]:
        """None means that every part of the slice answered 404."""

    def create(self, requests: Sequence[CreateRequest]) -> Mapping[Ref, Progress]: ...

    def delete(self, slices: Sequence[CloudSlice]) -> Mapping[Ref, Progress]:
        """What is already gone counts as done."""

    def stop(self, slices: Sequence[CloudSlice]) -> Mapping[Ref, Progress]: ...

    def start(self, slices: Sequence[CloudSlice]) -> Mapping[Ref, Progress]: ...

    def poll(self, operations: Sequence[str]) -> Mapping[str, Progress]:
        """If a poll fails, the operation stays pending. If it can never be read, it ends as UNKNOWN."""

    def boot_reports(self, slices: Sequence[CloudSlice], kind: Report, most_calls: int) -> Mapping[Ref, str]:
        """The boot report of each slice whose workers have written one.

        If asking them all would take more than `most_calls` at once, a different sample is asked each time.
        """

    def guest_attribute(self, workers: Sequence[Worker], key: str) -> Sequence[str | Fault]:
        """What each worker has written under `slurm-tpu/KEY`. It is empty if the worker has written none."""

    def zones(self) -> Sequence[str] | Fault:
        """Every zone in which the project may have a slice."""

    def describe(self, found: CloudSlice) -> Mapping[str, Any] | Fault:
        """The cloud's own record of each part, by its name."""

    def permissions(self, pool: PoolConfig) -> Sequence[str]:
        """Project-level permissions only. Use of a service account or subnet may be granted elsewhere."""

    def offers(self, pool: PoolConfig, zone: str) -> Offer: ...
