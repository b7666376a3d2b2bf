"""What to do about one slice. The first row that matches wins."""

from dataclasses import replace

from slurm_tpu.core.actions import DeleteDouble
from slurm_tpu.core.cloud import Phase
from slurm_tpu.planner import failure, launch, orphans, running, terminate
from slurm_tpu.planner.decision import Scene, Step
from slurm_tpu.planner.snapshot import ALIVE, Slice


def decide(slice_: Slice, scene: Scene) -> Step:
    return _row(remembering_its_place(slice_, scene.now), scene).followed_by(*_doubles(slice_))


def _row(s: Slice, scene: Scene) -> Step:
    if s.sent_down:
        return failure.await_power_down(s, scene)
    if s.doubt and s.starting and not s.up:
        return launch.wait_for_sight(s, scene)
    if s.doubt:
        return terminate.change_nothing(s, scene)
    if s.up and s.phase not in ALIVE:
        return failure.lost(s, scene)
    if s.up and s.phase is Phase.REPAIRING:
        return running.wait_for_repair(s, scene)
    if any(host.down for host in s.hosts) and (s.active or _failed_unseen(s)):
        return failure.host_down(s, scene)
    if s.active and any(host.released or (host.off and s.up) for host in s.hosts):
        return terminate.the_other_hosts(s, scene)
    if s.starting:
        return launch.wanted(s, scene)
    if s.up:
        return running.in_service(s, scene)
    if s.released:
        return terminate.released(s, scene)
    if s.found and not terminate.is_kept_stopped(s):
        return orphans.orphan(s, scene)
    return terminate.at_rest(s, scene)


def _failed_unseen(s: Slice) -> bool:
    """Slurm took all hosts down before we saw anything wrong, as it does at ResumeTimeout."""
    down = any(host.down and not host.drained_by_admin for host in s.hosts)
    return down and s.record.attempt is not None and not (s.record.failed or s.record.released)


def remembering_its_place(s: Slice, now: float) -> Slice:
    """Note where the slice is. Forget that only when it is surely not there, nor on its way."""
    if s.found:
        place = s.found.ref.place
    elif s.doubt or s.up or (s.record.call and s.record.call.may_yet_create(now)):
        return s
    elif s.stranger and s.stranger.ref.place == s.record.place:
        # Listings hold only TPUs. Anything else with our name stays in sight only while we ask for it.
        return s
    else:
        place = None
    return s if place == s.record.place else replace(s, record=replace(s.record, place=place))


def _doubles(s: Slice) -> list[DeleteDouble]:
    """Ours in two zones: keep the registered one. While that is unclear, keep all that could be it."""
    if s.up:
        clear = s.found is not None and s.registered_from(s.found)
    else:
        # Of an orphan, any copy may run a job that Slurm has forgotten. They share its grace and its probe.
        clear = s.active or s.released or terminate.is_kept_stopped(s)
    return [
        DeleteDouble(s.id, f"it also exists in {s.found.zone}", double)
        for double in s.doubles
        if s.found and double.phase is not Phase.DELETING
        if double.phase not in ALIVE or (clear and not s.registered_from(double))
    ]
