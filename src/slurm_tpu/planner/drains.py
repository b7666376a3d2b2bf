"""An admin's drain outlives our commands, though they wipe it: it is noted first, and put back."""

from dataclasses import replace

from slurm_tpu.core.actions import Drain, HandBack, OnHosts, PowerDown, Retire, SetFail, SetIdle
from slurm_tpu.core.hosts import Host
from slurm_tpu.planner.decision import SLURMS_TURN, Step
from slurm_tpu.planner.snapshot import Slice


def keep(s: Slice, step: Step, now: float) -> Step:
    noted = dict(s.record.drains) | {host.name: host.reason for host in s.hosts if _is_admins(host, s)}
    if not noted:
        return step
    failing = {*s.record.failing} - {host.name for host in s.hosts if _is_admins(host, s)}
    failing |= {host.name for host in s.hosts if _is_admins(host, s) and host.failing}
    handed_back = {
        name for action in step.actions if isinstance(action, HandBack | SetIdle) for name in action.hosts
    }
    sent_down = {
        name for action in step.actions if isinstance(action, PowerDown | Retire) for name in action.hosts
    }

    owed: list[tuple[str, str]] = []
    restored: list[OnHosts] = []
    for host in (host for host in s.hosts if host.name in noted):
        if host.name in sent_down or host.leaving:
            # Slurm clears a drain as it powers the host down, so it is too soon to put it back.
            owed.append((host.name, noted[host.name]))
        elif host.name in handed_back or not host.drained_by_admin:
            owed.append((host.name, noted[host.name]))
            restored.append(
                (SetFail if host.name in failing else Drain)(s.id, noted[host.name], (host.name,))
            )
    record = replace(step.record, drains=tuple(owed), failing=tuple(it for it, _ in owed if it in failing))
    step = replace(step, record=record).followed_by(*restored)
    # The note is dropped once the drain is seen again, so that the admin is free to lift it.
    return step.due_by(now + SLURMS_TURN) if restored else step


def _is_admins(host: Host, s: Slice) -> bool:
    """On a slice that we are retiring, a reason that is not ours is a drain and no `power_down_asap`."""
    # Powering down a host cancels its reboot, which leaves it drained with no reason.
    if host.leaving and host.drained and host.reason and host.has_admins_reason:
        return bool(s.record.spoiled or s.outdated or s.pool is None or (s.found and s.found.maintenance))
    return host.drained_by_admin
