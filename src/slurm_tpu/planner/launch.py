"""A slice that Slurm wants and does not have yet: from the first sight of it until it is up."""

import ipaddress
from dataclasses import replace

from slurm_tpu.core.actions import Address, PowerUp, Start
from slurm_tpu.core.cloud import CloudSlice, Phase
from slurm_tpu.core.fleet import RESUME_MARGIN, Pool
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.records import Attempt, Verb
from slurm_tpu.core.schedule import brief_pause
from slurm_tpu.core.text import count, span
from slurm_tpu.planner import calls, cancel, placement, pool_health, requeue, running
from slurm_tpu.planner.decision import LOOK_AGAIN, Lesson, Scene, Step
from slurm_tpu.planner.failure import fail, placeholders
from slurm_tpu.planner.snapshot import ALIVE, Slice


def wanted(slice_: Slice, scene: Scene) -> Step:
    s, attempt = _with_attempt(slice_, scene.now)
    if why := cancel.reason(s, attempt, scene):
        return cancel.end(s, scene, why)
    if s.running:
        # Slurm ran a job on a part of the slice. Whatever ails the rest must wait for it.
        return Step(s.record, note="kept until its job ends")
    if s.pool is None and s.phase in ALIVE:
        return Step(s.record, (*placeholders(s), *running.retire(s, running.UNCONFIGURED)), "booting")
    if obstacle := pool_health.obstacle(s):
        return fail(s, scene, f"{s.id} cannot be created: {obstacle}")
    if scene.pool.paused and s.found is None and not s.record.place:
        return fail(s, scene, f"pool {s.id.pool} is paused: {scene.pool.paused}")
    assert s.pool is not None
    if s.boot_failure and not s.record.spoiled:
        return fail(s, scene, f"{s.id} failed to boot: {s.boot_failure}", Lesson.BOOT_FAILED)
    if s.found and (reason := running.drained_by_slurm(s)):
        return fail(s, scene, f"{s.id} failed to boot: {reason}", Lesson.BOOT_FAILED)

    step = _advance(s, s.pool, attempt, scene)
    if step.record.failed:
        return step
    deadline = deadline_of(s.pool, step.record.attempt or attempt)
    if scene.now >= deadline:
        return _too_late(s, s.pool, step, scene)
    if step.watch or step.due is not None:
        step = step.due_by(deadline)
    off = tuple(host.name for host in s.hosts if host.off)
    power_up = [PowerUp(s.id, "a slice is powered up whole", off)] if off else []
    registers = any(isinstance(action, Address) for action in step.actions)
    return step.preceded_by(*([] if registers else placeholders(s)), *power_up)


def wait_for_sight(slice_: Slice, scene: Scene) -> Step:
    """The slice may exist where we cannot look, so another must not be created."""
    s, attempt = _with_attempt(slice_, scene.now)
    assert s.doubt is not None
    reason = f"{s.id} cannot be created: {s.doubt}"
    if s.doubt.cause in calls.INCURABLE and not s.record.place:
        return fail(s, scene, reason, Lesson.INCURABLE)
    if s.pool and scene.now >= deadline_of(s.pool, replace(attempt, granted_at=None)):
        return fail(s, scene, reason)
    note = f"waiting for the cloud to answer ({s.doubt.message})"
    return Step(s.record, tuple(placeholders(s)), note, public=True, due=scene.now + LOOK_AGAIN)


def _with_attempt(s: Slice, now: float) -> tuple[Slice, Attempt]:
    """Go on with the attempt in the ledger, or begin one if this request of Slurm's is new."""
    record, attempt = s.record, s.record.attempt
    untouched = not any(host.addressed for host in s.hosts if host.active)
    if untouched and not s.up:
        attempt = Attempt(wanted_at=now)
        call = record.call if record.call and record.call.verb is Verb.DELETE else None
        stale = _why_stale(s) or ("it is being deleted" if call and s.found else "")
        record = replace(record.cleared(), place=record.place, call=call, spoiled=stale)
    elif attempt is None or attempt.up or record.released:
        # We have addressed the hosts, so what exists is this request's, and the ledger is lost or behind.
        attempt, record = Attempt(wanted_at=now), replace(record.cleared(), place=record.place)
    attempt = cancel.track_job(s, attempt, now)
    spoiled = "" if s.up else record.spoiled
    record = replace(record, attempt=attempt, spoiled=spoiled, failed="", runs=requeue.current_runs(s))
    return replace(s, record=record), attempt


def _why_stale(s: Slice) -> str:
    if s.found is None and s.doubt and s.record.place:
        return "it is from before this request"
    if s.found is None:
        return ""
    if s.record.spoiled or s.outdated:
        return s.record.spoiled or "its pool's settings have changed"
    unbooted = s.phase in (Phase.UNFINISHED, Phase.QUEUED, Phase.CREATING) and not s.found.addresses
    if (unbooted or s.phase is Phase.STOPPED) and s.pool and s.found.ref.place in s.pool.places:
        return ""
    return "it is from before this request, so its slurmd can no longer register"


def _advance(s: Slice, pool: Pool, attempt: Attempt, scene: Scene) -> Step:
    if s.record.spoiled and s.found:
        step = calls.delete(s, s.record, s.record.spoiled, scene.now)
        return replace(step, note=f"an earlier slice is {step.note}", public=True)
    if s.record.spoiled:
        s = replace(s, record=replace(s.record, spoiled="", call=None, ending_at=None))
    elif s.found and attempt.place != s.found.ref.place:
        attempt = replace(attempt, place=s.found.ref.place, placed_at=scene.now)
        s = replace(s, record=replace(s.record, attempt=attempt))

    if fault := placement.refusal(s, pool, attempt, scene.now):
        return placement.refused(s, pool, attempt, fault, scene)
    if s.found and s.phase in ALIVE:
        return _boot(s, s.found, pool, attempt, scene)
    if s.found and s.phase is Phase.QUEUED and s.found.ref.place not in pool.places:
        return placement.leave(s, pool, attempt, scene)
    if s.found and s.phase is Phase.QUEUED:
        return placement.queued(s, s.found, pool, attempt, scene.now)
    if s.found and s.phase in (Phase.STOPPING, Phase.DELETING):
        return Step(s.record, note=f"an earlier slice is {s.found.phase.value}", public=True, watch=True)
    if not all(host.powering_up for host in s.hosts):
        due = scene.now + brief_pause(scene.now - attempt.wanted_at)
        return Step(s.record, note="waiting for Slurm to power up its hosts", due=due)
    if s.found and s.phase is Phase.STOPPED:
        start = Start(s.id, "Slurm wants it", s.found)
        return calls.send(s.record, Verb.START, start, f"being started in {s.found.zone}", scene.now)
    return placement.create(s, pool, attempt, scene)


def _boot(s: Slice, found: CloudSlice, pool: Pool, attempt: Attempt, scene: Scene) -> Step:
    if found.phase is not Phase.READY and len(found.addresses) < len(s.hosts):
        found = replace(found, addresses=())  # Nothing says that the workers all appear at once.
    if found.addresses and len(found.addresses) != len(s.hosts):
        workers, hosts = count(len(found.addresses), "worker"), count(len(s.hosts), "host")
        reason = f"the cloud made {s.id} with {workers}, but it should have {hosts}"
        return fail(s, scene, reason, Lesson.BOOT_FAILED)
    if not all(map(_is_address, found.addresses)):
        return fail(s, scene, f"the cloud gave {s.id} a worker with no IP address", Lesson.BOOT_FAILED)

    # A request can be hours in leaving Google's queue. That counts as waiting, and not as booting.
    leaving_queue = not found.addresses and scene.now < attempt.wanted_at + pool.wait_for_capacity
    granted_at = None if leaving_queue else attempt.granted_at or scene.now
    attempt = replace(attempt, granted_at=granted_at, registered=bool(found.addresses))
    record = replace(s.record, attempt=attempt)
    working = not found.addresses or bool(record.call and record.call.operations)
    note = f"{'being created' if working else 'booting'} in {found.zone}"
    step = Step(
        record, note=placement.with_refusals(note, attempt), public=bool(attempt.refusals), watch=working
    )

    # A host that is up has registered its own address, and must keep it.
    pairs = [
        (h.name, ip)
        for h, ip in zip(s.hosts, found.addresses, strict=False)
        if h.starting and h.address != ip
    ]
    if not pairs:
        return step
    names, addresses = zip(*pairs, strict=True)
    return step.followed_by(Address(s.id, f"its workers in {found.zone}", names, addresses))


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def deadline_of(pool: Pool, attempt: Attempt) -> float:
    overall = attempt.wanted_at + pool.resume_timeout - RESUME_MARGIN
    return overall if attempt.granted_at is None else min(overall, attempt.granted_at + pool.boot_timeout)


def _too_late(s: Slice, pool: Pool, step: Step, scene: Scene) -> Step:
    attempt = step.record.attempt
    assert attempt is not None
    if not attempt.registered:
        waited = span(scene.now - attempt.wanted_at)
        return fail(s, scene, f"{s.id} was not created in {waited}; it was still {step.note or 'on its way'}")
    missing = fold([host.name for host in s.hosts if not host.up])
    reason = f"{missing} did not register within the boot timeout of {span(pool.boot_timeout)}"
    if s.slow_stage:
        reason += f", still in stage {s.slow_stage}"
    return fail(s, scene, reason, Lesson.BOOT_FAILED)
