"""What queueing for quotas changes for the site, and where Slurm cannot do it, for `plan` and `doctor`."""

import re
from collections.abc import Iterator, Mapping
from math import inf

from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import Problem
from slurm_tpu.core.licenses import without_ours
from slurm_tpu.core.site import Site
from slurm_tpu.render import licenses
from slurm_tpu.render.scheduling import Scheduling

_SLURMS_WINDOW, _LONGEST_WINDOW = 1440, 43200
"""Of `bf_window`, in minutes."""
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")
_IN_TURN = "wait for chips as CONFIGURING, first come first served, whatever their priority"


def changes_for_the_site(config: Config, site: Site, scheduling: Scheduling) -> Iterator[str]:
    totals = licenses.totals(config.fleet(), scheduling)
    if not totals:
        return
    yield f"TPU jobs queue for the licenses {', '.join(totals)}, one for each chip, behind the site's jobs"
    switched_on = licenses.BACKFILL_LICENSES not in site.get("SchedulerParameters").lower()
    if switched_on and licenses.backfills(site) and without_ours(site.get("Licenses")):
        yield (
            "bf_licenses holds for the site's licenses too: Slurm keeps them for a job that waits, "
            "and the jobs behind that one start only when backfill next runs"
        )


def shortcomings(config: Config, site: Site, scheduling: Scheduling, get_lua: str) -> Iterator[Problem]:
    fleet = config.fleet()
    under_a_quota = {
        name: pool
        for name, pool in fleet.pools.items()
        if any(quota.chips for it in pool.locations for quota in fleet.quotas_of(pool, it.zone))
    }
    if under_a_quota and not scheduling.submit_filter:
        lost = f"jobs {_IN_TURN}, and one that can never fit is not refused at submission"
        yield Problem(
            f"the quotas hold, but without a submit filter Slurm does not count them: {lost}", get_lua
        )
        return
    queued = [name for name, pool in under_a_quota.items() if licenses.quotas_taken_by(pool, fleet)]
    if partly := [name for name in under_a_quota if name not in queued]:
        what = f"no one quota covers all the zones of {', '.join(partly)}, so jobs there {_IN_TURN}"
        yield Problem(what, "to have Slurm queue them, keep each pool to the zones of one quota")
    if licenses.backfills(site):
        yield from _tiers(config, site, queued)
    yield from _starving(config, site, _with_jobs_of_several_sizes(config, queued))


def _with_jobs_of_several_sizes(config: Config, queued: list[str]) -> list[str]:
    fleet, mixed = config.fleet(), set[str]()
    for quota in fleet.quotas:
        pools = [it for it in fleet.pools.values() if quota in licenses.quotas_taken_by(it, fleet)]
        if len({it.shape.chips * slices for it in pools for slices in (1, it.slices_per_job)}) > 1:
            mixed.update(it.name for it in pools)
    return [name for name in queued if name in mixed]


def _starving(config: Config, site: Site, pools: list[str]) -> Iterator[Problem]:
    """Backfill keeps chips for a large job only if it knows that the running ones end within its window."""
    harm = "small jobs can keep a large one waiting for chips for ever"
    if pools and not licenses.backfills(site):
        yield Problem(f"with sched/builtin, {harm}", "set SchedulerType=sched/backfill")
        return
    limits = {name: _time_limit({**site.partition_defaults, **_options(config, name)}) for name in pools}
    if unlimited := [name for name, limit in limits.items() if limit == inf]:
        what = f"jobs in {', '.join(unlimited)} need no time limit, so {harm}"
        yield Problem(what, 'give those pools one, as with `partition: {MaxTime: "24:00:00"}`')
    given = re.search(r"bf_window=(\d+)", site.get("SchedulerParameters").lower())
    window = int(given[1]) if given else _SLURMS_WINDOW
    if beyond := {name: limit for name, limit in limits.items() if window < limit < inf}:
        longest = max(beyond.values())
        what = f"jobs in {', '.join(beyond)} may run longer than backfill looks ahead, so {harm}"
        fix = f"add bf_window={longest:.0f} to SchedulerParameters"
        yield Problem(
            what, fix if longest <= _LONGEST_WINDOW else "lower their time limit to 30 days or less"
        )


def _tiers(config: Config, site: Site, pools: list[str]) -> Iterator[Problem]:
    ours = {name: _tier(_options(config, name), 0) for name in pools}
    theirs = {line["partitionname"]: _tier(line, 1) for line in site.partitions}
    if ours and (delayed := [name for name, tier in theirs.items() if tier <= max(ours.values())]):
        highest = max(ours, key=ours.__getitem__)
        what = f"while a job in {highest} waits for chips, jobs in {', '.join(delayed)} may wait for backfill"
        yield Problem(what, f"give those partitions a PriorityTier above {ours[highest]}")


def _options(config: Config, pool: str) -> dict[str, str]:
    return {key.lower(): value for key, value in config.pools[pool].partition.items()}


def _tier(line: Mapping[str, str], default: int) -> int:
    return next((int(line[key]) for key in licenses.TIER_KEYS if line.get(key, "").isdecimal()), default)


def _time_limit(line: Mapping[str, str]) -> float:
    """A partition's MaxTime, or else its DefaultTime, in minutes."""
    for key in ("maxtime", "defaulttime"):
        if time := _TIME.fullmatch(line.get(key, "")):
            days, first, second, third = (int(part or 0) for part in time.groups())
            begins_with_hours = time[1] or time[4]
            hours, minutes, seconds = (first, second, third) if begins_with_hours else (0, first, second)
            return ((days * 24 + hours) * 60 + minutes + bool(seconds)) or inf
    return inf
