"""ResumeProgram, SuspendProgram and ResumeFailProgram.

All three do the same. Slurm's node states say what is wanted, so the nodes that a hook is given only tell
it which slices to wait for.
"""

from collections.abc import Collection, Sequence

from slurm_tpu.core.actions import Action, PowerUp, Retire
from slurm_tpu.core.errors import Error
from slurm_tpu.core.hooks import Hook
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.names import SliceId
from slurm_tpu.planner.snapshot import hosts_by_slice
from slurm_tpu.reconciler.cluster import Cluster, Current
from slurm_tpu.reconciler.loop import settle

RELEASE_PATIENCE = 1800
BY_HAND = "an admin ran the hook"


def run_hook(hook: Hook, current: Current, slices: Collection[SliceId], *, by_hand: bool) -> list[str]:
    """Returns what failed or remains."""
    cluster = current()
    problems = _ask_slurm(hook, cluster, slices) if by_hand else []
    pools = [cluster.fleet.pools[it.pool] for it in slices if it.pool in cluster.fleet.pools]
    patience = max((pool.resume_timeout for pool in pools if hook is Hook.RESUME), default=RELEASE_PATIENCE)
    return problems + settle(current, slices, patience)


def _ask_slurm(hook: Hook, cluster: Cluster, slices: Collection[SliceId]) -> list[str]:
    """Make Slurm want what the person wants. Never for slurmctld, whose call may be out of date by now."""
    cluster.insist_on_control()
    problems: list[str] = []
    actions: list[Action] = []
    with cluster.lock.held():
        grouped = hosts_by_slice(cluster.hosts(), cluster.fleet, list(slices))
        for slice_id in slices:
            try:
                actions += _request(hook, slice_id, grouped.get(slice_id, ()))
            except Error as error:
                problems.append(f"{slice_id}: {error}")
        errors = cluster.slurm.perform(actions)
    return problems + [action.failure(error) for action, error in errors.items()]


def _request(hook: Hook, slice_id: SliceId, hosts: Sequence[Host]) -> list[Action]:
    if not hosts:
        raise Error("Slurm does not know its nodes; run `slurm-tpu apply`")
    if hook is Hook.RESUME:
        if any(host.released for host in hosts):
            raise Error("it is still being powered down; try again when `slurm-tpu status` shows it gone")
        off = tuple(host.name for host in hosts if host.off)
        return [PowerUp(slice_id, BY_HAND, off)] if off else []
    active = tuple(
        host.name for host in hosts if host.active and not host.leaving and not host.drained_by_admin
    )
    return [Retire(slice_id, BY_HAND, active)] if active else []
