"""The job: submitting it, and reading what it reports."""

import os
import pwd
import re
import secrets
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from typing import Any

from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.site import USUAL_BIN_DIRS
from slurm_tpu.planner.slice import Slice
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.slurm.programs import TIMEOUT, SlurmError
from slurm_tpu.slurm.reading import table

NAME = "slurm-tpu-smoke-test"
TIME_LIMIT = 300

_LINE = re.compile(r"(\d+) devices=(\d+) order=(\w+)")


@dataclass(frozen=True)
class Output:
    text: str = ""
    hosts: int = 0
    devices: frozenset[int] = frozenset()
    """The numbers of TPU devices that hosts showed."""
    orders: frozenset[str] = frozenset()
    """Whether the VMs' names end in their worker numbers: `same`, `other` or `unknown`."""


def submit(cluster: Cluster, s: Slice, user: pwd.struct_passwd | None, options: Sequence[str]) -> str:
    """The job's id. It is not requeued, so a failure buys no second slice."""
    name = f"{NAME}-{secrets.token_hex(4)}"
    try:
        return _sbatch(cluster, s, name, user, options)
    except SlurmError:
        # A busy slurmctld can accept a job after sbatch has given up, and that job buys a slice too.
        with suppress(SlurmError):
            for (job_id,) in table(
                cluster.slurm.programs, "squeue", ("JobID",), "--states=all", f"--name={name}"
            ):
                return job_id
        raise


def _sbatch(
    cluster: Cluster, s: Slice, name: str, user: pwd.struct_passwd | None, options: Sequence[str]
) -> str:
    sbatch = cluster.slurm.programs.find("sbatch")
    ours = [
        *("--parsable", "--no-requeue", f"--job-name={name}", f"--time={TIME_LIMIT // 60}"),
        *(
            f"--partition={s.id.pool}",
            f"--nodes={len(s.hosts)}",
            f"--nodelist={fold(s.names(lambda _: True))}",
        ),
        *("--chdir=/tmp", "--output=/dev/null", "--error=/dev/null"),
    ]
    # The job inherits this, so nothing else of the admin's environment goes to the workers.
    folders = (sbatch.rpartition("/")[0], *USUAL_BIN_DIRS)
    environ = {"PATH": os.pathsep.join(folders), "SLURM_CONF": str(cluster.site.slurm_conf)}
    identity: dict[str, Any] = {}
    if user and user.pw_uid != os.geteuid():
        groups = os.getgrouplist(user.pw_name, user.pw_gid)
        identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": groups}
    script = (resources.files(__package__) / "templates/job.sh").read_text()
    try:
        done = subprocess.run(
            [sbatch, *options, *ours],
            input=script.replace("@CLUSTER@", cluster.config.cluster),
            env=environ,
            cwd="/",
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT,
            start_new_session=True,  # A Ctrl-C that ended sbatch could leave a job whose id we never learn.
            **identity,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SlurmError(f"cannot run sbatch: {error}") from None
    if done.returncode or not (job_id := re.search(r"^\d+", done.stdout, re.MULTILINE)):
        raise SlurmError(" ".join(done.stderr.split()) or f"sbatch ended with status {done.returncode}")
    return job_id[0]


def output(cluster: Cluster, job_id: str) -> Output:
    rows = table(cluster.slurm.programs, "squeue", ("Comment",), "--states=all", f"--jobs={job_id}")
    text = next((row[0] for row in rows if row[0] != "(null)"), "")
    lines = _LINE.findall(text)
    hosts, devices = sum(int(line[0]) for line in lines), frozenset(int(line[1]) for line in lines)
    return Output(text, hosts, devices, frozenset(line[2] for line in lines))
