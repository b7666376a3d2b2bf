"""An entry of `pools` that has `sizes` stands for one pool of each size, named `ENTRY-SIZE`.

The result depends on the file alone. A quota's expiry closes pools, and never removes their nodes.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from pydantic import ValidationError
from pydantic_core import InitErrorDetails

from slurm_tpu.config.fields import KeyProblem
from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.core.accelerators import GENERATIONS, Shape, ShapeError, shape_of
from slurm_tpu.core.limits import Quota


def expanded(entries: Mapping[str, PoolConfig], quotas: Sequence[Quota]) -> dict[str, PoolConfig]:
    """Raises ValidationError, to whose keys pydantic adds the name of the section."""
    errors = [
        InitErrorDetails(type="value_error", loc=(name, *key), input=name, ctx={"error": ValueError(message)})
        for name in entries
        for key, message, _ in _problems(name, entries)
    ]
    if errors:
        raise ValidationError.from_exception_data("pools", errors)
    pools = {}
    for name, entry in entries.items():
        if entry.sizes is None:
            pools[name] = entry
        else:
            pools |= {f"{name}-{size}": _of_size(entry, size, quotas) for size in entry.sizes}
    return pools


def slices_allowed(pool: PoolConfig, shape: Shape, quotas: Sequence[Quota]) -> dict[str, int]:
    """How many slices fit at once, in each zone where a quota counts them."""
    limits = {
        zone: [quota.chips for quota in quotas if quota.covers(shape.generation, pool.capacity, zone)]
        for zone in pool.zones
    }
    return {zone: min(chips) // shape.chips for zone, chips in limits.items() if chips}


def as_written(problems: Iterable[KeyProblem], pools: Mapping[str, PoolConfig]) -> list[KeyProblem]:
    """With the entry's name in place of a pool's, and only once what holds for several of its sizes."""

    def moved(problem: KeyProblem) -> KeyProblem:
        match problem.key:
            case ("pools", str(name), *rest) if name in pools and pools[name].sizes:
                return problem._replace(key=("pools", name.rpartition("-")[0], *rest))
        return problem

    return list(dict.fromkeys(map(moved, problems)))


def _problems(name: str, entries: Mapping[str, PoolConfig]) -> Iterator[KeyProblem]:
    entry = entries[name]
    if entry.sizes is None:
        return
    if entry.topology:
        yield KeyProblem(("topology",), "fits only one size; remove it, or give that size its own entry")
    if not entry.sizes:
        yield KeyProblem(("sizes",), "is empty; list some, as in [4, 8, 16], or remove it")
    if entry.accelerator not in (*GENERATIONS, "v5e"):
        message = f"with sizes, write only the generation: one of {', '.join(GENERATIONS)} or v5e"
        yield KeyProblem(("accelerator",), message)
        return
    seen = set()
    for index, size in enumerate(entry.sizes):
        if size in seen:
            yield KeyProblem(("sizes", index), f"lists {size} more than once; keep one")
        elif (other := entries.get(f"{name}-{size}")) and other.sizes is None:
            message = f"makes the pool {name}-{size}, which has an entry of its own; remove one of them"
            yield KeyProblem(("sizes", index), message)
        seen.add(size)
        try:
            shape_of(f"{entry.accelerator}-{size}")
        except ShapeError as error:
            yield KeyProblem(("sizes", index), str(error))


def _of_size(entry: PoolConfig, size: int, quotas: Sequence[Quota]) -> PoolConfig:
    shape = shape_of(f"{entry.accelerator}-{size}")
    own: dict[str, object] = {"accelerator": shape.type, "sizes": (size,)}
    if entry.sizes and size != entry.sizes[0]:  # Slurm has one default partition.
        own["partition"] = {key: value for key, value in entry.partition.items() if key != "Default"}
    follows_quotas = "slices" not in entry.model_fields_set
    if follows_quotas:
        # Lowering a quota, even to 0, removes no partition and no static slice, and leaves the file valid.
        allowed = slices_allowed(entry, shape, quotas)
        slices = max(sum(allowed.values()) if allowed else entry.slices_per_job, entry.static_slices, 1)
        own |= {"slices": slices, "slices_per_job": min(entry.slices_per_job, slices)}
    pool = entry.model_copy(update=own)
    pool._follows_quotas = follows_quotas
    return pool
