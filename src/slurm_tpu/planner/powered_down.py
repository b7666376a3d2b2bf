"""The hosts of a slice at rest: offered to jobs, or drained so that jobs move on to another pool."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from slurm_tpu.core.actions import (
    Drain,
    OnHosts,
    Park,
    PowerDownAgain,
    PowerUp,
    ResumeNodes,
    SetAddress,
    SetIdle,
)
from slurm_tpu.core.hosts import PARKED, Host
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.planner import admission, terminate
from slurm_tpu.planner.decision import SLURM_DELAY, Context, Decision
from slurm_tpu.planner.drains import is_out_of_service
from slurm_tpu.planner.slice import Slice


def offer_or_drain(s: Slice, decision: Decision, context: Context) -> Decision:
    # A job can take a host between `idle` and `resume`, if we are killed there.
    if taken := s.names(lambda host: host.powering_down and host.allocated):
        resume = ResumeNodes(s.id, Reason(Code.AVAILABLE, "a job has it already"), taken)
        return decision.followed_by(resume).due_by(context.now)
    denial = admission.check(s, context)
    if denial is None:
        return decision.followed_by(*(action for action in _offer(s, context) if action.hosts))

    # The hosts stay POWERING_DOWN: between a resume and a drain, a job would slip in.
    reason, shown = denial.reason, denial.reason.for_slurm()
    hosts = s.names(lambda it: not is_out_of_service(it, s) and not (it.drained and it.reason == shown))
    decision = replace(decision, timer=reason.until)
    if s.pool and reason.code is Code.BLOCKED:
        decision = replace(decision, problem=reason.text)
    elif hosts and s.pool is None:
        # Only its record says that these hosts are ours, so it stays until they are seen to be drained.
        record = terminate.terminating(decision.record)
        decision = replace(decision, record=record, due=context.now + SLURM_DELAY)
    return decision.followed_by(Drain(s.id, reason, hosts)) if hosts else decision


def _offer(s: Slice, context: Context) -> Iterator[OnHosts]:
    def action(kind: type[OnHosts], why: str, chosen: Callable[[Host], object]) -> OnHosts:
        return kind(s.id, Reason(Code.AVAILABLE, why), s.names(chosen))

    def returns(host: Host) -> bool:
        # Resuming wipes an admin's drain until we restore it, and a pending job would slip in between.
        if is_out_of_service(host, s):
            return host.released and not (host.leaving or context.jobs_pending)
        return (host.released or host.drained_by_us) and not host.leaving

    def goes_by_its_name(host: Host) -> bool:
        return (returns(host) and host.powering_down) or (host.off and host.address == host.name)

    yield action(Park, "it has no VM", goes_by_its_name)
    if any(map(returns, s.hosts)):
        why = "it may be started again" if s.found else "it may be created again"
        # At ResumeTimeout Slurm keeps the address, which the cloud may by now have given to another slice.
        stale = s.names(lambda host: returns(host) and host.off and host.addressed)
        yield SetAddress(s.id, Reason(Code.AVAILABLE, "it has none"), stale, (PARKED,) * len(stale))
        yield action(SetIdle, why, lambda it: returns(it) and (it.drained or it.down) and it.accepts_idle)
        yield action(ResumeNodes, why, lambda host: returns(host) and host.powering_down)
        again = action(PowerDownAgain, why, lambda it: returns(it) and it.off and not it.accepts_idle)
        yield again
        if again.hosts:
            return
    if s.unknown or s.leaving:
        return
    if s.static and not any(is_out_of_service(host, s) for host in s.hosts):
        yield action(PowerUp, "it is static", lambda host: True)
    elif s.id.number == context.pool.probe and context.lacking_nodes and s.pool and s.pool.slices_per_job > 1:
        # A job that needs several slices cannot take the one that is open.
        yield action(PowerUp, "it probes its paused pool", lambda host: True)
    else:
        yield action(PowerDownAgain, "Slurm has it as not responding", lambda it: it.wrongly_not_responding)
