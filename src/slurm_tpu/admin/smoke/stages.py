"""The stages of a smoke test, and what a failure in each most likely needs."""

import re
from dataclasses import dataclass
from enum import Enum
from typing import Literal


class Stage(Enum):
    """In order."""

    SUBMIT = "submit"
    ALLOCATE = "allocate"
    REQUEST = "request"
    CREATE = "create"
    BOOT = "boot"
    JOB = "job"
    DELETE = "delete"


Status = Literal["ok", "failed", "interrupted", "skipped"]


@dataclass(frozen=True)
class Result:
    """The fields are the keys of a stage in `smoke-test --json`."""

    name: str
    status: Status
    seconds: float | None = None
    detail: str = ""
    fix: str = ""


_SETUP = "run the script of `slurm-tpu setup` as an owner of the project"
_DOCTOR = "run `slurm-tpu doctor`"
_FIXES = {
    Stage.SUBMIT: "submit as someone who may use the partition: give --user, or sbatch's options after --",
    Stage.ALLOCATE: "`slurm-tpu why` and `slurm-tpu status` say what keeps the job from its nodes",
    Stage.REQUEST: f"see whether slurmctld ran the hook, in its log and in ours, and {_DOCTOR}",
    Stage.CREATE: f"{_DOCTOR}, and read Google's message in the log",
    Stage.BOOT: "check the route and the firewall between workers and controller, and their clocks",
    Stage.JOB: "check that workers reach each other, and have the site's Prolog, Epilog and plugins",
    Stage.DELETE: "it may still be billed: watch `slurm-tpu status`, and run `slurm-tpu cleanup`",
}
_BY_WORDS = (
    # A boot's report begins with the name of its stage.
    (Stage.BOOT, r"Python \d", "choose a runtime with Python 3.10 or later, or leave `runtime` out"),
    (Stage.BOOT, r"\bkey: |stage key", "let the controller reach slurmd's port, and check worker.key"),
    (Stage.BOOT, r"\bmounts: |stage mounts", "check the server's address, and its export to workers"),
    (Stage.BOOT, r"\bslurm: |stage slurm\b", "run `slurm-tpu bundle --upload`, and let workers read it"),
    (Stage.BOOT, r"\bchips: ", "use the generation's own runtime, by leaving `runtime` out"),
    (Stage.BOOT, r"\bscript: |stage script", "correct worker.script or the pool's script"),
    (Stage.BOOT, r"\bcontroller: ", "put its address in worker.hosts, and open slurmctld's port"),
    (Stage.BOOT, r"\bidentity: ", "the metadata is not what slurm-tpu expects: please file this report"),
    (Stage.BOOT, r"Low RealMemory|Low CPUs|Low socket", "declare less in the pool's cpus or memory_mb"),
    (Stage.BOOT, r"failed to boot|did not register", _FIXES[Stage.BOOT]),
    (Stage.CREATE, r"\bquota in ", "ask Google for more quota in that zone, for this kind of capacity"),
    (Stage.CREATE, r"\bstockout in ", "try again later, add zones, or set wait_for_capacity"),
    (Stage.CREATE, r"no entitlement", "ask Google for access to this TPU type in that zone, or use another"),
    (Stage.CREATE, r"access denied", f"{_SETUP}, and check cloud.credentials"),
    (Stage.CREATE, r"invalid request", f"correct the pool's setting that Google names, and {_DOCTOR}"),
    (Stage.CREATE, r"could not be created", _FIXES[Stage.CREATE]),
    (Stage.CREATE, r"preempted", "Google took the slice back, which is no fault of the site's; try again"),
)  # fmt: skip


def diagnose(reached: Stage, why: str) -> tuple[Stage, str]:
    """The stage that failed, and the likely fix. It may be a later stage than the last poll had reached."""
    order = list(Stage)
    if reached not in (Stage.SUBMIT, Stage.DELETE):
        for stage, words, fix in _BY_WORDS:
            if re.search(words, why):
                return max(reached, stage, key=order.index), fix
    return reached, _FIXES[reached]
