"""An admin's drain outlives our commands, though they wipe it: it is noted first, and put back."""

from dataclasses import replace

from slurm_tpu.core.actions import Drain, PowerDownAsap, PowerDownForce, ResumeNodes, SetFail, SetIdle
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import AdminDrain
from slurm_tpu.planner.decision import SLURM_DELAY, Decision
from slurm_tpu.planner.slice import Slice


def keep(s: Slice, decision: Decision, now: float) -> Decision:
    noted = {drain.host: drain for drain in s.record.admin_drains}
    noted |= {it.name: AdminDrain(it.name, it.reason, it.failing) for it in s.hosts if _is_admins(it, s)}
    if not noted:
        return decision
    actions = decision.actions
    resumed = {name for it in actions if isinstance(it, ResumeNodes | SetIdle) for name in it.hosts}
    downed = {name for it in actions if isinstance(it, PowerDownForce | PowerDownAsap) for name in it.hosts}

    owed = []
    for host in (host for host in s.hosts if host.name in noted):
        drain = noted[host.name]
        if host.name in downed or host.leaving:
            # Slurm clears a drain as it powers the host down, so it is too soon to put it back.
            owed.append(drain)
        elif host.name in resumed or not host.drained_by_admin:
            # The note is dropped once the drain is seen again, so that the admin is free to lift it.
            owed.append(drain)
            kind = SetFail if drain.failing else Drain
            restore = kind(s.id, Reason(Code.ADMIN_DRAIN, drain.reason), (host.name,))
            decision = decision.followed_by(restore).due_by(now + SLURM_DELAY)
    return replace(decision, record=replace(decision.record, admin_drains=tuple(owed)))


def is_out_of_service(host: Host, s: Slice) -> bool:
    """By an admin's drain, though our commands may have wiped that for now."""
    return host.drained_by_admin or any(drain.host == host.name for drain in s.record.admin_drains)


def _is_admins(host: Host, s: Slice) -> bool:
    """On a slice that we are replacing, a reason that is not ours is a drain and no `power_down_asap`."""
    # Powering down a host cancels its reboot, which leaves it drained with no reason.
    if host.leaving and host.drained and host.reason and host.has_admins_reason:
        return bool(s.record.replace_reason or s.drifted or not s.pool or s.needs_maintenance or s.must_go)
    return host.drained_by_admin
