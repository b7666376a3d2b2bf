"""Which events the admin has yet to be told of."""

from collections.abc import Iterator

from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.notices import Notice, Trouble
from slurm_tpu.core.records import State
from slurm_tpu.planner import calls, limits


def news(
    state: State, fleet: Fleet, announced: frozenset[Trouble], spent: float, now: float
) -> tuple[list[Notice], frozenset[Trouble]]:
    """The notices to send, and what has been announced once they are."""

    def notice(event: str, trouble: Trouble, message: str) -> Notice:
        return Notice(event, fleet.cluster, trouble.pool, trouble.slice, message, int(now))

    troubles = dict((*_troubles(state, fleet, now), *limits.warnings(fleet, spent, now)))
    # Between two errors a delete looks healthy, so its trouble ends only with the slice.
    existing = {str(slice_id) for slice_id, record in state.slices.items() if record.location}
    lasting = {it for it in announced if it in troubles or it.slice in existing}
    ended = sorted(it for it in announced - lasting if it.slice is None and it.pool in fleet.pools)
    notices = [
        notice("pool-recovered", it, f"pool {it.pool} is no longer {it.event.removeprefix('pool-')}")
        for it in ended
    ]
    notices += [notice(it.event, it, message) for it, message in troubles.items() if it not in announced]
    return notices, frozenset((*lasting, *troubles))


def _troubles(state: State, fleet: Fleet, now: float) -> Iterator[tuple[Trouble, str]]:
    for name, pool in state.pools.items():
        if pool.paused and name in fleet.pools:
            yield Trouble("pool-paused", name), f"pool {name} is {pool.closed}"
        if pool.stuck and name in fleet.pools:
            yield Trouble("pool-stuck", name), f"pool {name} is stuck: {pool.stuck}"
    for slice_id, record in state.slices.items():
        if why := calls.why_not_deleted(record, now):
            yield (
                Trouble("delete-failing", slice_id.pool, str(slice_id)),
                f"{slice_id} may still be billed: {why}",
            )
