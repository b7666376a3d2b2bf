"""Where a pool may have no slice at all: its quota has expired or is too small, or the budget is spent."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from slurm_tpu.core.cloud import CloudSlice
from slurm_tpu.core.fleet import Fleet, Pool
from slurm_tpu.core.limits import Month, Quota
from slurm_tpu.core.notices import Trouble
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.text import day, moment
from slurm_tpu.planner.slice import Slice
from slurm_tpu.planner.snapshot import Snapshot

WARN_AT = 0.8
"""The share of the budget."""
DAYS_BEFORE_EXPIRY = (1, 7)


def barred_zones(pool: Pool, fleet: Fleet, spent: float, now: float) -> dict[str, Reason]:
    """Each with the reason. Its code is OVER_LIMIT if the jobs that run there may not finish."""
    return {zone: why for zone in pool.zones if (why := _why_barred(pool, zone, fleet, spent, now))}


def _why_barred(pool: Pool, zone: str, fleet: Fleet, spent: float, now: float) -> Reason | None:
    over_budget = None if fleet.is_free(pool, zone) else _over_budget(fleet, spent, now)
    return _over_quota(fleet.quotas_of(pool, zone), pool.shape.chips, fleet, now) or over_budget


def _over_quota(quotas: Iterable[Quota], chips: int, fleet: Fleet, now: float) -> Reason | None:
    for quota in quotas:
        if now >= quota.ends_at:
            return _reached(fleet, quota.expiry)
        if quota.chips < chips:
            return Reason(Code.EVICTED, f"quota {quota.name} is {quota.chips} chips, and a slice has {chips}")
    return None


def _over_budget(fleet: Fleet, spent: float, now: float) -> Reason | None:
    if spent < fleet.budget.monthly:
        return None
    if not fleet.budget.monthly:
        return _reached(fleet, "the budget is 0, and no free quota covers it")
    return _reached(fleet, f"the budget of {fleet.budget.monthly:g} is spent until {day(Month.of(now).end)}")


def _reached(fleet: Fleet, text: str) -> Reason:
    return Reason(Code.OVER_LIMIT if fleet.budget.requeues else Code.EVICTED, text)


def ceilings(pool: Pool, fleet: Fleet, now: float) -> dict[str, int]:
    """The most chips that the pool can have in each zone that has a quota."""
    quotas = {zone: fleet.quotas_of(pool, zone) for zone in pool.zones}
    return {zone: min(it.allows(now) for it in each) for zone, each in quotas.items() if each}


def why_closed(pool: Pool, barred: Mapping[str, Reason]) -> str:
    everywhere = all(zone in barred for zone in pool.zones)
    return "; ".join(dict.fromkeys(map(str, barred.values()))) if everywhere else ""


def with_bar(s: Slice, fleet: Fleet, snapshot: Snapshot, now: float) -> Slice:
    """A slice may also be in a zone that its pool no longer lists."""
    location = s.found.ref.location if s.found else s.record.location
    if s.found and (s.pool is None or s.drifted):
        why = _why_barred_as_made(s, s.found, fleet, snapshot, now)
    else:
        why = _why_barred(s.pool, location.zone, fleet, snapshot.spent, now) if s.pool and location else None
    return replace(s, must_go=why) if why else s


def _why_barred_as_made(
    s: Slice, found: CloudSlice, fleet: Fleet, snapshot: Snapshot, now: float
) -> Reason | None:
    """For a slice that the config no longer describes, so that its capacity type is not known.

    No job is ended on a guess. If the record of usage is lost too, any quota that may cover it makes it free.
    """
    generation, chips = s.shape_of(found) or ("", 0)
    may_cover = [it for it in fleet.quotas if it.covers(generation, None, found.zone)]
    pool = fleet.pools.get(s.id.pool)
    covering = [it for it in may_cover if it.capacity is None or (pool and it.capacity == pool.capacity)]
    billed = snapshot.billed.get(s.id, not any(it.free and it.allows(now) for it in may_cover))
    over_budget = _over_budget(fleet, snapshot.spent, now) if billed else None
    return _over_quota(covering, chips, fleet, now) or over_budget


def warnings(fleet: Fleet, spent: float, now: float) -> Iterator[tuple[Trouble, str]]:
    """Each text stays the same for as long as its warning holds."""
    budget, month = fleet.budget.monthly, Month.of(now)
    if spent >= budget > 0:
        yield (
            Trouble("budget-reached", subject=f"{month} {budget}"),
            f"the budget of {budget:g} for {month} is spent",
        )
    elif spent >= WARN_AT * budget > 0:
        message = f"{WARN_AT:.0%} of the budget of {budget:g} for {month} is spent"
        yield Trouble("budget-low", subject=f"{month} {budget}"), message
    for quota in fleet.quotas:
        if now >= quota.ends_at:
            yield (
                Trouble("quota-expired", subject=quota.name),
                f"quota {quota.name} expired at {moment(quota.ends_at)}",
            )
        elif days := next((it for it in DAYS_BEFORE_EXPIRY if now >= quota.ends_at - it * 86400), None):
            soon = "a day" if days == 1 else "a week"
            message = f"quota {quota.name} expires within {soon}, at {moment(quota.ends_at)}"
            yield Trouble("quota-expiring", subject=f"{quota.name} {days}"), message
