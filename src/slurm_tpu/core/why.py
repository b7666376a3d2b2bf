"""What a job waits for, or what happened to it, from nothing but what Slurm shows to any user."""

import re
from collections.abc import Mapping, Sequence

from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.hosts import HELD, OURS, PLACEHOLDER, Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.text import count

_SLURMS_REASONS = {
    "BeginTime": "for its start time",
    "Cleaning": "for Slurm's delay after a requeue to end",
    "Dependency": "for the jobs that it depends on",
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


def explain(job: Job, hosts: Mapping[str, Host], partitions: Mapping[str, Sequence[str]]) -> str:
    own = [hosts[name] for name in job.hosts if name in hosts]
    mishap = job.admin_comment.partition(OURS)[2]
    if job.ended:
        return f"Job {job.id} {_ended(job, mishap)}."
    if job.pending:
        pools = {
            name: [hosts[it] for it in partitions.get(name, ()) if it in hosts] for name in job.partitions
        }
        now = _pending(job, pools)
    elif job.state == "CONFIGURING":
        now = _configuring(own) if own else f"is waiting for {fold(job.hosts)} to come up"
    else:
        note = next(filter(None, map(_note, own)), "")
        now = f"is {job.state.lower()} on {fold(job.hosts)}" + (f", but {note}" if note else "")
    # The mishap that closed the pool has been told already.
    because = "for that reason" if mishap[:100] in now else f"because {mishap}"
    before = f"; it was requeued {_times(job)} {because}" if mishap and job.restarts else ""
    return f"Job {job.id} {now}{before}."


def _times(job: Job) -> str:
    return "once" if job.restarts == 1 else f"{job.restarts} times, most recently"


def _ended(job: Job, mishap: str) -> str:
    ending = _ENDINGS.get(job.state, f"has ended as {job.state}")
    if mishap and job.restarts and job.state != "NODE_FAIL":
        return f"{ending}; it had been requeued {_times(job)} because {mishap}"
    if mishap:
        return f"ended, and could not be requeued, because {mishap}" if job.crashed else ending
    return f"{ending} by itself, with no fault seen in its nodes" if job.state == "FAILED" else ending


def _note(host: Host) -> str:
    return host.comment.removeprefix(OURS) if host.comment.startswith(OURS) else ""


def _configuring(hosts: Sequence[Host]) -> str:
    missing = [host for host in hosts if not host.up]
    if not missing:
        return "is about to start: all its hosts are up"
    names = fold([host.name for host in missing])
    if note := next(filter(None, map(_note, missing)), ""):
        return f"is waiting for the slice of {names}: {note}"
    if any(host.address in (host.name, PLACEHOLDER) for host in missing):
        return f"is waiting for the slice of {names} to be created"
    return f"is waiting for {names} to boot ({len(hosts) - len(missing)} of {count(len(hosts), 'host')} up)"


def _pending(job: Job, pools: Mapping[str, Sequence[Host]]) -> str:
    if job.reason in _SLURMS_REASONS and job.reason not in ("Priority", "BeginTime", "Cleaning"):
        return f"is waiting {_SLURMS_REASONS[job.reason]}"
    closed = [f"pool {name} is {why}" for name, hosts in pools.items() if (why := _closure(hosts))]
    if closed:
        paused = any(it.startswith("paused") for it in map(_closure, pools.values()))
        cure = " (an admin can run `slurm-tpu unpause`)" if paused else ""
        return f"is waiting because {' and '.join(closed)}{cure}"
    if job.reason in _SLURMS_REASONS:
        return f"is waiting {_SLURMS_REASONS[job.reason]}"
    hosts = [host for members in pools.values() for host in members]
    obstacles = dict.fromkeys(filter(None, map(_obstacle, hosts)))
    if obstacles and not re.match(r"Assoc|QOS", job.reason):
        return f"is waiting for a free slice in {' or '.join(pools)} ({'; '.join(list(obstacles)[:3])})"
    return f"is waiting for Slurm to schedule it ({job.reason or 'no reason given yet'})"


def _closure(hosts: Sequence[Host]) -> str:
    reasons = (host.reason.removeprefix(OURS) for host in hosts if host.drained_by_us)
    return next((reason for reason in reasons if reason.startswith(("paused", "cooling down"))), "")


def _obstacle(host: Host) -> str:
    if host.busy:
        return "other jobs are running"
    if host.drained_by_admin:
        return f"an admin has drained nodes: {host.reason}"
    if host.powering_down or host.reason.startswith(HELD):
        return "an earlier slice is being deleted"
    return "" if host.takes_jobs else host.reason.removeprefix(OURS)
