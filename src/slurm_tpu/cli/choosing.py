"""Pools and slices, as people name them on the command line."""

import difflib
from collections.abc import Collection

from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.names import SliceId


def known_pool(name: str, pools: Collection[str]) -> str:
    if name not in pools:
        raise UsageError(f"there is no pool {name!r}; {_advice(name, pools)}")
    return name


def named_slices(name: str, fleet: Fleet) -> list[SliceId]:
    """A pool's slices, or the one with this name in Slurm or in the cloud, or with this node."""
    if name in fleet.pools:
        return list(fleet.pools[name].slice_ids())
    slices = {str(slice_id): slice_id for slice_id in fleet.slices_by_host.values()}
    found = (
        slices.get(name)
        or fleet.slices_by_host.get(name)
        or slices.get(name.removeprefix(f"{fleet.cluster}-"))
    )
    if found is None:
        raise UsageError(f"there is no pool or slice {name!r}; {_advice(name, fleet.pools)}")
    return [found]


def _advice(name: str, pools: Collection[str]) -> str:
    near = difflib.get_close_matches(name, pools, 1)
    return f"did you mean {near[0]}?" if near else f"the pools are {', '.join(sorted(pools)[:10])}"
