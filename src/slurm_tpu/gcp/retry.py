"""When to ask again."""

import random
from collections.abc import Iterable
from dataclasses import dataclass

from slurm_tpu.core.backoff import backoff
from slurm_tpu.core.faults import Cause, Fault


@dataclass(frozen=True)
class Retry:
    within: float
    """No try starts later than this many seconds after the first."""
    first_pause: float = 1
    longest_pause: float = 20

    def pause(self, tries: int, faults: Iterable[Fault]) -> float:
        pause = backoff(tries, self.first_pause, self.longest_pause, random.random())
        return max([pause, *(fault.retry_after or 0 for fault in faults)])


ONCE = Retry(within=0)
"""For a reconcile, which holds a lock and will come back anyway."""
INTERACTIVE = Retry(within=60)
"""For a command that an admin is waiting for."""


def is_transient(fault: Fault) -> bool:
    return fault.cause in (Cause.THROTTLED, Cause.UNKNOWN)
