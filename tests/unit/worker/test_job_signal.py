from signal import SIGHUP, SIGINT, SIGUSR1, SIGUSR2

import pytest

from slurm_tpu.worker.job_signal import Request, requested

WRAP = "#!/bin/sh\n# This script was created by sbatch --wrap.\n\n"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("#SBATCH --signal=USR1@90", Request(SIGUSR1)),
        ("#SBATCH -N4 --signal 'B:sigusr2'  # --signal=HUP", Request(SIGUSR2, script_only=True)),
        ("#SBATCH --sig=RB:2@0\r", Request(SIGINT, script_only=True)),
        ("#SBATCH\t--signal=R:HUP", Request(SIGHUP)),
        ("#SBATCH --signal=HUP\n\n  # later\n#SBATCH --signal=USR1", Request(SIGUSR1)),
        ("#SBATCH --comment=it's\n#SBATCH --signal=USR1", Request(SIGUSR1)),
        ("module load jax\n#SBATCH --signal=USR1", None),
        ("##SBATCH --signal=USR1\n #SBATCH --signal=USR1", None),
        ("#SBATCH --signal=KILL", None),
        ("#SBATCH --signal=STOP", None),
        ("#SBATCH --signal=99", None),
        ("#SBATCH --signal=$(reboot)", None),
        ("#SBATCH --signal", None),
    ],
)
def test_a_script_is_read_as_sbatch_reads_it(lines, expected):
    assert requested("", "", {}, f"#!/bin/bash\n{lines}\nsrun train\n") == expected


@pytest.mark.parametrize(
    ("line", "environ", "number"),
    [
        ("sbatch --signal=USR1 job.sh", {"SBATCH_SIGNAL": "USR2"}, SIGUSR1),
        ("sbatch -J job.sh --signal USR1 ./job.sh", {}, SIGUSR1),
        ("sbatch job.sh", {"SBATCH_SIGNAL": "USR2"}, SIGUSR2),
        ("sbatch job.sh --signal=USR1", {"SLURM_SIGNAL": "USR2"}, SIGHUP),
    ],
)
def test_the_command_line_comes_before_the_environment_and_that_before_the_script(line, environ, number):
    assert requested(line, "/home/ada/job.sh", environ, "#!/bin/sh\n#SBATCH --signal=HUP\n") == Request(
        number
    )


def test_a_wrapped_commands_options_are_not_the_jobs():
    command = "timeout --signal=INT 1h train"
    assert requested(f"sbatch --wrap {command}", "", {}, f"{WRAP}{command}\n") is None
    assert requested(f"sbatch --signal=USR1 --wrap={command}", "", {}, f"{WRAP}{command}\n") == Request(
        SIGUSR1
    )


def test_srun_has_a_command_line_and_a_variable_of_its_own():
    assert requested("srun --signal=USR1 train --signal=INT", "train", {}, "") == Request(SIGUSR1)
    assert requested("", "train", {"SBATCH_SIGNAL": "HUP", "SLURM_SIGNAL": "USR2"}, "") == Request(SIGUSR2)
