"""How Slurm is made to queue jobs for a quota: each chip is a license, which the submit filter asks for.

The planner enforces the quota whatever Slurm does. So a license may count too few of a job's chips, which
only makes the job wait as CONFIGURING, but never too many, which would leave chips unused.
"""

from collections.abc import Iterator
from importlib import resources
from math import inf

from slurm_tpu.core.fleet import Fleet, Pool
from slurm_tpu.core.licenses import PREFIX, without_ours
from slurm_tpu.core.limits import Quota
from slurm_tpu.core.site import Site
from slurm_tpu.render.scheduling import Scheduling

BACKFILL_LICENSES = "bf_licenses"
TIER_KEYS = ("prioritytier", "priority")
"""The second is the older one, and sets the tier too."""


def quotas_taken_by(pool: Pool, fleet: Fleet) -> list[Quota]:
    """Those that count the pool's slices in every zone. Slurm starts a job before its zone is chosen."""
    return [quota for quota in fleet.quotas_in_every_zone(pool) if quota.chips]


def totals(fleet: Fleet, scheduling: Scheduling) -> dict[str, int]:
    """The licenses to declare, by name."""
    pools = fleet.pools.values() if scheduling.submit_filter else ()
    taken = {quota for pool in pools for quota in quotas_taken_by(pool, fleet)}
    return {PREFIX + it.name: it.chips * len(it.zones) for it in fleet.quotas if it in taken}


def declaration(fleet: Fleet, site: Site, scheduling: Scheduling) -> str:
    """The value of `Licenses`, with the site's own."""
    ours = (f"{name}:{chips}" for name, chips in totals(fleet, scheduling).items())
    return ",".join([*without_ours(site.get("Licenses")), *ours])


def backfills(site: Site) -> bool:
    return not site.get("SchedulerType").lower().endswith("builtin")


def with_backfill(parameters: str) -> str:
    """`SchedulerParameters` that keep licenses for a large job. Otherwise small ones take them all."""
    if BACKFILL_LICENSES in parameters.lower():
        return parameters
    return ",".join(filter(None, (parameters, BACKFILL_LICENSES)))


def partition_options(fleet: Fleet, scheduling: Scheduling, chosen: set[str]) -> dict[str, object]:
    """Slurm's main scheduler stops at the first job that lacks a license, so the site's jobs must come first.

    Every pool gets the tier, or a job for several pools would prefer the one that no quota covers.
    """
    return {"PriorityTier": 0} if totals(fleet, scheduling) and chosen.isdisjoint(TIER_KEYS) else {}


def filter_lua(fleet: Fleet) -> str:
    """What follows the rest of our submit filter."""
    if not fleet.quotas:
        return ""
    licenses, rooms = [], []
    for name, pool in fleet.pools.items():
        taken = ", ".join(f'["{PREFIX}{quota.name}"] = true' for quota in quotas_taken_by(pool, fleet))
        licenses.append(f'  ["{name}"] = {{{taken}}},\n')
        if all(fleet.quotas_of(pool, zone) for zone in pool.zones):
            rooms.append(f'  ["{name}"] = {{\n{"".join(_rooms(pool, fleet))}  }},\n')
    template = (resources.files(__package__) / "templates" / "quotas.lua").read_text(encoding="utf-8")
    return (
        f'\nlocal license_prefix = "{PREFIX}"\n'
        f"local licenses_of = {{\n{''.join(licenses)}}}\n"
        f"local rooms_of = {{\n{''.join(rooms)}}}\n\n{template}"
    )


def _rooms(pool: Pool, fleet: Fleet) -> Iterator[str]:
    """For each zone, the most chips that one job can ever have there, and until when."""
    for zone in pool.zones:
        quotas = fleet.quotas_of(pool, zone)
        static = {it: _static_chips(it, zone, pool, fleet) for it in quotas}
        least = min(quotas, key=lambda it: it.chips - static[it])
        limit = f"quota {least.name} allows {least.chips} in {zone}"
        if static[least]:
            limit += f", of which static slices hold {static[least]}"
        room = f'chips = {least.chips - static[least]}, limit = "{limit}"'
        first = min(quotas, key=lambda it: it.ends_at)
        if first.ends_at < inf:
            room += f', ends_at = {first.ends_at:.0f}, ended = "{first.expiry}"'
        yield f"    {{{room}}},\n"


def _static_chips(quota: Quota, zone: str, pool: Pool, fleet: Fleet) -> int:
    """Those of other pools' static slices that can be in no other zone."""
    return sum(
        other.static_slices * other.shape.chips
        for other in fleet.pools.values()
        if other is not pool and other.zones == (zone,) and quota in fleet.quotas_of(other, zone)
    )
