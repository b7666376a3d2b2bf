"""What a job waits for, or what happened to it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from slurm_tpu.core import chip_faults
from slurm_tpu.core.availability import fits
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.hosts import PLACEHOLDER, Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.licenses import Share
from slurm_tpu.core.names import SliceId, slice_of_node
from slurm_tpu.core.reasons import Code, Reason, from_slurm
from slurm_tpu.core.text import count, listed

OVERDUE_AFTER = 60

_SLURMS_REASONS = {
    "BeginTime": "for its start time",
    "Cleaning": "for Slurm's delay after a requeue to end",
    "Dependency": "for the jobs that it depends on",
    "DependencyNeverSatisfied": "for good: a job that it depends on did not end as it required",
    "JobArrayTaskLimit": "for other tasks of its array to end, as the array limits how many run at once",
    "JobHeldUser": "for you to release it (`scontrol release`)",
    "JobHeldAdmin": "for an admin to release it",
    "Priority": "behind jobs of higher priority",
    "PartitionDown": "for an admin to bring its partition up",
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


def explain(
    job: Job, hosts: Mapping[str, Host], now: float, prolog: str = "", shares: Sequence[Share] = ()
) -> str:
    """`prolog` is the site's Prolog, which only a job that `launch_failed` needs.

    `shares` are what the job asks of the quotas.
    """
    own = [hosts[name] for name in job.hosts if name in hosts]
    failure = str(from_slurm(job.admin_comment) or "")
    if job.ended:
        return f"Job {job.id} {_ended(job, failure)}."
    if launch_failed(job):
        cause = (
            f"most likely the Prolog {prolog} failed or is missing there"
            if prolog
            else "slurmd's log there says why"
        )
        release = f"once that is put right, run `scontrol release {job.id}`"
        return f"Job {job.id} is held because Slurm could not launch it on its nodes: {cause}; {release}."
    if job.pending:
        pools = {name: [it for it in hosts.values() if name in it.partitions] for name in job.partitions}
        state = _pending(job, pools, now, shares)
    elif job.configuring:
        state = _configuring(own, now) if own else f"is waiting for {fold(job.hosts)} to come up"
    else:
        trouble = _trouble(job, own)
        # A job that completes gives up its hosts one by one, and those that are down at once.
        where = f" on {fold(job.hosts)}" if job.hosts else ""
        state = f"is {job.state.lower()}{where}" + (f", but {trouble}" if trouble else "")
    # Do not repeat the failure if `state` already gives it as the reason why the pool is closed.
    because = "for that reason" if failure[:100] in state else f"because {failure}"
    before = f"; it was requeued {_times(job)} {because}" if failure and job.restarts else ""
    return f"Job {job.id} {state}{before}."


def launch_failed(job: Job) -> bool:
    """Slurm holds such a job, and the drain that says why ends with the slice."""
    return job.pending and job.reason.replace("_", " ").startswith(("launch fail", "JobHoldMaxRequeue"))


def _times(job: Job) -> str:
    """We are not told why a user or Slurm requeued it, so our reason may not be the latest."""
    return "once" if job.restarts == 1 else f"{job.restarts} times, at least once"


def _ended(job: Job, failure: str) -> str:
    if on_a_bad_chip := chip_faults.ending(job):
        return on_a_bad_chip
    ending = _ENDINGS.get(job.state, f"has ended as {job.state}")
    if failure and job.restarts:
        return f"{ending}; it had been requeued {_times(job)} because {failure}"
    if failure:
        return f"ended, and could not be requeued, because {failure}" if job.crashed else ending
    return f"{ending} by itself, with no fault seen in its nodes" if job.state == "FAILED" else ending


def _trouble(job: Job, hosts: Sequence[Host]) -> str:
    """What is wrong with the slices of a job that runs."""
    drained = [host for host in hosts if host.drained_by_us]
    if warned := next((host for host in drained if host.has_reason(Code.PREEMPTION_NOTICE)), None):
        return f"{warned.name} has a {warned.our_reason}"
    if fault := chip_faults.of_job(job):
        return str(fault.reason)
    # Only a repair leaves a note on the hosts of a running job, and it drains them too.
    return str(next((host.note for host in drained if host.note), ""))


def _overdue(reason: Reason | None, now: float) -> bool:
    """Whether a wait that we announced should have ended long ago."""
    return reason is not None and reason.until is not None and now > reason.until + OVERDUE_AFTER


def _configuring(hosts: Sequence[Host], now: float) -> str:
    missing = [host for host in hosts if not host.up]
    if not missing:
        return "is about to start: all its hosts are up"
    names = fold([host.name for host in missing])
    # Slurm forgets the address at power-down, so a note on a host without one is about an earlier job.
    note = next((host.note for host in missing if host.note and host.addressed), None)
    if _overdue(note, now):
        return f"is waiting for the slice of {names}, and `slurm-tpu sync` does not seem to be running"
    if note:
        return f"is waiting for the slice of {names}: {note}"
    if any(not host.addressed or host.address == PLACEHOLDER for host in missing):
        return f"is waiting for the slice of {names} to be created"
    return f"is waiting for {names} to boot ({len(hosts) - len(missing)} of {count(len(hosts), 'host')} up)"


def _pending(job: Job, pools: Mapping[str, Sequence[Host]], now: float, shares: Sequence[Share]) -> str:
    # Slurm changes a job's reason only when it next tries to schedule the job.
    reason = job.reason
    if (reason in ("BeginTime", "Cleaning") and (job.eligible_at or 0) <= now) or (
        reason.startswith("Dependency") and not job.dependency
    ):
        reason = ""
    if "(unfulfilled)" in job.dependency and not reason:
        reason = "Dependency"
    if reason in _SLURMS_REASONS and reason not in ("Priority", "BeginTime", "Cleaning"):
        return f"is waiting {_SLURMS_REASONS[reason]}"
    free = [name for name, hosts in pools.items() if fits(job, _slices(hosts))]
    closed = {name: why for name, hosts in pools.items() if (why := _why_closed(hosts))}
    if closed and not free:
        late = "still drained after its cooldown or pause, so `slurm-tpu sync` does not seem to be running"
        states = {name: late if _overdue(why, now) else why.text for name, why in closed.items()}
        each = listed([f"pool {name} is {state}" for name, state in states.items()])
        paused = any(why.code is Code.PAUSED for why in closed.values())
        return f"is waiting because {each}" + (" (an admin can run `slurm-tpu unpause`)" if paused else "")
    if shares and (for_chips := _for_chips(shares, reason, has_nodes=bool(free))):
        return for_chips
    usable = [it for hosts in pools.values() for it in hosts if it.name not in job.excluded_hosts]
    usable = [it for it in usable if it.name in job.required_hosts] or usable
    shut_out = reason == "Priority" and usable and all(host.drained_by_admin for host in usable)
    if reason in _SLURMS_REASONS and not shut_out:
        return f"is waiting {_SLURMS_REASONS[reason]}"
    if free and job.lacks_nodes:
        overdue = now > (job.eligible_at or 0) + OVERDUE_AFTER
        if overdue and any(host.note and host.note.code is Code.STUCK for host in pools[free[0]]):
            return f"is waiting because pool {free[0]} is stuck: Slurm does not use its free slices"
        return f"is waiting for Slurm to schedule it, although pool {free[0]} has room for it now"
    obstacles = dict.fromkeys(filter(None, map(_obstacle, usable)))
    if obstacles and not free and not re.match(r"Assoc|QOS", reason):
        return f"is waiting for a free slice in {' or '.join(pools)} ({'; '.join(list(obstacles)[:3])})"
    return f"is waiting for Slurm to schedule it ({reason or 'no reason given yet'})"


def _for_chips(shares: Sequence[Share], reason: str, *, has_nodes: bool) -> str:
    """Slurm gives the reason Licenses only to the first job that lacks them, so the counts decide."""
    quota, needed, used, total = min(shares, key=lambda it: it.total - it.used - it.needed)
    if needed > total:
        return f"cannot start: it needs {needed} chips, and quota {quota} has only {total}"
    in_use = f"it needs {count(needed, 'chip')}, and {used} of the {total} chips of quota {quota} are in use"
    if reason in ("BeginTime", "Cleaning") or re.match(r"Assoc|QOS", reason):
        return ""
    if needed > total - used:
        return f"is waiting for chips: {in_use}"
    if has_nodes and reason == "Priority":
        return f"is waiting behind jobs of higher priority: {in_use}"
    if has_nodes and reason == "Licenses":
        return f"is waiting for another license, or for chips that are kept for a job ahead of it: {in_use}"
    if has_nodes and used and not reason:
        return f"is waiting for its turn, as Slurm may keep chips for a job ahead of it: {in_use}"
    return ""


def _slices(hosts: Iterable[Host]) -> Iterable[list[Host]]:
    grouped: dict[SliceId, list[Host]] = defaultdict(list)
    for host in hosts:
        if slice_id := slice_of_node(host.name, host.features):
            grouped[slice_id].append(host)
    return grouped.values()


def _why_closed(hosts: Sequence[Host]) -> Reason | None:
    reasons = (host.our_reason for host in hosts if host.drained_by_us)
    return next((it for it in reasons if it and it.code in (Code.PAUSED, Code.COOLDOWN, Code.CLOSED)), None)


def _obstacle(host: Host) -> str:
    if host.busy:
        return "other jobs are running"
    if host.drained_by_admin:
        return f"an admin has drained nodes: {host.reason}"
    if host.powering_down or host.drained_until_deleted:
        return "an earlier slice is being deleted"
    return "" if host.takes_jobs else str(host.our_reason or host.reason)
