"""Whether a pending job could have slices, as far as Slurm's own node states show."""

from collections.abc import Iterable, Sequence

from slurm_tpu.core.hosts import Host
from slurm_tpu.core.jobs import Job


def fits(job: Job, slices: Iterable[Sequence[Host]]) -> bool:
    """Whether the job could start on those of the slices whose hosts are all free."""
    excluded = set(job.excluded_hosts)
    free = (hosts for hosts in slices if all(host.free and host.name not in excluded for host in hosts))
    usable = {host.name for hosts in free for host in hosts}
    return not job.reservation and len(usable) >= job.node_count and usable.issuperset(job.required_hosts)
