"""The worker's TaskProlog. It runs as the job's user, and ends by running the site's own."""

import shlex
from pathlib import PurePath

from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.settings import HOME
from slurm_tpu.worker.stepd_conf import Scripts


def write(machine: Machine, sites: Scripts, *, slurm_conf: str, zone: str) -> Scripts:
    """Returns the scripts that slurmstepd is to run."""

    def script(name: str, lines: list[str], then: str) -> str:
        last = f"exec {shlex.quote(str(PurePath(slurm_conf).parent / then))}" if then else "exit 0"
        text = "\n".join(["#!/bin/sh", f"export SLURM_CONF={shlex.quote(slurm_conf)}", *lines, last, ""])
        if machine.read(path := f"{HOME}/{name}") != text:
            machine.write(path, text, 0o755)
        return path

    # Slurm gives each task the SLURM_CONF of its slurmstepd, which may be ours.
    variables = {"SLURM_CONF": slurm_conf}
    if zone:
        variables |= {"SLURM_TPU_ZONE": zone, "SLURM_TPU_REGION": zone.rpartition("-")[0]}
    exports = [f"echo {shlex.quote(f'export {name}={value}')}" for name, value in variables.items()]
    prolog = script("task-prolog", exports, sites.prolog)
    return Scripts(prolog, sites.epilog)
