"""A slice whose hosts are up."""

from dataclasses import replace

from slurm_tpu.core.actions import Drain, Retire, Undrain
from slurm_tpu.core.fleet import DEFAULT_REPAIR_TIMEOUT
from slurm_tpu.core.hosts import OURS
from slurm_tpu.core.records import Attempt
from slurm_tpu.core.text import span
from slurm_tpu.planner import dependents, failure, requeue
from slurm_tpu.planner.decision import SLURMS_TURN, Lesson, Scene, Step
from slurm_tpu.planner.snapshot import Slice

UNCONFIGURED = "it is no longer in the config"
COMPLETING_TIME = 60
"""Twice Slurm's default KillWait, after which a sound host has ended a job by force."""


def in_service(s: Slice, scene: Scene) -> Step:
    attempt = s.record.attempt or Attempt(wanted_at=(s.found and s.found.created) or scene.now)
    # Replacing such a slice without counting it would buy one after another.
    if s.record.attempt and not attempt.up and not s.running and (why := drained_by_slurm(s)):
        return failure.fail(s, scene, f"{s.id} failed to boot: {why}", Lesson.BOOT_FAILED)
    record = replace(
        s.record.cleared(),
        place=s.record.place,
        attempt=attempt if attempt.up else Attempt(attempt.wanted_at, up=True),
        spoiled=s.record.spoiled if attempt.up else "",
        outlived=requeue.outlived(s, scene.now),
        runs=requeue.runs_to_remember(s, scene),
        dependents=dependents.to_remember(s, scene),
    )
    step = Step(record, lesson=None if attempt.up else Lesson.BOOTED)
    reason = record.spoiled or _reason_to_retire(s)
    if reason:
        step = replace(step, actions=retire(s, reason), note=f"retiring: {reason}")
    if any(host.leaving for host in s.hosts) and not s.busy:
        return replace(step, note="waiting for Slurm to power it down", due=scene.now + 2 * SLURMS_TURN)
    if reason:
        return step
    if s.pool and s.pool.slices_per_job > 1 and any(host.drained_by_admin for host in s.hosts):
        # Slurm prefers warm hosts, and would keep multislice jobs waiting for these rather than go elsewhere.
        usable = tuple(host.name for host in s.hosts if host.takes_jobs)
        drain = Drain(s.id, OURS + "another host of its slice is drained", usable)
        return step.followed_by(drain) if usable else step
    # Slurm takes an undrain for word from the host, and would miss that it has rebooted under its job.
    drained = tuple(host.name for host in s.hosts if host.drained_by_us and not s.busy)
    return step.followed_by(Undrain(s.id, "it is in service", drained)) if drained else step


def _reason_to_retire(s: Slice) -> str:
    if s.pool is None:
        return UNCONFIGURED
    if any(host.leaving for host in s.hosts) and not all(host.leaving for host in s.hosts):
        return "other hosts of the slice are being powered down"
    if s.outdated:
        return "its pool's settings have changed"
    if s.found and s.found.maintenance:
        return f"Google has announced maintenance for {s.found.maintenance}"
    return drained_by_slurm(s)


def drained_by_slurm(s: Slice) -> str:
    return next(
        (f"Slurm drained {host.name} ({host.reason})" for host in s.hosts if host.drained_by_slurm), ""
    )


def retire(s: Slice, reason: str) -> tuple[Retire, ...]:
    """An admin's drain already keeps jobs away, so it keeps its reason for as long as one runs."""
    hosts = tuple(
        host.name
        for host in s.hosts
        if host.active and not host.leaving and not (host.drained_by_admin and s.busy)
    )
    return (Retire(s.id, reason, hosts),) if hosts else ()


def wait_for_repair(s: Slice, scene: Scene) -> Step:
    assert s.found is not None
    timeout = s.pool.repair_timeout if s.pool else DEFAULT_REPAIR_TIMEOUT
    reason = f"Google is repairing {s.id} in {s.found.zone}"
    since = s.record.repairing_at or scene.now
    if scene.now >= since + timeout:
        return failure.fail(s, scene, f"{reason}, and has not finished in {span(timeout)}", lost=True)
    # Slurm requeues a job only once its hosts have answered or are down.
    if any(
        job.state == "COMPLETING" and (job.ended_at or 0) <= scene.now - COMPLETING_TIME for job in s.jobs
    ):
        return failure.fail(s, scene, f"{reason}, and its hosts do not answer", lost=True)
    # A job that still runs may yet live through the repair; one that crashes died of it.
    record = replace(s.record, repairing_at=since, casualties=requeue.of(s, scene, reason, lost=True))
    hosts = tuple(host.name for host in s.hosts if host.takes_jobs)
    return Step(record, (Drain(s.id, OURS + reason, hosts),) if hosts else (), note=reason, public=True)
