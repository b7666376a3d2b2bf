"""What an API must do to hold slices."""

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
    """The ownership labels. The backend adds the pool's own labels."""
    metadata: Mapping[str, str]
    """What the worker's boot needs. The backend adds the pool's own metadata."""
    attempt: str
    """The same when this request is repeated, and new for a new one: the seed of its request ids."""
    wait: float = 0
    """How long the request may wait for capacity before it expires by itself. 0 fails at once."""
    begun: CloudSlice | None = None
    """The UNFINISHED slice that this request continues."""


class Offer(NamedTuple):
    """Whether each is there, or the fault that kept us from knowing."""

    accelerator: bool | Fault
    runtime: bool | Fault
    """The TPU API omits some runtimes that work, so there False is only worth a warning."""


class Backend(Protocol):
    """Each method sends its requests in batches, gives one result for each input, and never waits.

    A failure is a result, not an exception. A slice may take several steps to create or delete: one
    call starts the next step, and the caller comes back until the slice is ready or gone.
    """

    def list(self, zones: Collection[str], *, queues: bool = True) -> Listing:
        """Every slice in the zones, ours or not. Without `queues`, requests for capacity may be left out."""

    def get(self, refs: Sequence[Ref], *, queues: bool = True) -> Mapping[Ref, CloudSlice | Fault | None]:
        """None means that every part of the slice answered 404."""

    def create(self, requests: Sequence[CreateRequest]) -> Mapping[Ref, Progress]: ...

    def delete(self, slices: Sequence[CloudSlice]) -> Mapping[Ref, Progress]:
        """What is already gone counts as done."""

    def stop(self, slices: Sequence[CloudSlice]) -> Mapping[Ref, Progress]: ...

    def start(self, slices: Sequence[CloudSlice]) -> Mapping[Ref, Progress]: ...

    def poll(self, operations: Sequence[str]) -> Mapping[str, Progress]:
        """A poll with no answer leaves its operation under way. One that can have none ends as UNKNOWN."""

    def boot_reports(self, slices: Sequence[CloudSlice], kind: Report) -> Mapping[Ref, str]:
        """What the workers of each slice said of their boot, where any did."""

    def zones(self) -> Sequence[str] | Fault:
        """Every zone that the project can hold slices in."""

    def describe(self, found: CloudSlice) -> Mapping[str, Any] | Fault:
        """The cloud's own record of each part, by its name."""

    def permissions(self, pool: PoolConfig) -> Sequence[str]:
        """Those needed on the project. The use of a service account or subnet may be granted on it alone."""

    def offers(self, pool: PoolConfig, zone: str) -> Offer: ...
