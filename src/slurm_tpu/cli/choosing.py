"""The cluster, its pools and its slices, as people name them on the command line."""

import difflib
import os
from collections.abc import Collection
from pathlib import Path

from slurm_tpu.config.load import load
from slurm_tpu.config.location import SOURCE_NAME, applied_path, source_path
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.names import SliceId


def insist_on_this_cluster(option: Path | None) -> None:
    """The applied copy wins over a named config, so naming a test cluster's would tear down the live one."""
    named, applied = source_path(option, os.environ), applied_path(os.environ)
    if not applied.exists() or named.resolve() == applied.with_name(SOURCE_NAME).resolve():
        return
    if not named.exists():
        raise UsageError(f"there is no {named}; correct that, or use --config {applied}")
    live = load(applied)
    try:
        meant = load(named)
    except UsageError:
        return  # A half-edited file must not stand in the way.
    if (meant.cluster, meant.project) != (live.cluster, live.project):
        raise UsageError(
            f"{named} is for {meant.cluster} in {meant.project}, but this controller runs {live.cluster} in "
            f"{live.project}; set SLURM_CONF to the first one's slurm.conf, or use --config {applied}"
        )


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
