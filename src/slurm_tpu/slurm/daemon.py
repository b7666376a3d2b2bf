"""slurmctld, as the program that has to take new files."""

import re
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from slurm_tpu.core.batches import batched
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.programs import JOBS_AT_ONCE, Programs, SlurmError
from slurm_tpu.slurm.reading import table

PING_TIMEOUT = 5
_NODE = re.compile(r"^NodeName=(\S+) .*? State=(\S+)", re.MULTILINE)


class Slurmctld(Controller):
    def __init__(
        self, bin_dir: Path | None, restart_command: Sequence[str], environ: Mapping[str, str]
    ) -> None:
        super().__init__(Programs(bin_dir, environ))
        self.restart_command = restart_command
        self._bin_dir, self._environ = bin_dir, environ

    def answers(self) -> bool:
        """`scontrol reconfigure` may succeed and still be the end of slurmctld. Only this tells."""
        self.programs.find("scontrol")
        try:
            return " is UP" in self.programs.run("scontrol", "ping", check=False, timeout=PING_TIMEOUT)
        except SlurmError:
            return False

    def configured_nodes(self) -> set[str]:
        """Those that it read from its files, whether or not they are in a partition."""
        listed = self.programs.run("scontrol", "--all", "--oneliner", "show", "nodes")
        return {name for name, state in _NODE.findall(listed) if "DYNAMIC" not in state}

    def nodes_asked_for(self, partition: str) -> dict[str, int]:
        """For each job there that has not ended, the most nodes that it would take."""
        rows = table(self.programs, "squeue", ("JobID", "NumNodes", "MaxNodes"), f"--partition={partition}")
        return {job: max(map(int, re.findall(r"\d+", " ".join(counts))), default=0) for job, *counts in rows}

    def keep_on_one_switch(self, jobs: Sequence[str]) -> None:
        """Our job_submit.lua, once Slurm runs it, makes the limit last."""
        for batch in batched(jobs, JOBS_AT_ONCE):
            self.programs.run("scontrol", "update", f"jobid={','.join(batch)}", "switches=1")

    def check(self, slurm_conf: Path) -> None:
        """Slurm's commands read the whole config as they start, and refuse much of what slurmctld would."""
        elsewhere = Programs(self._bin_dir, {**self._environ, "SLURM_CONF": str(slurm_conf)})
        elsewhere.run("scontrol", "show", "hostnames", "node")

    def reconfigure(self, timeout: float) -> None:
        self.programs.run("scontrol", "reconfigure", timeout=timeout)

    def restart(self, timeout: float) -> None:
        name = shlex.join(self.restart_command)
        # The command may leave slurmctld as its child, which must neither hold a pipe nor get our Ctrl-C.
        with tempfile.TemporaryFile() as output:
            try:
                status = subprocess.run(
                    self.restart_command,
                    env=self._environ,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                    timeout=timeout,
                ).returncode
            except subprocess.TimeoutExpired:
                raise SlurmError(f"`{name}` did not end in {timeout:g}s") from None
            except OSError as error:
                raise SlurmError(f"cannot run `{name}`: {error.strerror}") from None
            if status:
                output.seek(0)
                said = " ".join(output.read().decode(errors="replace").split())[-500:]
                raise SlurmError(f"`{name}` failed: {said or f'exit status {status}'}")
