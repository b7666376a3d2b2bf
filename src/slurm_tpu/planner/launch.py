"""A slice that Slurm is waiting for: from its request until every slurmd has registered."""

from dataclasses import replace

from slurm_tpu.core import reasons
from slurm_tpu.core.actions import Create, PowerUp, SetAddress, Start
from slurm_tpu.core.cloud import Phase
from slurm_tpu.core.faults import Cause
from slurm_tpu.core.fleet import Pool
from slurm_tpu.core.hosts import PLACEHOLDER
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import Launching, Verb
from slurm_tpu.core.schedule import short_pause
from slurm_tpu.planner import admission, calls, placement
from slurm_tpu.planner.classify import cancel_at
from slurm_tpu.planner.decision import CLOUD_DELAY, Context, Decision
from slurm_tpu.planner.slice import Slice

QUEUEING_TIME = 20
"""How long a hook polls a queued request's operation, which may last as long as the wait."""
HOOK_DELAY = 30
"""How long before we first see a request its job may have been cancelled."""


def track(s: Slice, context: Context) -> Slice:
    """Bring the record of a launching slice up to date with what is observed. This takes no action."""
    if not s.launching:
        return s
    s = _track_job(_begin(s, context.now), context.now)
    if _launch(s).leftover and s.up:
        s = _update(s, leftover=None)
    elif _launch(s).leftover and not (s.found or s.unknown):
        s = _without_call(_update(s, leftover=None))
    if s.pool is None or s.unknown or _launch(s).leftover:
        return s
    return _track_zone(_track_wait(s, s.pool, context.now), s.pool, context)


def _begin(s: Slice, now: float) -> Slice:
    """Slurm forgets a node's address at power-down. So if no host has one, Slurm's request is new."""
    call = s.record.last_call
    if not s.up and not any(host.addressed for host in s.hosts if host.active):
        call = call if call and call.verb is Verb.DELETE else None
        launch = Launching(now, leftover=_leftover(s, deleting=call is not None), leftover_since=now)
    elif s.record.launch is None:
        # We have addressed the hosts, so what exists is this request's, and the record is lost or behind.
        call, launch = call if call and call.verb is Verb.CREATE else None, Launching(now)
    else:
        return s
    return replace(s, record=replace(s.record, last_call=call, lifecycle=launch, runs=()))


def _leftover(s: Slice, *, deleting: bool) -> Reason | None:
    """Why a slice from before this request cannot serve it."""
    if s.found is None:
        may_exist = s.unknown and s.record.location
        return Reason(Code.LEFTOVER, "it is from before this request") if may_exist else None
    if s.record.replace_reason or s.drifted:
        return s.record.replace_reason or Reason(Code.DRIFTED, "its pool's settings have changed")
    unbooted = s.phase in (Phase.UNFINISHED, Phase.QUEUED, Phase.CREATING) and not s.found.addresses
    if (unbooted or s.phase is Phase.STOPPED) and s.pool and s.found.ref.location in s.pool.locations:
        return Reason(Code.LEFTOVER, "it is being deleted") if deleting else None
    return Reason(Code.LEFTOVER, "it is from before this request, so its slurmd can no longer register")


def _track_job(s: Slice, now: float) -> Slice:
    """Slurm calls no hook when it cancels a job whose nodes are powering up."""
    launch = _launch(s)
    if s.busy:
        return _update(s, for_job=True, job_gone_at=None)
    since = launch.requested_at - HOOK_DELAY
    cancelled = any(job.state == "CANCELLED" and job.ended_since(since) for job in s.jobs)
    if launch.job_gone_at is None and (launch.for_job or cancelled) and not s.static:
        return _update(s, for_job=True, job_gone_at=now)
    return s


def _track_wait(s: Slice, pool: Pool, now: float) -> Slice:
    """A timeout would requeue the job, and give its chips to those behind it. Only Slurm's own must stay."""
    if not s.in_line:
        return s
    waited = min(now - _launch(s).requested_at, pool.resume_timeout - pool.launch_timeout)
    return _update(s, waited_for_room=waited, placement=replace(_launch(s).placement, since=now))


def _track_zone(s: Slice, pool: Pool, context: Context) -> Slice:
    """Choose a zone, and after a create error the next. What that create left must be deleted first."""
    s = _update(s, placement=placement.choose(s, _launch(s), context))
    while given_up := placement.give_up_zone(s, pool, _launch(s), context):
        (search, why), creates_ended = given_up, _launch(s).creates_ended + 1
        s = _without_call(_update(s, placement=search, creates_ended=creates_ended, has_addresses=False))
        if s.found:
            return _update(s, leftover=why, leftover_since=context.now)
        s = replace(s, record=replace(s.record, location=None))
        s = _update(s, placement=placement.choose(s, _launch(s), context))
    s = _update(s, placement=placement.with_grant(s, pool, _launch(s), context.now))
    return _update(s, has_addresses=bool(s.addresses)) if s.alive else s


def _launch(s: Slice) -> Launching:
    assert s.record.launch is not None
    return s.record.launch


def _update(s: Slice, **changes: object) -> Slice:
    return replace(s, record=replace(s.record, lifecycle=replace(_launch(s), **changes)))  # type: ignore[arg-type]


def _without_call(s: Slice) -> Slice:
    return replace(s, record=replace(s.record, last_call=None))


# The handlers, in the order in which a healthy slice meets them.


def wait_for_slurm(s: Slice, context: Context) -> Decision:
    """A slurmd that boots before Slurm has called ResumeProgram for it never counts as resumed."""
    due = context.now + short_pause(context.now - _launch(s).requested_at)
    return _launching(s, context, Decision(s.record, note="waiting for Slurm to power up its hosts", due=due))


def create(s: Slice, context: Context) -> Decision:
    call, now = s.record.last_call, context.now
    if call and (call.succeeded or call.surely_failed) and now >= call.retry_at:
        # The same request id would only fetch that outcome again.
        s = _update(s, creates_ended=_launch(s).creates_ended + 1)
    launch, location = _launch(s), _launch(s).placement.location
    assert s.pool and location
    wait = max(placement.wait_ends_at(s.pool, launch) - now, placement.shortest_wait(s.pool))
    attempt = f"{launch.requested_at!r}/{launch.creates_ended}"
    action = Create(s.id, _demand(s), location, attempt, wait, s.found)
    decision = calls.send(s.record, action, f"being created in {location.zone}{_after_errors(s)}", now)
    return _launching(s, context, decision, public=bool(launch.placement.errors))


def set_addresses(s: Slice, context: Context) -> Decision:
    assert s.found is not None
    creating = not s.addresses or bool(s.record.last_call and s.record.last_call.operations)
    note = f"{'being created' if creating else 'booting'} in {s.found.zone}{_after_errors(s)}"
    decision = Decision(s.record, note=note, watch=creating)
    # A host that is up has registered its own address, and must keep it.
    pairs = zip(s.hosts, s.addresses, strict=False)
    if changed := {it.name: address for it, address in pairs if it.starting and it.address != address}:
        reason = Reason(Code.RESUME, f"its workers in {s.found.zone}")
        decision = decision.followed_by(SetAddress(s.id, reason, tuple(changed), tuple(changed.values())))
    return _launching(s, context, decision, public=bool(_launch(s).placement.errors))


def start(s: Slice, context: Context) -> Decision:
    assert s.found is not None
    action = Start(s.id, _demand(s), s.found)
    decision = calls.send(s.record, action, f"being started in {s.found.zone}", context.now)
    return _launching(s, context, decision)


def wait_for_capacity(s: Slice, context: Context) -> Decision:
    launch, call, now = _launch(s), s.record.last_call, context.now
    assert s.pool and launch.placement.location
    fault = s.found.fault if s.found else None
    details = _after_errors(s) + (f" ({fault})" if fault and fault.cause is not Cause.STOCKOUT else "")
    reason = reasons.queued(launch.placement.location.zone, placement.wait_ends_at(s.pool, launch), details)
    queueing = call is not None and call.under_way(now) and now < call.sent_at + QUEUEING_TIME
    timer = placement.queue_deadline(s, s.pool, launch) if s.found else launch.placement.not_before
    return _launching(s, context, Decision(s.record, (), reason.text, reason, watch=queueing, timer=timer))


def wait_for_cloud(s: Slice, context: Context) -> Decision:
    note = f"waiting for {placement.awaited(s, context)}"
    return _launching(s, context, Decision(s.record, note=note, due=context.now + CLOUD_DELAY), public=True)


def wait_for_admission(s: Slice, context: Context) -> Decision:
    denial = admission.check(s, context)
    assert denial is not None
    return _launching(
        s, context, Decision(s.record, note=denial.reason.text, due=denial.retry_at), public=True
    )


def delete_leftover(s: Slice, context: Context) -> Decision:
    assert s.found is not None
    launch, decision = _launch(s), Decision(s.record, note=s.found.phase.value, watch=True)
    if launch.leftover:
        decision = calls.delete(s, s.record, launch.leftover, launch.leftover_since, context.now)
    return _launching(s, context, replace(decision, note=f"an earlier slice is {decision.note}"), public=True)


def _launching(s: Slice, context: Context, decision: Decision, *, public: bool = False) -> Decision:
    """What every slice that is on its way needs: its deadline, addresses for its hosts, and all of them."""
    deadline = placement.deadline(s)
    if decision.watch or decision.due is not None:
        decision = decision.due_by(deadline)
    if public:
        decision = replace(decision, comment=Reason(Code.RESUME, decision.note))
    if off := s.names(lambda host: host.off):
        decision = decision.preceded_by(PowerUp(s.id, Reason(Code.RESUME, "a slice starts whole"), off))
    if not any(isinstance(action, SetAddress) for action in decision.actions):
        decision = decision.preceded_by(*placeholders(s))
    return decision.with_timer(min(deadline, cancel_at(s, context)))


def placeholders(s: Slice) -> list[SetAddress]:
    """An address for each starting host that has none. It also shows that we have seen Slurm's request."""
    hosts = s.names(lambda host: host.starting and not host.addressed)
    reason = Reason(Code.RESUME, "a placeholder")
    return [SetAddress(s.id, reason, hosts, (PLACEHOLDER,) * len(hosts))] if hosts else []


def _demand(s: Slice) -> Reason:
    jobs = ", ".join(s.job_ids)
    otherwise = "it is static" if s.static else "it was powered up"
    return Reason(Code.RESUME, f"job {jobs} needs it" if jobs else otherwise)


def _after_errors(s: Slice) -> str:
    errors = ", ".join(f"{fault.cause.value} in {zone}" for zone, fault in _launch(s).placement.errors)
    return f", after {errors}" if errors else ""
