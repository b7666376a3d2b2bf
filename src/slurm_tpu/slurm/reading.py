"""Nodes and jobs from `sinfo` and `squeue`, in the one form that every version since 22.05 prints."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from slurm_tpu.core.hostlist import expand_if_valid
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.slurm.programs import Programs, SlurmError

NULL = "(null)"
Row = Mapping[str, str]

_HOST_FIELDS = (
    *("NodeList", "StateComplete", "NodeAddr", "Port", "Timestamp", "Reason", "Comment"),
    *("PartitionName", "Available", "Features", "Extra"),
)
_JOB_FIELDS = (
    *("JobArrayID", "JobID", "State", "NodeList", "Partition", "BatchFlag", "Requeue", "RestartCnt"),
    *("EligibleTime", "StartTime", "EndTime", "UserName", "Account", "Reason", "admin_comment"),
    *("Dependency", "NumNodes", "ReqNodes", "Reservation"),
)


def read_hosts(programs: Programs, health_checks: tuple[str, ...]) -> dict[str, Host]:
    """A node has a line for each of its partitions."""
    hosts: dict[str, Host] = {}
    for row in table(programs, "sinfo", _HOST_FIELDS, "-N"):
        name, state, address, port, time, reason, comment, partition, available, features, extra = row
        closed = hosts[name].closed_partitions if name in hosts else ()
        hosts[name] = Host(
            name,
            _flags(state),
            address,
            reason=_text(reason),
            reason_at=_number(time),
            comment="" if comment == NULL else comment,
            port=_number(port),
            partitions=(*hosts[name].partitions, partition) if name in hosts else (partition,),
            features=_features(features),
            health_checks=health_checks,
            extra="" if extra == NULL else extra,
            closed_partitions=closed if available == "up" else (*closed, partition),
        )
    return hosts


def read_jobs(
    programs: Programs, *filters: str, wanted: Callable[[Row], bool] = lambda row: True
) -> dict[str, Job]:
    """Ended jobs too, for as long as slurmctld remembers them. An array's pending tasks count as one job."""
    cells = table(programs, "squeue", _JOB_FIELDS, "--states=all", *filters)
    rows = (dict(zip(_JOB_FIELDS, each, strict=True)) for each in cells)
    jobs = {job.id: job for job in map(_job, filter(wanted, rows))}
    if waiting := {str(it.number): it for it in jobs.values() if it.lacks_nodes or "NotAvail" in it.reason}:
        # Before Slurm 24.11, only the other form of format has this field.
        printed = programs.run("squeue", "--all", "--noheader", "--states=PENDING", "--format=%A %x")
        for number, _, excluded in (line.partition(" ") for line in printed.splitlines()):
            if job := waiting.get(number):
                jobs[job.id] = replace(job, excluded_hosts=_hosts(excluded.strip()))
    return jobs


def _job(row: Row) -> Job:
    """A cell that cannot be read counts as empty, so that one odd job does not hide the others."""
    job_id, throttled, _ = row["JobArrayID"].partition("%")
    return Job(
        id=f"{job_id}]" if throttled else job_id,
        number=_number(row["JobID"]) or 0,
        state=row["State"],
        hosts=_hosts(row["NodeList"]),
        partitions=tuple(row["Partition"].split(",")),
        batch=row["BatchFlag"] != "0",
        may_requeue=row["Requeue"] != "0",
        restarts=_number(row["RestartCnt"]) or 0,
        eligible_at=_number(row["EligibleTime"]),
        started_at=_number(row["StartTime"]),
        ended_at=_number(row["EndTime"]),
        user=row["UserName"],
        account=_text(row["Account"]),
        reason=_text(row["Reason"]),
        admin_comment=_text(row["admin_comment"]),
        dependency=_text(row["Dependency"]),
        node_count=_number(row["NumNodes"].partition("-")[0]) or 1,
        required_hosts=_hosts(row["ReqNodes"]),
        reservation=_text(row["Reservation"]),
    )


def table(programs: Programs, program: str, fields: Sequence[str], *args: str) -> Iterator[Sequence[str]]:
    """Users write some of these fields and Slurm escapes nothing, so each ends in a mark nobody can guess."""
    mark = f"|{os.urandom(6).hex()}|"
    layout = ",".join(f"{field}:{mark}" for field in fields)
    # Without --noconvert, Slurm prints 8192 as 8K.
    printed = programs.run(program, "--all", "--noheader", "--noconvert", *args, f"--Format={layout}")
    *cells, rest = printed.split(mark)
    if rest.strip() or len(cells) % len(fields):
        shown = rest.strip()[:80]
        raise SlurmError(f"{program} printed something unexpected ({shown!r}); is Slurm 22.05 or later?")
    for start in range(0, len(cells), len(fields)):
        yield [cells[start].strip(), *cells[start + 1 : start + len(fields)]]


@cache
def _flags(state: str) -> frozenset[str]:
    return frozenset(state.lower().split("+"))


@cache
def _features(cell: str) -> tuple[str, ...]:
    return tuple(cell.split(","))


def _text(cell: str) -> str:
    return "" if cell in (NULL, "none", "None", "n/a", "N/A") else cell


def _number(cell: str) -> int | None:
    return int(cell) if cell.isdecimal() else None


def _hosts(cell: str) -> tuple[str, ...]:
    return tuple(expand_if_valid(_text(cell)))
