"""What `slurm-tpu why` says of a job on the simulated Slurm."""

from slurm_tpu.why import explain


def why(world, job):
    slurm = world.cluster.slurm
    return explain(slurm.jobs(job.pools)[str(job.id)], slurm.hosts(), world.clock.now)
