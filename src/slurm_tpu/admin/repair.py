"""Unpausing pools and reimaging slices."""

from collections.abc import Collection

from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Reason
from slurm_tpu.planner import overrides
from slurm_tpu.planner.slice import Slice
from slurm_tpu.reconciler.cluster import Current
from slurm_tpu.reconciler.reconcile import Reconciliation, reconcile


def unpause(current: Current, pools: Collection[str]) -> tuple[dict[str, Reason | None], Reconciliation]:
    """End pauses and cooldowns. Returns why each of the pools was closed, if it was."""
    current().insist_on_control()
    with current().lock.held():
        cluster = current()
        records = cluster.store.state().pools
        cluster.store.save(pools=overrides.unpause(pools))
        return {name: records[name].closed if name in records else None for name in pools}, reconcile(cluster)


def reimage(current: Current, slices: Collection[SliceId]) -> tuple[list[Slice], Reconciliation]:
    """The API cannot change a runtime, so each slice is deleted once idle. Returns those that will be."""
    current().insist_on_control()
    with current().lock.held():
        cluster = current()
        before = reconcile(cluster)
        # A slice that is still starting has the current config, or that reconcile would have replaced it.
        chosen = [s for s in before.plan.slices if s.id in slices and s.found and not s.starting]
        cluster.store.save(overrides.reimage(cluster.store.state(), chosen, cluster.clock.time()))
        return chosen, reconcile(cluster) if chosen else before
