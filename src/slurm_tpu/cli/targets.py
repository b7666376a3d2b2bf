"""The cluster, its pools and its slices, as people name them on the command line."""

import difflib
import os
from collections.abc import Collection
from pathlib import Path

from slurm_tpu.config.load import load
from slurm_tpu.config.location import SOURCE_NAME, applied_path, source_path
from slurm_tpu.config.partial import owner_named_in
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.names import SliceId, slices_named


def insist_on_this_cluster(option: Path | None) -> None:
    """The applied copy wins over a named config, so naming a test cluster's would tear down the live one."""
    if mismatch := cluster_mismatch(option):
        raise UsageError(mismatch)


def cluster_mismatch(option: Path | None) -> str | None:
    """Why the named config may be for another cluster than the applied one. Other keys are ignored."""
    named, applied = source_path(option, os.environ), applied_path(os.environ)
    if not applied.exists() or named.resolve() == applied.with_name(SOURCE_NAME).resolve():
        return None
    if not named.exists():
        return f"there is no {named}; correct that, or use --config {applied}"
    live = load(applied)
    cluster, project = owner_named_in(named)
    if not (cluster and project):
        return f"cannot read the cluster and project in {named}; correct that, or use --config {applied}"
    if (cluster, project) == (live.cluster, live.project):
        return None
    return (
        f"{named} is for {cluster} in {project}, but this controller runs {live.cluster} in "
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
    found = slices_named(name, set(fleet.slices_by_host.values()), fleet.cluster)
    # A mistyped host number must not choose a slice.
    if not found or name not in (str(found[0]), found[0].cloud_name(fleet.cluster), *fleet.slices_by_host):
        # Someone who means one slice must not be led to its whole pool.
        pool = fleet.pools.get(name.rpartition("-")[0])
        advice = _advice(name, fleet.pools)
        if pool:
            advice = f"name each of {fold(map(str, pool.slice_ids()))} that you mean"
        raise UsageError(f"there is no pool or slice {name!r}; {advice}")
    return found[:1]


def _advice(name: str, pools: Collection[str]) -> str:
    near = difflib.get_close_matches(name, pools, 1)
    return f"did you mean {near[0]}?" if near else f"the pools are {', '.join(sorted(pools)[:10])}"
