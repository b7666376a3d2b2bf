"""What `sbatch --dependency` says, as Slurm shows it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from slurm_tpu.core.jobs import Job

_CONDITION = re.compile(r"(\w+(?::([0-9]+(?:_[0-9*]+)?)[^,?(]*)?)(?:\((\w+)\))?")


class Condition(NamedTuple):
    text: str
    """Such as `afterok:7_3`."""
    job: str
    """Such as `7_3`, or `7_*` for a whole array. `singleton` names none."""
    failed: bool


def conditions(dependency: str) -> list[Condition]:
    return [Condition(text, job, state == "failed") for text, job, state in _CONDITION.findall(dependency)]


def names_of(job: Job) -> set[str]:
    """The ways in which a condition can name the job."""
    array, is_task, _ = job.id.partition("_")
    return {job.id, str(job.number), *([f"{array}_*"] if is_task else [])}


def dependents_by_name(jobs: Iterable[Job]) -> dict[str, list[Job]]:
    """The jobs that depend on each of those names."""
    dependents = defaultdict(list)
    for job in jobs:
        for condition in conditions(job.dependency):
            dependents[condition.job].append(job)
    return dict(dependents)


def dependents_of(job: Job, by_name: Mapping[str, Sequence[Job]]) -> list[Job]:
    return [dependent for name in sorted(names_of(job)) for dependent in by_name.get(name, ())]
