"""`slurm-tpu why`."""

import os
import time
from contextlib import suppress

import click

from slurm_tpu.cli.job_ids import parse_job_id
from slurm_tpu.cli.output import say, warn
from slurm_tpu.core.errors import Error
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.text import count
from slurm_tpu.slurm import history, licenses
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.offers import Partition, tpu_partitions
from slurm_tpu.slurm.programs import Programs, SlurmError
from slurm_tpu.why import cost, explain, launch_failed, sizes

MOST_TASKS = 20


@click.command()
@click.argument("job")
@click.option("--config", hidden=True, expose_value=False)
def command(job: str) -> None:
    """Say what a job waits for, or how it ended and what it cost.

    It asks only Slurm, so it needs no config and no cloud credentials.
    """
    job = parse_job_id(job)
    slurm = Controller(Programs(None, os.environ))
    remembered = slurm.tasks(job)
    over = any(task.ended for task in remembered)
    # An array's tasks are forgotten one by one.
    records = _records(slurm, job) if over or [task.id for task in remembered] != [job] else {}
    tasks = sorted(remembered + history.forgotten(records, remembered), key=_unfinished_first)
    if not tasks:
        advice = "slurmctld forgets one a few minutes after its end, and `sacct` has no record of it"
        raise Error(f"Slurm shows you no job {job}; {advice}")
    hosts, partitions = _nodes(slurm)
    prolog = " or ".join(slurm.prologs()) if any(map(launch_failed, tasks)) else ""
    shares = licenses.shares(slurm.programs, job) if any(task.pending for task in tasks) else {}
    exited = history.with_exit_status(slurm.programs, job) if over else set()
    tariff = cost.Tariff(hosts, partitions)

    def bill(task: Job) -> cost.Bill | None:
        return cost.bill(task, records.get(task.id, ()), tariff, has_exit_status=task.number in exited)

    bills = {task.id: it for task in tasks if task.ended and (it := bill(task))}
    for task in tasks[:MOST_TASKS]:
        placed = sizes.in_its_size(task, partitions)
        state = explain(placed, hosts, time.time(), prolog, shares.get(task.number, ()))
        used = [cost.described(bills[task.id])] if task.id in bills else []
        say(" ".join([state, *sizes.other_sizes(task, partitions), *used]))
    if len(tasks) > MOST_TASKS:
        say(f"That leaves {count(len(tasks) - MOST_TASKS, 'more task')}; ask about one as {job}_N.")
    if len(bills) > 1:
        say(cost.summed(list(bills.values())))
    if over and not hosts and not bills:
        warn("this cluster hides its nodes from you, so the chips that the job used are not known")


def _unfinished_first(task: Job) -> tuple[bool, list[int]]:
    return task.ended, [it.start for it in task.task_ranges]


def _records(slurm: Controller, job: str) -> dict[str, list[history.Record]]:
    try:
        return history.records(slurm.programs, job)
    except SlurmError as error:
        if "accounting storage is disabled" not in str(error):
            warn(f"going by slurmctld alone, since {error}")
        return {}


def _nodes(slurm: Controller) -> tuple[dict[str, Host], dict[str, Partition]]:
    """PrivateData may hide them, and the job's own comment still says what happened to it."""
    with suppress(SlurmError):
        return slurm.hosts(), tpu_partitions(slurm.programs)
    return {}, {}
