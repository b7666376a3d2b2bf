"""The worker's TaskProlog and TaskEpilog. Each runs as the job's user, and ends by running the site's own."""

import shlex
from pathlib import PurePath

from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.settings import HOME, PROGRAM
from slurm_tpu.worker.stepd_conf import Scripts

# With -p, bash runs nothing from the job's environment. Unlike dash, it passes exported functions such as
# `module` on to the site's script.
_SHELL = "#!/bin/bash -p"
# Slurm waits for a TaskEpilog without limit, and tells nobody of the task's end until then. The job's
# environment is left out, as it may suit another Python. Slurm runs the epilogs of a host's tasks one after
# another, so only the first eight tasks are checked: no host has more chips for them to use.
_CHECK_CHIPS = f"""\
[ "$SLURM_LOCALID" -ge 8 ] 2>/dev/null ||
(cd {HOME} && exec /usr/bin/env -i SLURM_JOB_ID="$SLURM_JOB_ID" STEPD_PID=$PPID \\
    /usr/bin/timeout -s KILL 20 {PROGRAM} task-ended) </dev/null >/dev/null 2>&1"""


def write(
    machine: Machine, sites: Scripts, *, slurm_conf: str, zone: str, with_prolog: bool, check_chips: bool
) -> Scripts:
    """Returns the scripts that slurmstepd is to run."""

    def script(name: str, lines: list[str], then: str) -> str:
        last = f"exec {shlex.quote(str(PurePath(slurm_conf).parent / then))}" if then else "exit 0"
        text = "\n".join([_SHELL, f"export SLURM_CONF={shlex.quote(slurm_conf)}", *lines, last, ""])
        if machine.read(path := f"{HOME}/{name}") != text:
            machine.write(path, text, 0o755)
        return path

    # Slurm gives each task the SLURM_CONF of its slurmstepd, which may be ours.
    variables = {"SLURM_CONF": slurm_conf}
    if zone:
        variables |= {"SLURM_TPU_ZONE": zone, "SLURM_TPU_REGION": zone.rpartition("-")[0]}
    exports = [f"echo {shlex.quote(f'export {name}={value}')}" for name, value in variables.items()]
    prolog = script("task-prolog", exports, sites.prolog) if with_prolog else sites.prolog
    epilog = script("task-epilog", [_CHECK_CHIPS], sites.epilog) if check_chips else sites.epilog
    return Scripts(prolog, epilog)
