"""A node, as Slurm reports it."""

from dataclasses import dataclass

from slurm_tpu.core.reasons import OURS, Code, Reason, from_slurm

RESUME_TIMEOUT = "ResumeTimeout reached"

PARKED = "127.0.0.2"
"""The address of a host that is powered down. Slurm would use its name, which does not resolve."""
PLACEHOLDER = "127.0.0.1"
"""The address of a host that we have seen Slurm ask for, until its worker has one."""

HEALTH_CHECKS = ("NHC:",)
"""How the reasons of LBNL Node Health Check begin."""

# Reasons that slurmctld and slurmd give by themselves. They are about one VM, and end with it.
_SLURMS_OWN = (
    RESUME_TIMEOUT,
    "Not responding",
    "Node unexpectedly rebooted",
    "NO NETWORK ADDRESS FOUND",
    "POWER_DOWN_ASAP",
    "Reboot ASAP",
    "Prolog error",
    "Prolog/Epilog failure",
    "Epilog error",
    "Job env setup error",
    "Kill task failed",
    "batch job complete failure",
    "Duplicate jobid",
    "SlurmdSpoolDir is full",
    "switch_g_job_postfini failed",
    "Cannot collect energy data",
    "Could not unpack gres data",
    "Bad core count",
    "CoreSpec differ",
    "Low RealMemory",
    "Low CPUs",
    "Low socket",
    "Low TmpDisk",
    "gres/",
)
# `scontrol reboot` appends these to whatever reason it was given.
_REBOOT_STAGES = ("reboot requested", "reboot issued", "reboot complete", "reboot timed out")


@dataclass(frozen=True)
class Host:
    """Exactly one of `off`, `starting`, `up` and `powering_down` holds."""

    name: str
    flags: frozenset[str]
    address: str
    reason: str = ""
    reason_at: float | None = None
    comment: str = ""
    port: int | None = None
    partitions: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    health_checks: tuple[str, ...] = HEALTH_CHECKS
    """How the reasons of the site's health checks begin."""
    extra: str = ""
    """Slurm's free-form field, in which we publish facts for researchers."""
    closed_partitions: tuple[str, ...] = ()
    """Those of its partitions that are not up."""

    @property
    def _powered_down(self) -> bool:
        """Slurm 22.05 drops the flag from a powered-down node that is told to power down again."""
        again = self.leaving and not self.addressed and not self.powering_up
        return again or "powered_down" in self.flags

    @property
    def off(self) -> bool:
        return self._powered_down and not self.starting and not self.powering_down

    @property
    def starting(self) -> bool:
        """Slurm wants it, and its slurmd has not registered."""
        asked = self._powered_down and (self.allocated or "power_up" in self.flags)
        return (asked or self.powering_up) and not self.powering_down

    @property
    def up(self) -> bool:
        return not (self._powered_down or self.powering_up or self.powering_down)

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
        return "drain" in self.flags or self.failing

    @property
    def failing(self) -> bool:
        """`state=fail`, which keeps jobs away as a drain does."""
        return "fail" in self.flags

    @property
    def rebooting(self) -> bool:
        return "reboot_requested" in self.flags or "reboot_issued" in self.flags

    @property
    def wrongly_not_responding(self) -> bool:
        """`resume` and `undrain` leave this flag on a powered-down node, and no ping clears it."""
        return "not_responding" in self.flags and self.off and self.takes_jobs

    @property
    def accepts_idle(self) -> bool:
        """Whether Slurm would take `state=idle` for it."""
        return not (self.allocated or self.rebooting or "invalid_reg" in self.flags)

    @property
    def free(self) -> bool:
        """Nothing that Slurm shows keeps a job from starting on it."""
        set_aside = self.leaving or self.rebooting or not self.flags.isdisjoint(("reserved", "maintenance"))
        return self.takes_jobs and not (self.busy or self.starting or set_aside)

    @property
    def note(self) -> Reason | None:
        """Our part of its comment."""
        return from_slurm(self.comment)

    @property
    def our_reason(self) -> Reason | None:
        return from_slurm(self.reason) if self.reason.startswith(OURS) else None

    def has_reason(self, code: Code) -> bool:
        return self.our_reason is not None and self.our_reason.code is code

    @property
    def takes_jobs(self) -> bool:
        return not (self.down or self.drained or self.powering_down)

    @property
    def addressed(self) -> bool:
        """Slurm forgets the address at power-down, so this tells an old request from a new one."""
        return self.address not in (self.name, PARKED)

    @property
    def drained_until_deleted(self) -> bool:
        return self.drained and self.has_reason(Code.UNTIL_DELETED)

    @property
    def drained_by_us(self) -> bool:
        return self.drained and not self.leaving and self.reason.startswith(OURS)

    @property
    def drained_by_slurm(self) -> bool:
        return self.drained and not self.leaving and self._has_the_vms_reason

    @property
    def drained_by_admin(self) -> bool:
        """The drain of `power_down_asap` does not count: it ends with the power-down."""
        return (self.drained or (self.down and self.off)) and not self.leaving and self.has_admins_reason

    @property
    def has_admins_reason(self) -> bool:
        return not (self.reason.startswith(OURS) or self._has_the_vms_reason)

    @property
    def _has_the_vms_reason(self) -> bool:
        """Slurm, a health check or a reboot gave it, so a new VM puts it right."""
        reboot = self.rebooting or self.reason.endswith(_REBOOT_STAGES)
        return not self.failing and (reboot or self.reason.startswith((*_SLURMS_OWN, *self.health_checks)))

    @property
    def released(self) -> bool:
        """Slurm is done with it, and will give it no job until we resume it."""
        broken = self.off and (self.down or self.drained_by_slurm) and not self.drained_by_admin
        return self.powering_down or (self.off and self.drained_until_deleted) or broken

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
