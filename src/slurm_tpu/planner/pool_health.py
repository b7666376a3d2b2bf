"""Cooldowns and pauses, and what they mean for the hosts of slices at rest."""

from collections.abc import Iterable
from dataclasses import replace

from slurm_tpu.core.actions import Action, Address, Drain, HandBack, OnHosts, PowerDownAgain, PowerUp, SetIdle
from slurm_tpu.core.fleet import Pool
from slurm_tpu.core.hosts import OURS, Host, for_slurm
from slurm_tpu.core.records import PoolRecord
from slurm_tpu.core.text import count, moment
from slurm_tpu.planner.decision import SLURMS_TURN, Lesson, Scene, Step
from slurm_tpu.planner.snapshot import Slice

BOOT_FAILURES_TO_PAUSE = 3


def current(record: PoolRecord, pool: Pool, now: float) -> PoolRecord:
    """Without a cooldown that is over, or a pause that a change of the config may have cured."""
    if record.paused and record.paused_revision != pool.revision:
        return PoolRecord()
    return replace(record, cooling="", cooling_until=0) if now >= record.cooling_until else record


def paused(record: PoolRecord, pool: Pool, reason: str) -> PoolRecord:
    return record if record.paused else PoolRecord(paused=reason, paused_revision=pool.revision)


def learn(record: PoolRecord, pool: Pool, steps: Iterable[Step], now: float) -> PoolRecord:
    avoided = record.avoided
    for step in steps:
        reason = step.record.failed
        if step.lesson is Lesson.BOOTED:
            record = replace(record, boot_failures=0, avoided=())
        elif step.lesson is Lesson.INCURABLE:
            record = paused(record, pool, reason)
        elif step.lesson is Lesson.BOOT_FAILED:
            record = replace(record, boot_failures=record.boot_failures + 1)
            if record.boot_failures >= BOOT_FAILURES_TO_PAUSE:
                reason = f"{record.boot_failures} boots failed in a row; the last: {reason}"
                record = paused(record, pool, reason)
        elif step.lesson is Lesson.NO_CAPACITY:
            attempt = step.record.attempt
            refused = {refusal.zone for refusal in attempt.refusals} if attempt else set()
            # A multislice job cannot change zones within one attempt, so its next attempt does.
            if refused - {*avoided} and {place.zone for place in pool.places} - refused - {*avoided}:
                record = replace(record, avoided=tuple(sorted({*record.avoided, *refused})))
            else:
                record = replace(record, cooling=reason, cooling_until=now + pool.cooldown, avoided=())
    return current(record, pool, now)


def closure(record: PoolRecord) -> str:
    """Why the pool takes no new slices, if so."""
    if record.paused:
        return f"paused: {record.paused}"
    return f"cooling down until {moment(record.cooling_until)}: {record.cooling}" if record.cooling else ""


def obstacle(s: Slice) -> str:
    """Why this one slice cannot be made, if so. Trying would only requeue its job again and again."""
    if s.pool is None:
        return "it is not in the config"
    if s.hosts and tuple(host.name for host in s.hosts) != s.id.host_names(s.pool.shape.hosts):
        hosts = count(s.pool.shape.hosts, "host")
        return f"it has {hosts}, but Slurm shows {len(s.hosts)}; an admin must run `slurm-tpu apply`"
    if s.stranger and not s.found:
        return f"the name {s.stranger.name} is taken in {s.stranger.zone} by a TPU that is not this cluster's"
    return ""


def rest(s: Slice, step: Step, scene: Scene) -> Step:
    """Offer the hosts to jobs, or keep jobs away so that they move on to another pool."""
    in_the_way = obstacle(s)
    closed = in_the_way or closure(scene.pool)
    if in_the_way and s.pool:
        step = replace(step, problem=in_the_way)

    # A job can take a host between the two commands that hand it back, if we are killed there.
    if taken := _names(h for h in s.hosts if h.powering_down and h.allocated):
        return step.followed_by(HandBack(s.id, "a job has it already", taken)).due_by(scene.now)

    if closed:
        # Handing back and draining cannot be done in one command, and a job would slip in between.
        reason = for_slurm(OURS + closed)
        hosts = _names(h for h in s.hosts if not _out(h, s) and not (h.drained and h.reason == reason))
        if hosts and s.pool is None:
            # Only its record says that these hosts are ours, so it stays until they are seen to be drained.
            step = replace(step, record=replace(step.record, released=True), due=scene.now + SLURMS_TURN)
        return step.followed_by(Drain(s.id, reason, hosts)) if hosts else step

    # Handing back wipes an admin's drain until we restore it, and a pending job would slip in between.
    released = [
        h for h in s.hosts if h.released and not h.leaving and not (_out(h, s) and scene.jobs_pending)
    ]
    reopened = [h for h in s.hosts if h.drained_by_us and not h.released and not _out(h, s)]
    gone = "its slice is stopped" if s.found else "its slice is gone"
    actions: list[Action] = []

    def add(kind: type[OnHosts], reason: str, hosts: Iterable[Host]) -> None:
        if names := _names(hosts):
            actions.append(kind(s.id, reason, names))

    # At ResumeTimeout Slurm keeps the address, which the cloud may by now have given to another slice.
    if stale := _names(h for h in released if h.off and h.addressed):
        actions.append(Address(s.id, "it has none", stale, stale))
    add(SetIdle, gone, (h for h in released if (h.drained or h.down) and h.accepts_idle))
    add(HandBack, gone, (h for h in released if h.powering_down))
    add(SetIdle, "the pool is open", (h for h in reopened if h.accepts_idle))
    broken = [h for h in (*released, *reopened) if h.off and not h.accepts_idle]
    add(PowerDownAgain, "Slurm takes no other command for it", broken)
    if s.doubt or any(h.leaving for h in s.hosts) or broken:
        return step.followed_by(*actions)
    if s.static and not any(_out(host, s) for host in s.hosts):
        add(PowerUp, "it is static", s.hosts)
    else:
        flagged = (h for h in s.hosts if h.off and h.not_responding and h.takes_jobs)
        add(PowerDownAgain, "Slurm has it as not responding", flagged)
    return step.followed_by(*actions)


def _out(host: Host, s: Slice) -> bool:
    """An admin has taken it out of service, though our commands may have wiped that drain for now."""
    return host.drained_by_admin or any(name == host.name for name, _ in s.record.drains)


def _names(hosts: Iterable[Host]) -> tuple[str, ...]:
    return tuple(host.name for host in hosts)
