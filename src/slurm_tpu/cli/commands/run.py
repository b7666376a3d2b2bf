"""`slurm-tpu run`."""

import os
import pwd

import click

from slurm_tpu.cli.job_ids import parse_job_id
from slurm_tpu.core.errors import Error, UsageError
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.jobs import Job
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.programs import Programs
from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.launch import Misuse, launch, launch_beside


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--job", "job_id", metavar="ID", help="Run beside this job of yours, from a login node.")
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND [ARG]...")
def command(job_id: str | None, words: tuple[str, ...]) -> None:
    """Run a command once on each host of a job's slices.

    Use it in an sbatch script or under salloc, in place of srun. Each task gets the MEGASCALE_* variables
    that join the slices. If one task fails, the others are ended.

    With --job, it runs beside whatever the job is doing, and each line of output begins with its host.
    """
    try:
        if job_id is None:
            launch(words, os.environ)
        job = _running_job(parse_job_id(job_id))
        launch_beside(job.number, fold(job.hosts), words, os.environ)
    except Misuse as error:
        raise UsageError(str(error)) from None
    except Failure as error:
        raise Error(str(error)) from None


def _running_job(job_id: str) -> Job:
    jobs = Controller(Programs(None, os.environ)).tasks(job_id)
    if not jobs:
        raise Error(f"Slurm shows you no job {job_id}; `squeue --me` lists yours")
    job = min(jobs, key=lambda it: (it.state != "RUNNING", it.ended, it.id))
    if _uid(job.user) != os.getuid():
        raise Error(f"job {job_id} belongs to {job.user}, and only its owner can run commands in it")
    if job.ended or job.state == "COMPLETING":
        raise Error(f"job {job_id} has ended ({job.state}), so it has no hosts")
    if job.state != "RUNNING":
        raise Error(f"job {job_id} is {job.state}, not running; `slurm-tpu why {job_id}` says why")
    if len(jobs) > 1:
        raise UsageError(f"job {job_id} has several parts; give one that is running, such as {job.id}")
    return job


def _uid(user: str) -> int | None:
    """Slurm prints the number of a user who has no name here."""
    try:
        return pwd.getpwnam(user).pw_uid
    except KeyError:
        return int(user) if user.isdecimal() else None
