"""What the emulated cloud says that we hold, and have bought."""

from collections import Counter

_PURCHASES = ("nodes.create", "queuedResources.create", "instances.insert", ".createInstances", "nodes.start")


def by_zone(cloud, chips_by_pool, ignoring=()):
    """Of the cluster `lab`, in any state but stopped. `ignoring` has pairs of a zone and a name."""
    held = Counter()
    for it in cloud.slices():
        pool = it.name.removeprefix("lab-").rpartition("-")[0]
        if it.state != "STOPPED" and (it.zone, it.name) not in ignoring:
            held[it.zone] += chips_by_pool.get(pool, 0)
    return held


def purchases(cloud, pools):
    """How many requests for VMs those pools have sent."""
    prefixes = tuple(f"lab-{pool}-" for pool in pools)
    return sum(it.method.endswith(_PURCHASES) and it.name.startswith(prefixes) for it in cloud.calls())
