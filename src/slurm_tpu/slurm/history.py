"""The runs of a job, from `sacct` and from what slurmctld still remembers."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from slurm_tpu.core.hostlist import expand_if_valid
from slurm_tpu.core.jobs import Job
from slurm_tpu.slurm.programs import Programs
from slurm_tpu.slurm.reading import table

SACCT_TIMEOUT = 20
_FIELDS = ("JobID", "JobIDRaw", "State", "Start", "End", "NodeList", "User", "AllocTRES", "AdminComment")


@dataclass(frozen=True)
class Record:
    """One run of a job, as slurmdbd has it."""

    job: Job
    chips: int | None
    """Known where Slurm's accounting tracks them."""
    has_steps: bool = False
    """Its script counts as one. A run that ended while its slice booted has none."""


def records(programs: Programs, job_id: str) -> dict[str, list[Record]]:
    """For the job, or each task of the array, the oldest first. Without slurmdbd this raises SlurmError."""
    mark = f"|{os.urandom(6).hex()}|"
    layout = (
        "--noheader",
        "--noconvert",
        "--parsable",
        f"--delimiter={mark}",
        f"--format={','.join(_FIELDS)}",
    )
    printed = programs.run("sacct", "--duplicates", f"--jobs={job_id}", *layout, timeout=SACCT_TIMEOUT)
    cells = [cell.strip() for cell in printed.split(mark)]
    found: dict[str, list[Record]] = defaultdict(list)
    for start in range(0, len(cells) - len(_FIELDS), len(_FIELDS)):
        row = dict(zip(_FIELDS, cells[start : start + len(_FIELDS)], strict=True))
        name, _, step = row["JobID"].partition(".")
        if not step:
            found[name].append(_record(row))
        elif step != "extern" and found.get(name):
            found[name][-1] = replace(found[name][-1], has_steps=True)
    # Slurm uses a job id again once its counter has wrapped or was reset.
    return {name: [it for it in runs if it.job.user == runs[-1].job.user] for name, runs in found.items()}


def forgotten(records: Mapping[str, Sequence[Record]], remembered: Sequence[Job]) -> list[Job]:
    """The jobs that have ended, and that only slurmdbd still has."""
    known = {job.id for job in remembered}
    last = (replace(runs[-1].job, restarts=len(runs) - 1) for runs in records.values())
    return [job for job in last if job.id not in known and job.ended and job.ended_at]


def _record(row: dict[str, str]) -> Record:
    hosts = [] if row["NodeList"] == "None assigned" else expand_if_valid(row["NodeList"])
    job = Job(
        id=row["JobID"],
        number=int(row["JobIDRaw"]) if row["JobIDRaw"].isdecimal() else 0,
        state=row["State"].partition(" ")[0],  # As in `CANCELLED by 1000`.
        hosts=tuple(hosts),
        started_at=int(row["Start"]) if row["Start"].isdecimal() else None,
        ended_at=int(row["End"]) if row["End"].isdecimal() else None,
        user=row["User"],
        admin_comment=row["AdminComment"],
    )
    chips = re.search(r"\bgres/tpu=([0-9]+)", row["AllocTRES"])
    return Record(job, int(chips[1]) if chips else None)


def with_exit_status(programs: Programs, job_id: str) -> set[int]:
    """The numbers of those that slurmctld remembers, and whose script ended with an error or a signal."""
    rows = table(programs, "squeue", ("JobID", "exit_code"), "--states=all", f"--jobs={job_id}")
    return {int(number) for number, status in rows if re.search("[1-9]", status)}
