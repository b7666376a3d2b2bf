"""Quotas and the budget in `status`, the metrics and the notification command."""

import sys

import pytest

from slurm_tpu.reconciler.metrics import exposition
from tests.support.admin import Admin
from tests.support.monitoring import LISTENER, heard, samples
from tests.support.world import A, B, C

DAY = 86400
POOLS = {"a": {"slices": 2, "zones": [A, B]}, "b": {"zones": [C], "price_per_chip_hour": 1}}
GRANT = {"generation": "v6e", "zones": [A, B], "chips": 32, "free": True, "expires": "2027-01-25"}


@pytest.fixture
def world(world_with, state_dir):
    """It is the 15th. A slice of pool `b` costs 16 an hour."""
    notify = {"command": [sys.executable, "-c", LISTENER, str(state_dir)]}
    return world_with(POOLS, quotas={"grant": GRANT}, budget={"monthly": 160}, notify=notify)


def test_each_warning_is_told_once_whichever_process_sees_it(world):
    def live_through(steps, seconds):
        for _ in range(steps):
            world.restart()
            world.run(seconds, seconds)

    job = world.running_job("b")
    live_through(12, 3600)
    world.slurm.end(job)
    world.until(lambda: not world.slices(), every=20)
    live_through(26, DAY / 2)
    events = heard(world)
    assert [it["event"] for it in events] == [
        "budget-low",
        "budget-reached",
        "quota-expiring",
        "quota-expiring",
        "quota-expired",
    ]
    assert ("within a week" in events[2]["message"], "within a day" in events[3]["message"]) == (True, True)


def test_status_opens_with_the_pools_quotas_and_budget_and_a_warning_is_no_failure(world, monkeypatch):
    admin = Admin(world, monkeypatch)
    world.running_job("a")
    world.running_job("b")
    world.slurm.submit("b")
    world.tick(8.5 * 3600)
    found = admin("status", "--json")
    spent = found["budget"].pop("spent")
    assert admin("status").splitlines()[:5] == [
        "Pool a (v6e-16, on-demand): 1 of 2 slices, 1 job running, 0 waiting",
        "Pool b (v6e-16, on-demand): 1 of 1 slice, 1 job running, 1 waiting",
        f"Quota grant (v6e, free, until 2027-01-25): 16 of 32 chips in {A}, 0 of 32 chips in {B}",
        f"Budget for 2027-01: {spent:.2f} of 160.00 spent (85%)",
        "Warning: 80% of the budget of 160 for 2027-01 is spent",
    ]
    assert found["budget"] == {"month": "2027-01", "monthly": 160}
    assert (found["quotas"][0]["used"], len(found["warnings"]), found["problems"]) == ({A: 16, B: 0}, 1, [])


def test_status_leaves_out_powered_down_slices_that_have_no_note(world, monkeypatch):
    admin = Admin(world, monkeypatch)

    def listed(*options):
        words = (line.split()[0] for line in admin("status", *options).splitlines())
        return [word for word in words if "-" in word]

    assert (listed(), listed("--all")) == ([], ["a-0", "a-1", "b-0"])
    assert len(admin("status", "--json")["slices"]) == 3
    world.running_job("b")
    world.admin("a-1-0", state="drain", reason="bad fan")
    assert listed() == ["a-1", "b-0"]

    world.tick(11 * DAY)
    world.run(30)
    assert listed() == ["a-1", "b-0"]
    assert "Pool a is closed: quota grant expired" in admin("status")
    assert "expired after 2027-01-25): 0 of 0 chips" in admin("status")


def test_the_metrics_follow_the_quotas_and_the_budget(world):
    def now():
        found = samples(exposition(world.cluster.fleet, world.sync()))
        return lambda name, *labels: found[(f"slurm_tpu_{name}", "lab", *labels)]

    world.running_job("a")
    world.running_job("b")
    world.tick(3600)
    value = now()
    assert [value("quota_chips_used", "grant", zone) for zone in (A, B)] == [16, 0]
    assert (value("quota_chips_allowed", "grant", A), value("pool_closed", "a")) == (32, 0)
    assert (value("budget_spent"), value("budget_monthly")) == (pytest.approx(16, abs=0.5), 160)

    world.tick(value("quota_expiry_timestamp_seconds", "grant") - world.clock.now)
    value = now()
    assert (value("quota_chips_allowed", "grant", A), value("pool_closed", "a")) == (0, 1)
