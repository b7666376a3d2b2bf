"""Failing a slice: its jobs learn why, and its hosts go down."""

from dataclasses import replace

from slurm_tpu.core.actions import Address, PowerDown, Tell
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.hosts import OURS, PLACEHOLDER, PREEMPTION_NOTICE, RESUME_TIMEOUT
from slurm_tpu.planner import requeue
from slurm_tpu.planner.decision import SLURMS_TURN, Lesson, Scene, Step
from slurm_tpu.planner.snapshot import Slice


def fail(s: Slice, scene: Scene, reason: str, lesson: Lesson | None = None, *, lost: bool = False) -> Step:
    """Nothing is deleted here. That follows when Slurm shows every host as powering down."""
    harmed = requeue.of(s, scene, reason, lost=lost)
    tell = [Tell(s.id, reason, job) for job in s.jobs if job.holds_hosts and job.state != "COMPLETING"]
    hosts = tuple(host.name for host in s.hosts if not host.powering_down)
    # A new slurmd that got one of slurmctld's repeated orders to kill would end the job's next run.
    quiet_at = scene.now + scene.message_timeout if s.up else s.record.quiet_at
    return Step(
        replace(s.record, failed=reason, quiet_at=quiet_at, casualties=harmed),
        (*placeholders(s), *tell, *([PowerDown(s.id, reason, hosts)] if hosts else [])),
        note="failed",
        due=scene.now,
        lesson=None if s.record.failed else lesson,
    )


def placeholders(s: Slice) -> list[Address]:
    """An address for each starting host that has none. It also marks Slurm's request as one we have seen."""
    hosts = tuple(host.name for host in s.hosts if host.starting and not host.addressed)
    return [Address(s.id, "a placeholder", hosts, (PLACEHOLDER,) * len(hosts))] if hosts else []


def await_power_down(s: Slice, scene: Scene) -> Step:
    return Step(s.record, note="waiting for Slurm to power it down", due=scene.now + 2 * SLURMS_TURN)


def lost(s: Slice, scene: Scene) -> Step:
    return fail(s, scene, loss(s), lost=True)


def loss(s: Slice) -> str:
    if s.found is None:
        return f"{s.id} vanished from {s.record.place.zone if s.record.place else 'the cloud'}"
    if s.found.state == "PREEMPTED":
        return f"{s.id} was preempted in {s.found.zone}"
    state = s.found.state or s.found.phase.value
    return f"{s.id} was preempted or shut down in {s.found.zone} (it is {state})"


def host_down(s: Slice, scene: Scene) -> Step:
    down = [host for host in s.hosts if host.down]
    if any(host.reason == PREEMPTION_NOTICE for host in down):
        where = f" in {s.found.zone}" if s.found else ""
        return fail(s, scene, f"{s.id} was preempted{where}", lost=True)

    why = down[0].reason
    if why.startswith(OURS):
        # An earlier pass was interrupted while it failed this slice.
        return fail(s, scene, why.removeprefix(OURS))
    never_booted = any("invalid_reg" in host.flags or host.reason == RESUME_TIMEOUT for host in down)
    reason = f"{fold([host.name for host in down])} went down ({s.boot_failure or why})"
    return fail(s, scene, reason, Lesson.BOOT_FAILED if never_booted and s.found else None)
