"""`slurm-tpu why`."""

import os
import re
import time

import click

from slurm_tpu.cli.output import say
from slurm_tpu.core.errors import Error, UsageError
from slurm_tpu.slurm import licenses
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.programs import Programs, SlurmError
from slurm_tpu.why import explain, launch_failed

MOST_TASKS = 20


@click.command()
@click.argument("job")
@click.option("--config", hidden=True, expose_value=False)
def command(job: str) -> None:
    """Say what a job is waiting for, or what happened to it.

    It asks only Slurm, so it needs no config and no cloud credentials.
    """
    if not re.fullmatch(r"[1-9][0-9]{0,8}([_+][0-9]{1,9})?", job):
        raise UsageError(f"{job!r} is not a job id; give one as `squeue` shows it, such as 1234 or 1234_7")
    slurm = Controller(Programs(None, os.environ))
    tasks = slurm.tasks(job)
    if not tasks:
        advice = f"it forgets one a few minutes after its end (try `sacct -j {job}`)"
        raise Error(f"Slurm shows you no job {job}; {advice}")
    try:
        hosts = slurm.hosts()
    except SlurmError:
        # PrivateData may hide the nodes, and the job's own comment still says what happened to it.
        hosts = {}
    prolog = " or ".join(slurm.prologs()) if any(map(launch_failed, tasks)) else ""
    shares = licenses.shares(slurm.programs, job) if any(task.pending for task in tasks) else {}
    for task in tasks[:MOST_TASKS]:
        say(explain(task, hosts, time.time(), prolog, shares.get(task.number, ())))
    if len(tasks) > MOST_TASKS:
        say(f"There are {len(tasks) - MOST_TASKS} more tasks; ask about one as {job}_N.")
