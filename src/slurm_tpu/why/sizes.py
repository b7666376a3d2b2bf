"""Which of its pools a waiting job can run in, where their slices differ in size."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from slurm_tpu.core.alternatives import Alternatives
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.text import count
from slurm_tpu.slurm.offers import Partition


def in_its_size(job: Job, partitions: Mapping[str, Partition]) -> Job:
    """Without the pools that Slurm passes over, whose reason it may give as the job's."""
    fitting = tuple(
        it for it in job.partitions if it not in partitions or partitions[it].admits(job.node_count)
    )
    if not job.pending or fitting in ((), job.partitions):
        return job
    misleading = job.reason in ("PartitionNodeLimit", "PartitionConfig")
    return replace(job, partitions=fitting, reason="Resources" if misleading else job.reason)


def other_sizes(job: Job, partitions: Mapping[str, Partition]) -> Iterator[str]:
    """A sentence on each pool that the job was sent to, and does not wait in."""
    if not job.pending:
        return
    asked = Alternatives.of(job.admin_comment) or Alternatives(())
    named = [partitions[it] for it in dict.fromkeys((*job.partitions, *asked.pools)) if it in partitions]
    waits_in = in_its_size(job, partitions).partitions
    as_placed = {it.name for it in named if it.hosts == asked.hosts and it.name not in asked.given_up}
    moves = asked.hosts == job.node_count and as_placed == set(job.partitions)
    for pool in named:
        if pool.name in waits_in and (pool.admits(job.node_count) or len(job.partitions) == 1):
            continue
        if pool.name in asked.given_up:
            causes = "a limit, hosts that are too small, or a closed partition"
            yield f"Pool {pool.name} is ignored: Slurm would not start the job there ({causes})."
        elif moves:
            yield f"It moves to pool {pool.name} if that has a free slice first."
        elif not pool.admits(job.node_count):
            sizes = f"{count(pool.hosts, 'host')}, and the job is fixed at {count(job.node_count, 'node')}"
            yield f"Pool {pool.name} is ignored: its slices have {sizes}."
