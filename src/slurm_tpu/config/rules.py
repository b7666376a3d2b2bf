"""Rules that involve several keys. They run once every key is valid by itself."""

import re
from collections.abc import Iterator

from slurm_tpu.config.fields import KeyProblem
from slurm_tpu.config.limit_rules import limit_warnings, missing_prices
from slurm_tpu.config.pool import LONGEST_FLEX_RUN, PoolConfig
from slurm_tpu.config.schema import Config
from slurm_tpu.config.sizes import as_written
from slurm_tpu.config.spellings import respelled
from slurm_tpu.core.accelerators import GENERATIONS, ShapeError, TopologyError, shape_of
from slurm_tpu.core.fleet import LONGEST_SLURM_TIMEOUT, RESUME_MARGIN
from slurm_tpu.core.names import LONGEST_NAME, SliceId
from slurm_tpu.core.text import count, span

MOST_NODES = 65_536

_Found = Iterator[tuple[str, str]]
"""Keys of a pool, each with what is wrong with it."""

_BEFORE_UBUNTU_22 = re.compile(
    r"tpu-vm-(v4-)?(base|pt-(1\.\d+|2\.0)|tf-2\.([0-9]|1[0-3])(\.\d+)?)(-[\w-]+)?"
    r"|tpu-ubuntu2004.*|v2-alpha(-pod|-tpuv4.*)?"
)
_USE_HTTPS = "use https, or set cloud.credentials: anonymous"
_NO_CREDENTIALS = KeyProblem(("cloud", "endpoint"), f"credentials never go over plain http; {_USE_HTTPS}")


def conflicts(config: Config) -> list[KeyProblem]:
    return as_written(_conflicts(config), config.pools)


def _conflicts(config: Config) -> Iterator[KeyProblem]:
    # The other rules need each pool's shape.
    if unknown_shapes := list(_shapes_exist(config)):
        yield from unknown_shapes
        return
    if config.cloud.in_the_clear and config.cloud.credentials not in ("anonymous", "default"):
        yield _NO_CREDENTIALS
    yield from _slurm_can_hold_the_nodes(config)
    yield from missing_prices(config)
    for name, pool in config.pools.items():
        for rule in (_api_rules, _slice_count_rules, _capacity_rules, _slice_can_stop, _disk_and_zone_rules):
            yield from _of_pool(name, rule(pool))
        yield from (KeyProblem(("pools", name), message) for message in _name_rules(config, name))


def warnings(config: Config) -> list[str]:
    """What is allowed but probably not meant, each as `key: message`."""
    found = [_NO_CREDENTIALS] if config.cloud.in_the_clear and config.cloud.credentials == "default" else []
    for name, pool in config.pools.items():
        found += _of_pool(name, _pool_warnings(pool))
        found += _of_pool(name, _shared_hosts(pool))
    return list(map(str, as_written([*found, *limit_warnings(config)], config.pools)))


def _of_pool(name: str, found: _Found) -> Iterator[KeyProblem]:
    return (KeyProblem(("pools", name, *key.split(".")), message) for key, message in found)


def _slurm_can_hold_the_nodes(config: Config) -> Iterator[KeyProblem]:
    nodes = {name: pool.slices * pool.shape.hosts for name, pool in config.pools.items()}
    if (total := sum(nodes.values())) > MOST_NODES:
        message = f"the pools have {total:,} nodes in all, and the most is {MOST_NODES:,}; use fewer slices"
        yield KeyProblem(("pools", max(nodes, key=nodes.__getitem__), "slices"), message)


def _name_rules(config: Config, name: str) -> Iterator[str]:
    pool = config.pools[name]
    last_slice = SliceId(name, pool.slices - 1)
    last = last_slice.cloud_name(config.cluster)
    if pool.api == "compute" and pool.shape.hosts > 1:
        last += f"-{pool.shape.hosts - 1}"
    if len(last) > LONGEST_NAME:
        fix = "shorten the name of the pool or the cluster"
        yield f"the cloud name {last} has {len(last)} characters, and the most is {LONGEST_NAME}; {fix}"
    last = f"{last_slice}-{pool.shape.hosts - 1}"
    if pool.shape.hosts > 1 and len(last) > LONGEST_NAME:
        yield f"the node name {last} has over {LONGEST_NAME} characters; shorten the name of the pool"
    lookalike = SliceId.parse(name)
    other = config.pools.get(lookalike.pool) if lookalike else None
    if lookalike and other and other.shape.hosts > 1 and lookalike.number < other.slices:
        yield f"{name}-0 would be a slice of this pool and a host of pool {lookalike.pool}; rename one"


def _shapes_exist(config: Config) -> Iterator[KeyProblem]:
    for name, pool in config.pools.items():
        try:
            shape_of(pool.accelerator, pool.topology)
        except ShapeError as error:
            key = "topology" if isinstance(error, TopologyError) else "accelerator"
            meant = respelled(pool.accelerator, pool.topology) if key == "accelerator" else None
            message = f"{pool.accelerator} is not a TPU type; did you mean {meant}?" if meant else str(error)
            yield KeyProblem(("pools", name, key), message)


def _api_rules(pool: PoolConfig) -> _Found:
    shape = pool.shape
    if pool.api not in shape.apis:
        yield "api", f"the {pool.api} API does not serve {shape.generation}; use api: {shape.apis[0]}"
    if pool.api == "tpu" and "/" in (pool.runtime or ""):
        example = shape.default_runtime(shape.apis[0])
        yield "runtime", f"an image needs api: compute; the TPU API takes a version such as {example}"
    if pool.api == "compute" and re.match(r"tpu-(vm|ubuntu)|v2-alpha-", pool.runtime or ""):
        yield "runtime", "this is a runtime of the TPU API; write an image's link, or leave it out"


def _slice_count_rules(pool: PoolConfig) -> _Found:
    if pool.static_slices > pool.slices:
        yield "static_slices", f"the pool has only {count(pool.slices, 'slice')}; lower this or raise slices"
    if pool.slices_per_job > pool.slices:
        yield "slices_per_job", f"the pool has only {count(pool.slices, 'slice')}; lower this or raise slices"


def _capacity_rules(pool: PoolConfig) -> _Found:
    waits, most = pool.wait_for_capacity + pool.boot_timeout, LONGEST_SLURM_TIMEOUT - RESUME_MARGIN
    if waits > most:
        yield (
            "wait_for_capacity" if pool.wait_for_capacity > pool.boot_timeout else "boot_timeout",
            f"wait_for_capacity and boot_timeout add up to {span(waits)}, and Slurm waits {span(most)} "
            "at most for a node; shorten them",
        )
    if pool.reservation and pool.capacity != "reserved":
        yield "reservation", f"{pool.capacity} slices would not use it; set capacity: reserved, or remove it"
    if pool.reservation_mode and pool.capacity != "reserved":
        yield "reservation_mode", "is only for capacity: reserved; set that, or remove it"
    if pool.capacity == "reserved" and not pool.reservation and pool.api == "compute":
        yield "capacity", "Compute needs the reservation's name; add reservation: NAME"
    elif pool.reservation_bound and not pool.reservation:
        yield "reservation_mode", "calendar mode needs the reservation's name; add reservation: NAME"
    if pool.long_preemption_notice and (pool.capacity, pool.api) != ("spot", "compute"):
        yield "long_preemption_notice", "needs capacity: spot and api: compute; set both, or remove it"
    if pool.capacity == "flex-start" and pool.wait_for_capacity == 0:
        yield "wait_for_capacity", "flex-start always waits in a queue; write a time, or leave it out for 2h"
    if pool.max_run_time and pool.capacity != "flex-start":
        yield "max_run_time", "is only for capacity: flex-start; to limit jobs, set partition: {MaxTime: ...}"
    elif pool.max_run_time and pool.max_run_time > LONGEST_FLEX_RUN:
        yield "max_run_time", f"a flex-start slice lives {span(LONGEST_FLEX_RUN)} at most; shorten it"


def _slice_can_stop(pool: PoolConfig) -> _Found:
    if pool.when_idle != "stop":
        return
    obstacles = {
        "has several hosts": pool.shape.hosts > 1,
        "comes from Compute": pool.api == "compute",
        f"is {pool.capacity}": pool.capacity in ("spot", "flex-start"),
        "was queued for (wait_for_capacity)": pool.wait_for_capacity > 0,
    }
    if found := [obstacle for obstacle, applies in obstacles.items() if applies]:
        yield "when_idle", f"a slice that {' and '.join(found)} cannot be stopped and started; use delete"


def _disk_and_zone_rules(pool: PoolConfig) -> _Found:
    if pool.api == "tpu" and pool.boot_disk.type:
        yield "boot_disk.type", "the TPU API has no choice of boot disk type; remove it, or use api: compute"
    if any(disk.mode == "read-write" for disk in pool.data_disks) and pool.slices * pool.shape.hosts > 1:
        yield "data_disks", "a read-write disk attaches to one host, and the pool has several; use read-only"
    if match := re.search(r"(?:^|/)regions/([^/]+)/", pool.network.subnetwork or ""):
        for zone in pool.zones:
            if zone.rpartition("-")[0] != match[1]:
                yield "zones", f"{zone} is outside {match[1]}, the subnetwork's region; give it its own pool"


def _pool_warnings(pool: PoolConfig) -> _Found:
    own = pool.shape.default_runtime(pool.api)
    of_another = any(pool.runtime in generation.runtimes.values() for generation in GENERATIONS.values())
    before_v6e = re.match(r"tpu-vm-(v4-)?base|tpu-vm-v4|tpu-ubuntu", pool.runtime)
    if pool.runtime != own and (of_another or (before_v6e and pool.shape.generation == "v6e")):
        yield "runtime", f"{pool.runtime} is for another generation, and may not see the chips; use {own}"
    elif _BEFORE_UBUNTU_22.fullmatch(pool.runtime):
        why = "probably has Python 3.8, and a worker's boot needs 3.10"
        yield "runtime", f"{pool.runtime} {why}; leave it out for {own}"
    shape, outcome = pool.shape, "so Slurm may refuse its registration; declare less"
    if (pool.cpus or 0) > shape.vcpus:
        yield "cpus", f"a host of {shape.type} has {shape.vcpus} CPUs, {outcome}"
    if (pool.memory_mb or 0) > shape.ram_gb * 1024:
        yield "memory_mb", f"a host of {shape.type} has {shape.ram_gb} GB, {outcome}"


def _shared_hosts(pool: PoolConfig) -> _Found:
    """Our partitions have OverSubscribe=EXCLUSIVE. Any other value, even NO, gives a job only its CPUs."""
    options = {key: value.upper() for key, value in pool.partition.items()}
    harm = "lets jobs share a host, where they would collide on its chips; remove it"
    if options.get("Exclusive") in ("NO", "NONE"):
        yield "partition.Exclusive", f"{options['Exclusive']} {harm}"
    whole_hosts = options.get("Exclusive") in ("NODE", "TOPO")
    if not whole_hosts and options.get("OverSubscribe", "EXCLUSIVE") != "EXCLUSIVE":
        yield "partition.OverSubscribe", f"{options['OverSubscribe']} {harm}"
    if "SUSPEND" in options.get("PreemptMode", "").split(","):
        why = "a suspended job keeps its hosts' chips open, so the job that preempts it would collide with it"
        yield "partition.PreemptMode", f"{why}; use REQUEUE or CANCEL"
