"""A node, as Slurm reports it."""

from dataclasses import dataclass

from slurm_tpu.core.text import printable

OURS = "slurm-tpu: "
"""How every reason and comment that we give to Slurm begins."""
HELD = OURS + "held: "
"""Our drain on a released host, which keeps jobs away until its slice is really gone."""
PREEMPTION_NOTICE = OURS + "preemption notice"
"""The reason with which a worker downs its own node."""
RESUME_TIMEOUT = "ResumeTimeout reached"

PLACEHOLDER = "127.0.0.1"
"""The address of a host that has none yet. slurmctld freezes on a name that does not resolve."""

# Reasons that Slurm gives by itself. They are about one VM, and end with it.
_SLURMS_OWN = (
    RESUME_TIMEOUT,
    "Not responding",
    "Node unexpectedly rebooted",
    "POWER_DOWN_ASAP",
    "Prolog error",
    "Epilog error",
    "Kill task failed",
    "batch job complete failure",
    "Duplicate jobid",
    "SlurmdSpoolDir is full",
    "Low RealMemory",
    "Low CPUs",
    "Low socket",
    "Low TmpDisk",
    "gres/",
)


def for_slurm(text: str) -> str:
    """Text as Slurm will show it again: one line, not too long, and with no quote for `scontrol` to eat."""
    return printable(text)[:600].replace('"', "'").strip()


@dataclass(frozen=True)
class Host:
    """Exactly one of `off`, `starting`, `up` and `powering_down` holds."""

    name: str
    flags: frozenset[str]
    address: str
    reason: str = ""
    reason_at: float | None = None
    comment: str = ""
    port: int = 6818
    partitions: tuple[str, ...] = ()

    @property
    def off(self) -> bool:
        return "powered_down" in self.flags and not self.starting and not self.powering_down

    @property
    def starting(self) -> bool:
        """Slurm wants it, and its slurmd has not registered."""
        asked = "powered_down" in self.flags and (self.allocated or "power_up" in self.flags)
        return (asked or self.powering_up) and not self.powering_down

    @property
    def up(self) -> bool:
        return self.flags.isdisjoint(("powered_down", "powering_up", "powering_down"))

    @property
    def powering_down(self) -> bool:
        return "powering_down" in self.flags

    @property
    def powering_up(self) -> bool:
        """ResumeProgram has been called. A slurmd that boots before then never counts as resumed."""
        return "powering_up" in self.flags

    @property
    def active(self) -> bool:
        return self.up or self.starting

    @property
    def leaving(self) -> bool:
        """It will be powered down as soon as it is idle."""
        return "power_down" in self.flags and not self.powering_down

    @property
    def allocated(self) -> bool:
        return "allocated" in self.flags or "mixed" in self.flags

    @property
    def busy(self) -> bool:
        return self.allocated or "completing" in self.flags

    @property
    def down(self) -> bool:
        return "down" in self.flags or "invalid_reg" in self.flags

    @property
    def drained(self) -> bool:
        return "drain" in self.flags

    @property
    def takes_jobs(self) -> bool:
        return not (self.down or self.drained or self.powering_down)

    @property
    def addressed(self) -> bool:
        """Slurm forgets the address at power-down, so this tells an old request from a new one."""
        return self.address != self.name

    @property
    def held(self) -> bool:
        return self.drained and self.reason.startswith(HELD)

    @property
    def drained_by_us(self) -> bool:
        return self.drained and not self.leaving and self.reason.startswith(OURS)

    @property
    def drained_by_slurm(self) -> bool:
        return self.drained and not self.leaving and self.reason.startswith(_SLURMS_OWN)

    @property
    def drained_by_admin(self) -> bool:
        """The drain of `power_down_asap` does not count: it ends with the power-down."""
        return (self.drained or (self.down and self.off)) and not self.leaving and self.has_admins_reason

    @property
    def has_admins_reason(self) -> bool:
        return not self.reason.startswith((OURS, *_SLURMS_OWN))

    @property
    def released(self) -> bool:
        """Slurm is done with it, and will give it no job until we hand it back."""
        broken = self.off and (self.down or self.drained_by_slurm) and not self.drained_by_admin
        return self.powering_down or (self.off and self.held) or broken

    @property
    def state(self) -> str:
        """One word for people."""
        for word, applies in (
            ("powering-down", self.powering_down),
            ("down", self.down),
            ("powering-up", self.starting),
            ("completing", "completing" in self.flags),
            ("allocated", self.allocated),
            ("drained", self.drained),
            ("powered-down", self.off),
        ):
            if applies:
                return word
        return "idle"
