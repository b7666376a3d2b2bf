"""Rules and warnings about what the pools may use and cost."""

from collections import defaultdict
from collections.abc import Iterator

from slurm_tpu.config.fields import KeyPath, KeyProblem
from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.schema import Config
from slurm_tpu.config.sizes import slices_allowed
from slurm_tpu.core.text import count


def missing_prices(config: Config) -> Iterator[KeyProblem]:
    """A budget of 0 buys nothing at any price, so it needs none."""
    for name, pool in config.pools.items() if config.budget.monthly else ():
        if pool.price_per_chip_hour is None and (billed := _billed_zones(config, pool)):
            yield KeyProblem(
                ("pools", name, "price_per_chip_hour"),
                f"is missing, and the budget needs it, as no free quota covers {', '.join(billed)}; add it",
            )


def limit_warnings(config: Config) -> Iterator[KeyProblem]:
    for name in config.pools:
        yield from _not_free(config, name)
        yield from _never_fits(config, name)
    yield from _static_slices_do_not_fit_together(config)
    yield from _buckets_in_several_regions(config)


def _billed_zones(config: Config, pool: PoolConfig) -> list[str]:
    free, generation = [quota for quota in config.chip_quotas if quota.free], pool.shape.generation
    return [zone for zone in pool.zones if not any(it.covers(generation, pool.capacity, zone) for it in free)]


def _not_free(config: Config, name: str) -> Iterator[KeyProblem]:
    pool, buys_nothing = config.pools[name], config.budget.monthly == 0
    billed = _billed_zones(config, pool)
    if billed and (buys_nothing or any(quota.free for quota in config.quotas.values())):
        chips = f"{pool.capacity} {pool.shape.generation} chips in {', '.join(billed)}"
        outcome = "the budget of 0 allows no slice there" if buys_nothing else "slices there are billed"
        yield KeyProblem(("pools", name), f"no free quota covers its {chips}, so {outcome}")


def _never_fits(config: Config, name: str) -> Iterator[KeyProblem]:
    pool = config.pools[name]
    allowed = slices_allowed(pool, pool.shape, config.chip_quotas)
    if len(allowed) < len(pool.zones):
        return
    if not (most := sum(allowed.values())):
        yield KeyProblem(
            ("pools", name),
            f"a {pool.shape.type} has {count(pool.shape.chips, 'chip')}, more than the quotas allow in any "
            f"zone, so {name} will be closed; raise the quota, or remove it",
        )
    elif pool.static_slices > most:
        message = f"the quotas have room for only {count(most, 'slice')} of {name}; lower this or raise them"
        yield KeyProblem(("pools", name, "static_slices"), message)


def _static_slices_do_not_fit_together(config: Config) -> Iterator[KeyProblem]:
    for quota in config.chip_quotas:
        confined = {
            name: pool
            for name, pool in config.pools.items()
            if pool.static_slices
            and all(quota.covers(pool.shape.generation, pool.capacity, zone) for zone in pool.zones)
        }
        needed = sum(pool.static_slices * pool.shape.chips for pool in confined.values())
        room = quota.chips * len({zone for pool in confined.values() for zone in pool.zones})
        if len(confined) > 1 and needed > room:
            yield KeyProblem(
                ("quotas", quota.name, "chips"),
                f"the static slices of {', '.join(confined)} need {needed} chips, and this allows them "
                f"{room}; lower static_slices or raise this",
            )


def _buckets_in_several_regions(config: Config) -> Iterator[KeyProblem]:
    regions: dict[str, set[str]] = defaultdict(set)
    first_named: dict[str, KeyPath] = {}
    for name, pool in config.pools.items():
        mounts = {it.target: (it, ("worker", "mounts")) for it in config.worker.mounts}
        own = {it.target: (it, ("pools", name, "mounts")) for it in pool.mounts}
        for mount, key in {**mounts, **own}.values():
            if mount.type == "gcsfuse":
                bucket = mount.source.removeprefix("gs://").partition("/")[0]
                regions[bucket].update(zone.rpartition("-")[0] for zone in pool.zones)
                first_named.setdefault(bucket, key)
    for bucket, used_in in regions.items():
        if len(used_in) > 1:
            yield KeyProblem(
                first_named[bucket],
                f"the bucket {bucket} is mounted in {' and '.join(sorted(used_in))}, and Google bills "
                "transfer between regions; give each region its own pools and bucket",
            )
