"""Retrying cloud requests in interactive commands."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from slurm_tpu.cli.output import warn
from slurm_tpu.core.faults import Fault
from slurm_tpu.gcp.retry import INTERACTIVE, Retry


@dataclass(frozen=True)
class ReportingRetry(Retry):
    """A retry policy that says, once for each fault, why it waits: a silent minute looks like a hang."""

    within: float = INTERACTIVE.within
    told: set[str] = field(default_factory=set, compare=False)

    def pause(self, tries: int, faults: Iterable[Fault]) -> float:
        first, *rest = faults
        if str(first) not in self.told:
            self.told.add(str(first))
            warn(f"{first}; trying again")
        return super().pause(tries, [first, *rest])
