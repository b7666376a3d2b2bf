"""Ways to have a scenario's pool paused."""

CREATES = "nodes.create|queuedResources.create|instances.insert|createInstances"


def paused_by_failed_boots(world, **job):
    world.workers.broken.update(world.slurm.nodes)
    jobs = [world.slurm.submit("a", **job) for _ in range(3)]
    world.sync()
    world.until(lambda: world.pool("a").paused, every=20)
    return jobs
