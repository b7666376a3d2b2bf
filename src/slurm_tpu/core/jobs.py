"""A job, as Slurm reports it."""

from dataclasses import dataclass

_HOLDS_HOSTS = ("CONFIGURING", "RUNNING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "COMPLETING")


@dataclass(frozen=True)
class Job:
    id: str
    """As people and `scontrol update` write it: `7`, or `7_3` for one task of an array."""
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

    @property
    def pending(self) -> bool:
        return self.state == "PENDING"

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
