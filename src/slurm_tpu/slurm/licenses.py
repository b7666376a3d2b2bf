"""Our licenses in a running slurmctld: who asks for them, and how many are in use."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from slurm_tpu.core.batches import batched
from slurm_tpu.core.licenses import PREFIX, Share, chips_by_quota, without_ours
from slurm_tpu.slurm.programs import JOBS_AT_ONCE, Programs
from slurm_tpu.slurm.reading import NULL, table

_COUNTS = re.compile(rf"^LicenseName={PREFIX}(\S+) Total=(\d+) Used=(\d+)", re.MULTILINE)
_HELD_FOR_A_LICENSE = f"License request '.*{PREFIX}.*' is no longer valid"


class _Request(NamedTuple):
    number: str
    id: str
    partitions: str
    licenses: str
    reason: str


def shares(programs: Programs, job_id: str) -> dict[int, list[Share]]:
    """By job number, for the job or the tasks of the array, if they ask for chips."""
    asking = {it.number: chips_by_quota(it.licenses) for it in _requests(programs, f"--jobs={job_id}")}
    counts = _counts(programs) if any(asking.values()) else {}
    return {
        int(number): [
            Share(quota, chips, *counts[quota]) for quota, chips in asked.items() if quota in counts
        ]
        for number, asked in asking.items()
    }


def renew(programs: Programs, pools: Collection[str]) -> Iterator[str]:
    """Gives the jobs from before a change of the quotas the licenses that they would get now.

    Each is set to its own licenses, to which the submit filter adds ours. Yields a warning for each job that
    is left waiting for more chips than there are.
    """
    requests = [
        it
        for it in _requests(programs)
        if chips_by_quota(it.licenses) or any(name in pools for name in it.partitions.split(","))
    ]
    alike: dict[str, list[str]] = defaultdict(list)
    for request in requests:
        alike[",".join(without_ours(request.licenses))].append(request.number)
    for own, numbers in alike.items():
        for batch in batched(numbers, JOBS_AT_ONCE):
            # It fails for a job that has just ended, or that the filter refuses, and goes on with the rest.
            programs.run("scontrol", "update", f"jobid={','.join(batch)}", f"licenses={own}", check=False)

    # Newer releases hold a waiting job when they load a config in which its license is gone or too small.
    held = {it.number for it in requests if re.match(_HELD_FOR_A_LICENSE, it.reason)}
    counts, released = _counts(programs), []
    for request in _requests(programs, states="PENDING"):
        if excess := _excess(request, counts):
            yield f"job {request.id} can no longer start, as {excess}; cancel it, or move it to another pool"
        elif request.number in held:
            released.append(request.id)
    for batch in batched(released, JOBS_AT_ONCE):
        programs.run("scontrol", "release", *batch)


def _excess(request: _Request, counts: Mapping[str, tuple[int, int]]) -> str:
    for quota, chips in chips_by_quota(request.licenses).items():
        if chips > (total := counts.get(quota, (0, 0))[1]):
            return f"it needs {chips} chips and quota {quota} has {total}"
    return ""


def _requests(
    programs: Programs, *filters: str, states: str = "PENDING,CONFIGURING,RUNNING"
) -> list[_Request]:
    fields = ("JobID", "JobArrayID", "Partition", "Licenses", "Reason")
    rows = table(programs, "squeue", fields, f"--states={states}", *filters)
    return [
        # The limit on an array's running tasks is no part of its id.
        _Request(number, re.sub(r"%\d+", "", job_id), partitions, "" if asked == NULL else asked, reason)
        for number, job_id, partitions, asked, reason in rows
    ]


def _counts(programs: Programs) -> dict[str, tuple[int, int]]:
    """The chips in use and in all, by quota."""
    shown = programs.run("scontrol", "--oneliner", "show", "licenses")
    return {quota: (int(used), int(total)) for quota, total, used in _COUNTS.findall(shown)}
