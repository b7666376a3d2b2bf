"""What the planner must know of a slice beyond the listings. Each look-up costs a call, so it picks few."""

from slurm_tpu.core.cloud import Listing, Location, Phase
from slurm_tpu.planner import orphans, placement
from slurm_tpu.planner.slice import Slice

HOSTS_PROBED = 4
NEAR_DEADLINE = 10
"""The plan is made a little later than these are asked."""


def seems_lost(s: Slice) -> bool:
    """A paged listing that misses a part makes a slice look lost, or newly in repair."""
    if s.up:
        in_repair = s.record.running is not None and s.record.running.repairing_since is not None
        return not s.alive or (s.phase is Phase.REPAIRING and not in_repair)
    return s.starting and s.phase is Phase.LOST


def where_to_get(s: Slice, *, operation_ended: bool) -> tuple[Location, ...]:
    """Where to ask for it by name. A listing is no proof of absence, and is older than the polls."""
    if s.found and not seems_lost(s) and not (operation_ended and s.phase is not Phase.READY):
        return ()
    remembered = (s.record.location,) if s.record.location else ()
    return tuple(dict.fromkeys(remembered + (s.pool.locations if s.pool and s.up else ())))


def where_to_probe(
    s: Slice, listing: Listing, slurmd_port: int, now: float, *, probe_now: bool
) -> list[tuple[str, int]] | None:
    """The addresses and ports at which a slurmd that Slurm has forgotten would answer, if we should ask."""
    if s.runs_elsewhere:
        return [(host.address, host.port or slurmd_port) for host in s.hosts if host.up][:HOSTS_PROBED]
    if s.found is None or s.active or any(host.released for host in s.hosts):
        return None
    if not probe_now and (s.record.terminating or now < orphans.probe_from(s, now)):
        return None
    # Where there may be a slurmd and we have no address to ask it at, silence would prove nothing.
    may_run = s.phase in (Phase.READY, Phase.REPAIRING) or s.found.ref.location in listing.unreadable
    if may_run and not s.found.addresses:
        return None
    ports = [host.port or slurmd_port for host in s.hosts] + [slurmd_port] * HOSTS_PROBED
    copies = (it for it in (s.found, *s.duplicates) if it.phase is not Phase.STOPPED)
    return [pair for it in copies for pair in zip(it.addresses[:HOSTS_PROBED], ports, strict=False)]


def may_report_failed_stage(s: Slice, *, routinely: bool) -> bool:
    return _is_booting(s) and ((routinely and s.starting) or s.has_down_host)


def may_report_slow_stage(s: Slice, now: float) -> bool:
    return _is_booting(s) and s.starting and bool(s.pool) and now + NEAR_DEADLINE >= placement.deadline(s)


def _is_booting(s: Slice) -> bool:
    return s.found is not None and s.record.launch is not None and s.record.launch.has_addresses
