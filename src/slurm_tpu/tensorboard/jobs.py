"""One user's TensorBoard viewers, as Slurm jobs."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from slurm_tpu.core.names import FEATURE
from slurm_tpu.slurm.programs import Programs, SlurmError
from slurm_tpu.slurm.reading import table
from slurm_tpu.tensorboard.viewer import Partition, Request, Viewer, job_name, minutes_in

# Variables that are meant for training jobs, or set by the job that we are in, must not affect the viewer.
_JOB_SETTINGS = ("SBATCH_", "SCANCEL_", "SRUN_", "SLURM_")
_KEPT = ("SBATCH_ACCOUNT", "SBATCH_WCKEY", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")

# The kernel gives no outgoing connection a port in this range, so it stays free while TensorBoard loads.
# The job's comment carries it back: a new file can take a minute to show over NFS.
_SCRIPT = """\
set -e
while port=$(shuf -i 20000-29999 -n 1); grep -qs ":$(printf %04X "$port") " /proc/net/tcp /proc/net/tcp6
do :; done
PATH=$PATH:{bin_dir} scontrol update "jobid=$SLURM_JOB_ID" "comment=port $port"
exec {command} --bind_all --port "$port"
"""


class ViewerJobs:
    """This user's jobs for one log directory. There are several only while two terminals race to submit."""

    def __init__(self, logdir: str) -> None:
        self._name = job_name(logdir)
        self._filters = (f"--user={os.getuid()}", f"--name={self._name}")
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        self._log_dir = state.absolute() / "slurm-tpu"
        kept = [key for key in os.environ if key in _KEPT or not key.startswith(_JOB_SETTINGS)]
        self._programs = Programs(None, {key: os.environ[key] for key in kept})

    def read(self) -> list[Viewer]:
        """Oldest first, with those that have just ended."""
        fields = ("JobID", "State", "Reason", "NodeList", "Comment")
        rows = table(self._programs, "squeue", fields, "--states=all", *self._filters)
        return sorted((self._viewer(*row) for row in rows), key=lambda viewer: viewer.job)

    def partitions(self) -> list[Partition]:
        found: dict[str, Partition] = {}
        fields = ("Partition", "Time", "Features", "Memory", "NodeList")
        for label, limit, features, memory, nodes in table(self._programs, "sinfo", fields, "--exact"):
            name = label.removesuffix("*")
            partition = found.get(name, Partition(name, label != name, minutes_in(limit)))
            if FEATURE in features.split(","):
                found[name] = replace(partition, tpu_nodes=(*partition.tpu_nodes, nodes))
            elif nodes:
                largest = max(partition.cpu_node_megabytes, int(memory))
                found[name] = replace(partition, cpu_node_megabytes=largest)
        return list(found.values())

    def submit(self, command: Sequence[str], request: Request, excluded: Sequence[str]) -> int:
        self._log_dir.mkdir(parents=True, exist_ok=True)
        bin_dir = shlex.quote(str(Path(self._programs.find("scontrol")).parent))
        said = self._programs.run(
            "sbatch",
            *("--parsable", "--nodes=1", "--ntasks=1", "--no-requeue", "--export=ALL"),
            *(f"--job-name={self._name}", "--dependency=singleton"),
            *(f"--partition={request.partition}", f"--time={request.minutes}"),
            *([f"--mem={request.megabytes}M"] if request.megabytes else []),
            *([f"--exclude={','.join(excluded)}"] if excluded else []),
            f"--chdir={self._log_dir}",
            f"--output={str(self._log_dir).replace('%', '%%')}/{self._name}-%j.log",
            f"--wrap={_SCRIPT.format(bin_dir=bin_dir, command=shlex.join(command))}",
        )
        if number := re.search(r"^(\d+)(;.*)?$", said, re.MULTILINE):
            return int(number[1])
        raise SlurmError(f"sbatch printed no job id, but {said.strip()[:80]!r}")

    def cancel(self, job: int | None = None) -> None:
        """That job, or all. With filters, scancel does not mind a job that has already ended."""
        self._programs.run("scancel", *self._filters, *([str(job)] if job else []))

    def log(self, job: int) -> Path:
        return self._log_dir / f"{self._name}-{job}.log"

    def _viewer(self, job: str, state: str, reason: str, node: str, comment: str) -> Viewer:
        viewer = Viewer(int(job), state, "" if reason == "None" else reason)
        port = re.fullmatch(r"port (\d+)", comment)
        if state != "RUNNING" or not port:
            return viewer
        rows = table(self._programs, "sinfo", ("NodeAddr",), "--Node", f"--nodes={node}")
        return replace(viewer, address=next(rows, [node])[0], port=int(port[1]))
