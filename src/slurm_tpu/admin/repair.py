"""What an admin can tell the loop: that a pool may be tried again, or that slices should be made anew."""

from collections.abc import Collection
from dataclasses import replace

from slurm_tpu.core.names import SliceId
from slurm_tpu.core.records import PoolRecord, Record
from slurm_tpu.planner.pool_health import closure
from slurm_tpu.planner.snapshot import Slice
from slurm_tpu.reconciler.cluster import Current
from slurm_tpu.reconciler.reconcile import Pass, run_pass

REIMAGE = "an admin asked for it to be made anew"


def unpause(current: Current, pools: Collection[str]) -> tuple[dict[str, str], Pass]:
    """End pauses and cooldowns. Returns why each of the pools was closed, if it was."""
    current().insist_on_control()
    with current().lock.held():
        cluster = current()
        records = cluster.ledger.memory().pools
        closed = {name: closure(records.get(name, PoolRecord())) for name in pools}
        cluster.ledger.save(pools=dict.fromkeys(pools, PoolRecord()))
        return closed, run_pass(cluster)


def reimage(current: Current, slices: Collection[SliceId]) -> tuple[list[Slice], Pass]:
    """The API cannot change a runtime, so each slice is deleted once idle. Returns those that will be."""
    current().insist_on_control()
    with current().lock.held():
        cluster = current()
        before = run_pass(cluster)
        # One that is still on its way was made from today's config, or the pass would have replaced it.
        chosen = [s for s in before.plan.slices if s.id in slices and s.found and not s.starting]
        records = cluster.ledger.memory().slices
        cluster.ledger.save({s.id: replace(records.get(s.id, Record()), spoiled=REIMAGE) for s in chosen})
        return chosen, run_pass(cluster) if chosen else before
