"""What a job waits for, or what happened to it, from nothing but what Slurm shows to any user."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from slurm_tpu.core.availability import STUCK, fits
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.hosts import OURS, PLACEHOLDER, Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId, slice_of_node
from slurm_tpu.core.text import count, last_moment_in

OVERDUE_AFTER = 60

_SLURMS_REASONS = {
    "BeginTime": "for its start time",
    "Cleaning": "for Slurm's delay after a requeue to end",
    "Dependency": "for the jobs that it depends on",
    "DependencyNeverSatisfied": "for good: a job that it depends on did not end as it required",
    "JobHeldUser": "for you to release it (`scontrol release`)",
    "JobHeldAdmin": "for an admin to release it",
    "Priority": "behind jobs of higher priority",
    "PartitionNodeLimit": "for good: its node count is not a whole slice, so submit it again without -N",
    "PartitionConfig": "for good: it asks for something that its partition does not have",
    "PartitionTimeLimit": "for good: its time limit is over its partition's",
}
_ENDINGS = {
    "COMPLETED": "has completed",
    "CANCELLED": "was cancelled",
    "TIMEOUT": "ran into its time limit",
    "OUT_OF_MEMORY": "ran out of memory",
    "NODE_FAIL": "ended because its nodes failed",
    "FAILED": "has failed",
}


def explain(job: Job, hosts: Mapping[str, Host], now: float) -> str:
    own = [hosts[name] for name in job.hosts if name in hosts]
    mishap = job.admin_comment.partition(OURS)[2]
    if job.ended:
        return f"Job {job.id} {_ended(job, mishap)}."
    if job.pending:
        pools = {name: [it for it in hosts.values() if name in it.partitions] for name in job.partitions}
        state = _pending(job, pools, now)
    elif job.state == "CONFIGURING":
        state = _configuring(own, now) if own else f"is waiting for {fold(job.hosts)} to come up"
    else:
        # Only a repair leaves a note on the hosts of a running job, and it drains them too.
        note = next((host.note for host in own if host.note and host.drained_by_us), "")
        state = f"is {job.state.lower()} on {fold(job.hosts)}" + (f", but {note}" if note else "")
    # The mishap that closed the pool has been told already.
    because = "for that reason" if mishap[:100] in state else f"because {mishap}"
    before = f"; it was requeued {_times(job)} {because}" if mishap and job.restarts else ""
    return f"Job {job.id} {state}{before}."


def _times(job: Job) -> str:
    """We are not told why a user or Slurm requeued it, so our reason may not be the latest."""
    return "once" if job.restarts == 1 else f"{job.restarts} times, at least once"


def _ended(job: Job, mishap: str) -> str:
    ending = _ENDINGS.get(job.state, f"has ended as {job.state}")
    if mishap and job.restarts:
        return f"{ending}; it had been requeued {_times(job)} because {mishap}"
    if mishap:
        return f"ended, and could not be requeued, because {mishap}" if job.crashed else ending
    return f"{ending} by itself, with no fault seen in its nodes" if job.state == "FAILED" else ending


def _overdue(text: str, now: float) -> bool:
    """Whether a wait that we announced should have ended long ago."""
    until = last_moment_in(text.partition(": ")[0])
    return until is not None and now > until + OVERDUE_AFTER


def _configuring(hosts: Sequence[Host], now: float) -> str:
    missing = [host for host in hosts if not host.up]
    if not missing:
        return "is about to start: all its hosts are up"
    names = fold([host.name for host in missing])
    # Slurm forgets the address at power-down, so a note on a host without one is about an earlier job.
    note = next((host.note for host in missing if host.note and host.addressed), "")
    if _overdue(note, now):
        return f"is waiting for the slice of {names}, and `slurm-tpu sync` does not seem to be running"
    if note:
        return f"is waiting for the slice of {names}: {note}"
    if any(host.address in (host.name, PLACEHOLDER) for host in missing):
        return f"is waiting for the slice of {names} to be created"
    return f"is waiting for {names} to boot ({len(hosts) - len(missing)} of {count(len(hosts), 'host')} up)"


def _pending(job: Job, pools: Mapping[str, Sequence[Host]], now: float) -> str:
    # Slurm changes a job's reason only when it next tries to schedule the job.
    reason = job.reason
    if (reason in ("BeginTime", "Cleaning") and (job.eligible_at or 0) <= now) or (
        reason.startswith("Dependency") and not job.dependency
    ):
        reason = ""
    if reason in _SLURMS_REASONS and reason not in ("Priority", "BeginTime", "Cleaning"):
        return f"is waiting {_SLURMS_REASONS[reason]}"
    free = [name for name, hosts in pools.items() if fits(job, _slices(hosts))]
    closures = {name: why for name, hosts in pools.items() if (why := _closure(hosts, now))}
    if closures and not free:
        closed = " and ".join(f"pool {name} is {why}" for name, why in closures.items())
        paused = any(why.startswith("paused") for why in closures.values())
        return f"is waiting because {closed}" + (" (an admin can run `slurm-tpu unpause`)" if paused else "")
    if reason in _SLURMS_REASONS:
        return f"is waiting {_SLURMS_REASONS[reason]}"
    if free and job.lacks_nodes:
        if any(host.note.startswith(STUCK) for host in pools[free[0]]):
            return f"is waiting because pool {free[0]} is stuck: Slurm does not use its free slices"
        return f"is waiting for Slurm to schedule it, although pool {free[0]} has room for it now"
    obstacles = dict.fromkeys(filter(None, (_obstacle(host) for hosts in pools.values() for host in hosts)))
    if obstacles and not free and not re.match(r"Assoc|QOS", reason):
        return f"is waiting for a free slice in {' or '.join(pools)} ({'; '.join(list(obstacles)[:3])})"
    return f"is waiting for Slurm to schedule it ({reason or 'no reason given yet'})"


def _slices(hosts: Iterable[Host]) -> Iterable[list[Host]]:
    grouped: dict[SliceId, list[Host]] = defaultdict(list)
    for host in hosts:
        if slice_id := slice_of_node(host.name, host.features):
            grouped[slice_id].append(host)
    return grouped.values()


def _closure(hosts: Sequence[Host], now: float) -> str:
    reasons = (host.reason.removeprefix(OURS) for host in hosts if host.drained_by_us)
    reason = next((reason for reason in reasons if reason.startswith(("paused", "cooling down"))), "")
    if _overdue(reason, now):
        return "still drained after its cooldown, so `slurm-tpu sync` does not seem to be running"
    return reason


def _obstacle(host: Host) -> str:
    if host.busy:
        return "other jobs are running"
    if host.drained_by_admin:
        return f"an admin has drained nodes: {host.reason}"
    if host.powering_down or host.held:
        return "an earlier slice is being deleted"
    return "" if host.takes_jobs else host.reason.removeprefix(OURS)
