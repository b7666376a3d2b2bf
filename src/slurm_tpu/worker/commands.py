"""Commands for jobs. A job inherits the login node's PATH, which may not include the workers' Slurm."""

import os

from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.settings import HOME

_FOLDER = "/usr/local/bin"
_SLURM = ("sacct", "salloc", "sbatch", "sbcast", "scancel", "scontrol", "sinfo", "squeue", "srun", "sstat")
_PROGRAM = """\
#!/usr/bin/python3 -IS
import sys
sys.path.insert(0, {home!r})
from slurm_tpu.worker.launch import main
main(sys.argv[1:], {bin_dir!r})
"""


def install(machine: Machine, prefix: str) -> str:
    """Keeps whatever the site has put there. Returns a warning, or nothing."""
    try:
        if not machine.which("slurm-tpu"):
            machine.write(f"{_FOLDER}/slurm-tpu", _PROGRAM.format(home=HOME, bin_dir=f"{prefix}/bin"), 0o755)
        for name in _SLURM:
            ours, link = machine.which(f"{prefix}/bin/{name}"), machine.path(f"{_FOLDER}/{name}")
            if ours and ours != machine.which(name) and not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(machine.path(ours))
    except OSError as error:
        return f"jobs may lack `slurm-tpu run` or `srun`, since {_FOLDER} cannot be written: {error.strerror}"
    return ""
