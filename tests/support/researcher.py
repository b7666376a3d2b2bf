"""A user of a lab who is not root, and who can read neither its config nor its state directory."""

import json
import os
import subprocess
import sys

NOBODY = 65534
# The checkout and Python may be in a home directory that only root can enter.
_SLURM_TPU = """
import os, slurm_tpu.cli.commands.pools, slurm_tpu.cli.commands.why, slurm_tpu.cli.main
if os.geteuid() == 0:
    os.setgroups([]), os.setgid({uid}), os.setuid({uid})
slurm_tpu.cli.main.main()
"""


class Researcher:
    """Where the tests do not run as root, this is their own user, with a config that is empty."""

    def __init__(self, lab, uid=NOBODY):
        self.lab, self._slurm_tpu = lab, _SLURM_TPU.format(uid=uid)
        self._become = {"user": uid, "group": uid, "extra_groups": []} if os.geteuid() == 0 else {}
        lab.work.chmod(0o777)
        lab.cluster.config.chmod(0o600)
        (lab.dir / "state").chmod(0o700)

    def attempt(self, *command):
        ours = command[0] == "slurm-tpu"
        return subprocess.run(
            list(map(str, (sys.executable, "-c", self._slurm_tpu, *command[1:]) if ours else command)),
            env=self.lab.environ | {"SLURM_TPU_CONFIG": os.devnull},
            cwd=self.lab.work,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
            **({} if ours else self._become),
        )

    def run(self, *command):
        done = self.attempt(*command)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def sbatch(self, *args, script):
        return int(self.run("sbatch", "--parsable", "--open-mode=append", "--wrap", script, *args))

    def hold_job(self, *args):
        """It runs until the lab's `finish`."""
        return self.sbatch(
            *args, script="echo started; until [ -e finish-$SLURM_JOB_ID ]; do sleep 0.2; done"
        )

    def why(self, job):
        return self.run("slurm-tpu", "why", job)

    def pools(self):
        return {it["name"]: it for it in json.loads(self.run("slurm-tpu", "pools", "--json"))["pools"]}
