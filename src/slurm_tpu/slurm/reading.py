"""Nodes and jobs from `sinfo` and `squeue`, in the one form that every version since 22.05 prints."""

import os
from collections.abc import Iterator, Sequence
from functools import cache

from slurm_tpu.core.hostlist import expand
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.slurm.programs import Programs, SlurmError

_HOST_FIELDS = (
    "NodeList",
    "StateComplete",
    "NodeAddr",
    "Port",
    "Timestamp",
    "Reason",
    "Comment",
    "PartitionName",
)
_JOB_FIELDS = (
    *("JobArrayID", "JobID", "State", "NodeList", "Partition", "BatchFlag", "Requeue", "RestartCnt"),
    *("EligibleTime", "StartTime", "EndTime", "UserName", "Account", "Reason", "admin_comment"),
)


def read_hosts(programs: Programs) -> dict[str, Host]:
    """A node has a line for each of its partitions."""
    hosts: dict[str, Host] = {}
    for row in table(programs, "sinfo", _HOST_FIELDS, "-N"):
        name, state, address, port, time, reason, comment, partition = row
        partitions = (*hosts[name].partitions, partition) if name in hosts else (partition,)
        hosts[name] = Host(
            name, _flags(state), address, _text(reason), _time(time), _text(comment), int(port), partitions
        )
    return hosts


def read_jobs(programs: Programs, *filters: str) -> dict[str, Job]:
    """Ended jobs too, for as long as slurmctld remembers them."""
    rows = table(programs, "squeue", _JOB_FIELDS, "--states=all", "--array", *filters)
    return {job.id: job for job in map(_job, rows)}


def _job(row: Sequence[str]) -> Job:
    job_id, number, state, nodes, partitions, batch, requeue, restarts = row[:8]
    eligible, start, end, user, account, reason, admin_comment = row[8:]
    return Job(
        id=job_id,
        number=int(number),
        state=state,
        hosts=tuple(expand(nodes)) if _text(nodes) else (),
        partitions=tuple(partitions.split(",")),
        batch=batch != "0",
        may_requeue=requeue != "0",
        restarts=int(restarts),
        eligible_at=_time(eligible),
        started_at=_time(start),
        ended_at=_time(end),
        user=user,
        account=_text(account),
        reason=_text(reason),
        admin_comment=_text(admin_comment),
    )


def table(programs: Programs, program: str, fields: Sequence[str], *args: str) -> Iterator[Sequence[str]]:
    """Users write some of these fields and Slurm escapes nothing, so each ends in a mark nobody can guess."""
    mark = f"|{os.urandom(6).hex()}|"
    layout = ",".join(f"{field}:{mark}" for field in fields)
    *cells, rest = programs.run(program, "--all", "--noheader", *args, f"--Format={layout}").split(mark)
    if rest.strip() or len(cells) % len(fields):
        raise SlurmError(
            f"{program} printed something unexpected ({rest.strip()[:80]!r}); is Slurm 22.05 or later?"
        )
    for start in range(0, len(cells), len(fields)):
        yield [cells[start].strip(), *cells[start + 1 : start + len(fields)]]


@cache
def _flags(state: str) -> frozenset[str]:
    return frozenset(state.lower().split("+"))


def _text(cell: str) -> str:
    return "" if cell in ("(null)", "none", "None", "n/a", "N/A") else cell


def _time(cell: str) -> float | None:
    return float(cell) if cell.isdecimal() else None
