"""What `plan` says that the pools cost an hour."""

from slurm_tpu.cli.cost_output import described_costs, show_costs
from tests.support.configs import config_with

EU, US = "europe-west4-a", "us-east1-d"
NOW = 1_800_000_000
SIZES = {"accelerator": "v6e", "sizes": [4, 16, 64], "zones": [EU, US], "price_per_chip_hour": 2}


def quota(*zones, chips=64, **more):
    return {"generation": "v6e", "zones": list(zones), "chips": chips, **more}


def cost(pool=None, **top):
    total = described_costs(config_with(pool, **top).fleet(), NOW)["cost_per_hour"]
    return total["static"], total["worst_case"]


def test_without_a_quota_the_worst_case_is_every_slice():
    assert cost({"slices": 3, "static_slices": 1, "price_per_chip_hour": 2.7}) == (43.2, 129.6)


def test_chips_that_sizes_share_are_counted_once():
    assert cost(SIZES, quotas={"q": quota(EU, US)}) == (0, 128 * 2)
    assert cost(SIZES | {"sizes": [4, 16], "slices": 1}, quotas={"q": quota(EU, US)}) == (0, 20 * 2)


def test_a_zone_without_a_quota_caps_nothing():
    assert cost(SIZES | {"slices": 2}, quotas={"q": quota(EU)}) == (0, 2 * 84 * 2)


def test_the_dearest_pool_takes_the_quota_first():
    pool = {"accelerator": "v6e-16", "zones": EU}
    pools = {
        "spot": pool | {"slices": 9, "price_per_chip_hour": 1},
        "dear": pool | {"price_per_chip_hour": 3},
    }
    assert cost(pools=pools, quotas={"q": quota(EU)}) == (0, 16 * 3 + 48 * 1)


def test_free_chips_cost_nothing_and_static_slices_fill_the_zones_in_order():
    quotas = {"grant": quota(EU, free=True), "paid": quota(US, chips=32)}
    assert cost(SIZES | {"sizes": [16], "static_slices": 5}, quotas=quotas) == (16 * 2, 32 * 2)


def test_an_expired_quota_and_a_budget_of_nothing_buy_nothing():
    assert cost(SIZES, quotas={"q": quota(EU, US, expires="2026-01-01")}) == (0, 0)
    assert cost({"static_slices": 1}, budget={"monthly": 0}) == (0, 0)


def test_a_missing_price_is_unknown_and_never_zero(capsys):
    assert cost() == (0, None)
    show_costs(config_with().fleet(), NOW)
    assert "unknown at worst; set price_per_chip_hour for big" in capsys.readouterr().out


def test_the_table_has_each_pools_capacity_and_zones(capsys):
    pool = SIZES | {"sizes": [16], "capacity": "spot", "static_slices": 1}
    show_costs(config_with(pool, quotas={"q": quota(EU, US)}, budget={"monthly": 5000}).fleet(), NOW)
    _, row, total, _ = capsys.readouterr().out.splitlines()
    assert row.split() == ["big-16", "8", "x", "v6e-16", "spot", f"{EU},{US}", "32.00", "256.00"]
    assert total == (
        "cost an hour: 32.00 for static slices, 256.00 at worst; "
        "the budget of 5000 would then last 19.5 hours"
    )
