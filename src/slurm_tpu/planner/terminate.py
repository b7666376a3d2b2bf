"""A slice that Slurm does not want."""

from dataclasses import replace

from slurm_tpu.core.actions import Drain, Stop
from slurm_tpu.core.cloud import Phase
from slurm_tpu.core.hosts import HELD, Host
from slurm_tpu.core.records import Record, Verb
from slurm_tpu.planner import calls, cancel, failure, requeue, running
from slurm_tpu.planner.decision import LOOK_AGAIN, SLURMS_TURN, Lesson, Scene, Step
from slurm_tpu.planner.snapshot import ALIVE, Slice


def change_nothing(s: Slice, scene: Scene) -> Step:
    """The cloud cannot be read. Hosts that Slurm has released are held, so that this is not forgotten."""
    assert s.doubt is not None
    problem = str(s.doubt) if s.active or s.released or s.record.place else ""
    if s.active or not s.released:
        return Step(s.record, problem=problem, resting=not s.active and not s.record.place)
    due = None if s.doubt.cause in calls.INCURABLE else scene.now + LOOK_AGAIN
    return Step(replace(s.record, released=True), _hold(s), "cannot be seen", problem=problem, due=due)


def the_other_hosts(s: Slice, scene: Scene) -> Step:
    """Some hosts are released, and a part of a slice is no use to anyone."""
    reason = "other hosts of the slice were powered down"
    if s.starting and not s.busy:
        return cancel.end(s, scene, reason)
    if s.starting and not s.running:
        return failure.fail(s, scene, f"{s.id} cannot start: {reason}")
    record = replace(s.record, runs=requeue.current_runs(s))
    actions = (*running.retire(s, reason), *_hold(s))
    if s.busy:
        return Step(record, actions, "kept until its job ends")
    return Step(
        record, actions, "waiting for Slurm to power down its other hosts", due=scene.now + 2 * SLURMS_TURN
    )


def released(s: Slice, scene: Scene) -> Step:
    record = replace(s.record, released=True, runs=())
    idled_out = not (s.record.released or s.record.failed or any(host.down for host in s.hosts))
    lesson = Lesson.BOOTED if idled_out and s.phase is Phase.READY else None
    booted = record.attempt is not None and (record.attempt.registered or record.attempt.up)
    if idled_out and (s.phase is Phase.LOST or (booted and s.phase not in ALIVE)):
        record = replace(record, casualties=requeue.of(s, scene, failure.loss(s), lost=True))

    if s.busy and (s.found or not any(host.powering_down and host.allocated for host in s.hosts)):
        step = Step(record, note="waiting for its job to finish completing", due=scene.now + LOOK_AGAIN)
    elif s.found is None and scene.now < record.quiet_at:
        step = Step(record, note="waiting for Slurm to stop calling its old workers", due=record.quiet_at)
    elif s.found is None or is_kept_stopped(s):
        step = at_rest(replace(s, record=record), scene)
    elif _stops(s) and not calls.overdue(record, scene.now):
        step = _stop(s, record, scene)
    else:
        step = calls.delete(s, record, record.failed or record.spoiled or "Slurm powered it down", scene.now)
    return replace(step if step.resting else step.preceded_by(*_hold(s)), lesson=lesson)


def _stops(s: Slice) -> bool:
    """Only a sound slice is worth keeping, and one that refuses to stop would go on billing."""
    call = s.record.call
    refused = call is not None and call.verb is Verb.STOP and call.fault is not None and call.tries >= 3
    sound = not (s.record.failed or refused or any(host.down for host in s.hosts))
    return _worth_keeping(s) and sound and s.phase in (Phase.READY, Phase.STOPPING)


def _worth_keeping(s: Slice) -> bool:
    if s.pool is None or s.found is None or not s.pool.stops:
        return False
    deleting = s.record.call is not None and s.record.call.verb is Verb.DELETE
    current = not (s.outdated or s.found.maintenance) and s.found.ref.place in s.pool.places
    return current and not (s.record.spoiled or s.record.failed or deleting)


def is_kept_stopped(s: Slice) -> bool:
    return s.phase is Phase.STOPPED and _worth_keeping(s)


def _stop(s: Slice, record: Record, scene: Scene) -> Step:
    assert s.found is not None
    note = f"being stopped in {s.found.zone}"
    record = replace(record, ending_at=record.ending_at or scene.now)
    if s.phase is Phase.STOPPING:
        return Step(record, note=note, watch=True)
    return calls.send(record, Verb.STOP, Stop(s.id, "Slurm powered it down", s.found), note, scene.now)


def _hold(s: Slice) -> tuple[Drain, ...]:
    """Without a drain, Slurm would reuse the hosts at SuspendTimeout, deleted or not."""
    hosts = tuple(host.name for host in s.hosts if _needs_holding(host))
    return (Drain(s.id, HELD + (s.record.failed or "until the slice is gone"), hosts),) if hosts else ()


def _needs_holding(host: Host) -> bool:
    return not (host.active or host.held or host.drained_by_admin)


def at_rest(s: Slice, scene: Scene) -> Step:
    """Gone, or stopped for later."""
    call = s.record.call
    if s.found is None and call and call.may_yet_create(scene.now):
        record = replace(s.record, released=True)
        return Step(record, note="waiting for an earlier create to end", due=scene.now + LOOK_AGAIN)
    return Step(replace(s.record.cleared(), place=s.record.place), resting=True)
