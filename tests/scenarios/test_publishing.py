"""What the reconciler publishes through Slurm, and what `pools` and `why` make of it."""

import json

import pytest

from slurm_tpu.admin.pools import offers
from slurm_tpu.core.limits import Month
from slurm_tpu.core.text import day
from slurm_tpu.slurm.offers import Partition
from slurm_tpu.usage.publishing import PRICES_KEPT
from slurm_tpu.usage.report import report
from slurm_tpu.why import cost
from tests.support.world import A, B

PRICED = {"price_per_chip_hour": 2}
GRANT = {"generation": "v6e", "zones": [A], "chips": 16, "free": True}


def partitions(world):
    return {
        name: Partition(name, "up", it.hosts, it.hosts, None, (), it.generation, it.chips_per_host, it.hosts)
        for name, it in ((name, pool.shape) for name, pool in world.config.pools.items())
    }


def offer(world, name="a"):
    found = offers(partitions(world), world.cluster.hosts(), world.clock.now)
    return next(it for it in found if it.name == name)


def writes(world):
    return [command for command in world.slurm.commands if command[-1].startswith("extra=")]


def bill(world, job):
    seen = world.cluster.slurm.jobs(world.config.pools)[str(job.id)]
    tariff = cost.Tariff(world.cluster.hosts(), partitions(world))
    return cost.bill(seen, (), tariff, has_exit_status=False)


def costs(world, job):
    """As `why` has it, and as `usage` does."""
    now = world.clock.now
    rows = report(world.cluster.store.database, world.config, Month.of(now), "job", now).rows
    told = sum(price * hours for price, hours in bill(world, job).chip_hours.items())
    return told, next(row.cost for row in rows if row.name == str(job.id))


def finish(world, *jobs):
    for job in jobs:
        world.slurm.end(job)
    world.run(10)


def test_a_thousand_slices_take_two_commands_and_then_none(world_with):
    world = world_with({"a": {"accelerator": "v6e-4", "slices": 1000, **PRICED}})
    world.run(30)
    assert len(writes(world)) == 2
    world.configure({"a": {"accelerator": "v6e-4", "slices": 1000, "price_per_chip_hour": 3}})
    world.run(30)
    assert (len(writes(world)), offer(world).price_per_chip_hour) == (4, 3)


def test_a_job_writes_only_how_long_its_slice_took(world_with):
    world = world_with({"a": PRICED})
    world.run(10)
    world.slurm.commands.clear()
    job = world.slurm.submit("a")
    took = world.until(lambda: job.state == "RUNNING")
    finish(world, job)
    assert (offer(world).warm_slices, offer(world).start_seconds) == (1, pytest.approx(took, abs=10))
    world.run(600)
    assert (len(writes(world)), offer(world).warm_slices) == (1, 0)


def test_why_agrees_with_usage_across_zones_and_a_change_of_price(world_with):
    pool = {"zones": [A, B], "slices": 2, **PRICED}
    world = world_with({"a": pool}, quotas={"grant": GRANT})
    free, paid = world.running_job("a"), world.running_job("a")
    world.run(900, every=100)
    world.configure({"a": pool | {"price_per_chip_hour": 5}})
    world.run(900, every=100)
    finish(world, free, paid)
    assert costs(world, free) == (0, 0)
    told, in_usage = costs(world, paid)
    assert told == pytest.approx(in_usage, rel=0.001) and told > 16 * (2 + 5) / 5
    assert (offer(world).free_zones, offer(world).available_chips) == ([A], None)


def test_a_job_that_outlasts_a_free_quota_pays_from_its_expiry(world_with):
    world = world_with({"a": PRICED})
    world.configure({"a": PRICED}, quotas={"grant": GRANT | {"expires": day(world.clock.now)}})
    job = world.running_job("a")
    assert offer(world).price_per_chip_hour == 0
    world.run(86400, every=3600)
    finish(world, job)
    told, in_usage = costs(world, job)
    assert told == pytest.approx(in_usage, rel=0.001) and 0 < told < 16 * 2 * 24
    assert (offer(world).state, offer(world).price_per_chip_hour) == ("closed", 2)
    assert "quota grant expired" in offer(world).reason


def test_a_price_that_is_no_longer_kept_is_not_passed_off_as_that_of_the_time(world_with):
    world = world_with({"a": PRICED})
    job = world.running_job("a")
    world.run(20)
    finish(world, job)
    assert "stands in" not in cost.described(bill(world, job))
    for price in range(3, PRICES_KEPT + 3):
        world.configure({"a": {"price_per_chip_hour": price}})
        world.run(5, every=5)
    assert "a later price stands in" in cost.described(bill(world, job))


def test_the_hosts_that_have_left_slurm_since_still_count(world_with):
    world = world_with({"a": PRICED})
    job = world.running_job("a")
    world.run(900, every=300)
    finish(world, job)
    seen = world.cluster.slurm.jobs(world.config.pools)[str(job.id)]
    shrunk = {name: it for name, it in world.cluster.hosts().items() if name not in seen.hosts}
    later = cost.bill(seen, (), cost.Tariff(shrunk, partitions(world)), has_exit_status=False)
    assert later.chip_hours == {None: pytest.approx(bill(world, job).chip_hours[2])}


def test_the_runs_that_slurm_has_not_kept_are_said_to_be_left_out(world_with):
    world = world_with({"a": {}})
    job = world.running_job("a")
    world.befall("preempt", "a-0")
    world.until(lambda: job.restarts and job.state == "RUNNING")
    world.run(900, every=300)
    finish(world, job)
    said = cost.described(bill(world, job))
    assert "for which Slurm shows you no price. That leaves out 1 earlier run, of which" in said


def test_the_chips_left_are_those_of_no_job_and_of_no_other_pools_static_slice(world_with):
    pools = {"a": {"slices": 3}, "kept": {"accelerator": "v6e-8", "static_slices": 1}}
    world = world_with(pools, quotas={"grant": GRANT | {"chips": 64}})
    busy, idle = world.running_job("a"), world.running_job("a")
    finish(world, idle)
    assert (offer(world).available_chips, offer(world, "kept").available_chips) == (40, 48)
    assert (offer(world).warm_slices, offer(world).busy_slices, busy.state) == (1, 1, "RUNNING")


def test_a_pool_says_when_it_is_cooling_down(world_with):
    world = world_with({"a": {}})
    world.google.stockout(A)
    world.slurm.submit("a")
    world.until(lambda: offer(world).state == "cooling-down")
    assert offer(world).reason.startswith("cooling down until ")


@pytest.mark.parametrize("theirs", ['{"rack": 7}', '{"rack": 7, "slurm-tpu": {"zone": 1}}', "rack 7"])
def test_what_the_site_keeps_in_a_nodes_extra_field_stays(world_with, theirs):
    world = world_with({"a": PRICED})
    node = world.slurm.nodes["a-0-0"]
    node.extra = theirs
    world.run(30)
    if theirs.startswith("{"):
        assert (json.loads(node.extra)["rack"], offer(world).zones, len(writes(world))) == (7, [A], 1)
    else:
        assert (node.extra, offer(world).accelerator, writes(world)) == (theirs, "v6e-16", [])


def test_a_refusal_to_publish_holds_up_no_job(world_with):
    world = world_with({"a": PRICED})
    world.slurm.refuses = lambda args: args[-1].startswith("extra=")
    world.running_job("a")
    assert (world.sync().all_problems, offer(world).zones) == ([], None)
    world.slurm.refuses = lambda args: False
    world.sync()
    assert offer(world).zones == [A]
