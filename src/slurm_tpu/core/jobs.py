"""A job, as Slurm reports it."""

import re
from dataclasses import dataclass

_HOLDS_HOSTS = ("CONFIGURING", "RUNNING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "COMPLETING")
_LACK_OF_NODES = ("Resources", "Nodes required for job are DOWN", "ReqNodeNotAvail, UnavailableNodes")


@dataclass(frozen=True)
class Job:
    id: str
    """As people and `scontrol update` write it: `7`, `7_3` for one task of an array, or `7_[4-9]` for
    its tasks that have not started."""
    state: str
    hosts: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()
    number: int = 0
    """Unique even among the tasks of an array."""
    batch: bool = True
    may_requeue: bool = True
    restarts: int = 0
    eligible_at: float | None = None
    started_at: float | None = None
    ended_at: float | None = None
    """Until the job has ended, this is when its time limit would."""
    user: str = ""
    account: str = ""
    reason: str = ""
    admin_comment: str = ""
    dependency: str = ""
    """As Slurm shows it, such as `afterok:7(unfulfilled)`. Slurm drops the parts that are fulfilled."""
    node_count: int = 1
    required_hosts: tuple[str, ...] = ()
    excluded_hosts: tuple[str, ...] = ()
    """Read only for a job that waits for nodes."""
    reservation: str = ""

    @property
    def task_ranges(self) -> list[range]:
        """The tasks of an array that this stands for."""
        ranges = re.findall(r"(\d+)(?:-(\d+))?(?::(\d+))?", self.id.partition("_")[2].partition("%")[0])
        return [range(int(low), int(high or low) + 1, int(step or 1)) for low, high, step in ranges]

    @property
    def tasks(self) -> int:
        return sum(map(len, self.task_ranges)) or 1

    @property
    def lacks_nodes(self) -> bool:
        """Slurm would start it now, if it found nodes."""
        return self.pending and self.reason.startswith(_LACK_OF_NODES)

    @property
    def pending(self) -> bool:
        return self.state == "PENDING"

    @property
    def held(self) -> bool:
        return self.pending and self.reason.startswith("JobHeld")

    @property
    def configuring(self) -> bool:
        """It has its hosts, and waits for them to boot."""
        return self.state == "CONFIGURING"

    @property
    def holds_hosts(self) -> bool:
        return self.state in _HOLDS_HOSTS

    @property
    def ended(self) -> bool:
        return not (self.pending or self.holds_hosts or self.state.startswith("REQUEUE"))

    @property
    def crashed(self) -> bool:
        return self.state in ("FAILED", "NODE_FAIL")

    def ended_since(self, time: float) -> bool:
        return self.ended and self.ended_at is not None and self.ended_at >= time
