"""`sizes`, and what `validate` and `plan` say of quotas and the budget."""

import pytest

from slurm_tpu.config.changes import changes
from slurm_tpu.config.rules import warnings
from tests.support.configs import config_text, errors_in, parsed

EU, US = "europe-west4-a", "us-east1-d"
GRANT = """\
cluster: lab
project: my-project
quotas:
  grant:
    generation: v6e
    zones: [europe-west4-a, us-east1-d]
    capacity: spot
    chips: 64
    expires: 2027-01-31
    free: true
budget:
  monthly: 5000
  when_reached: finish
pools:
  v6e:
    accelerator: v6e
    sizes: [4, 8, 16, 64]
    zones: [europe-west4-a, us-east1-d]
    capacity: spot
"""
PAID = "  paid: {accelerator: v6e, sizes: [4, 8], zones: europe-west4-a}\n"


def grant(old="", new="", more=""):
    assert old in GRANT
    return GRANT.replace(old, new, 1) + more


def slices(text):
    return {name: pool.slices for name, pool in parsed(text).pools.items()}


def test_each_size_is_a_pool_with_as_many_slices_as_the_quotas_allow():
    assert slices(GRANT) == {"v6e-4": 32, "v6e-8": 16, "v6e-16": 8, "v6e-64": 2}
    assert [pool.shape.hosts for pool in parsed(GRANT).fleet().pools.values()] == [1, 1, 4, 16]
    assert warnings(parsed(GRANT)) == []


def test_a_size_counts_cores_where_the_type_does_and_a_quota_counts_chips():
    quotas = {"q": {"generation": "v4", "zones": EU, "chips": 32}}
    text = config_text({"accelerator": "v4", "sizes": [8, 64]}, quotas=quotas)
    assert slices(text) == {"big-8": 8, "big-64": 1}


def test_the_tightest_quota_of_each_zone_decides():
    tight = f"quotas:\n  all: {{generation: v6e, zones: {US}, chips: 20}}\n"
    assert slices(grant("quotas:\n", tight)) == {"v6e-4": 21, "v6e-8": 10, "v6e-16": 5, "v6e-64": 1}


def test_written_slices_hold_for_each_size_and_without_a_quota_there_is_one():
    assert set(slices(grant(more="    slices: 3\n")).values()) == {3}
    assert slices(config_text({"accelerator": "v5e", "sizes": "16"})) == {"big-16": 1}


def test_a_pool_written_by_hand_becomes_a_size_with_no_change():
    by_hand = parsed(config_text(pools={"a-16": {"accelerator": "v6e-16", "zones": EU}}))
    sized = parsed(config_text(pools={"a": {"accelerator": "v6e", "sizes": [16], "zones": EU}}))
    assert (changes(by_hand, sized), sized.fleet()) == ([], by_hand.fleet())


def test_a_new_size_leaves_the_others_alone():
    found = changes(parsed(GRANT), parsed(grant("16, 64", "16, 32, 64")))
    assert list(map(str, found)) == ["pools.v6e-32: none -> 4 x v6e-32 (now)"]


def test_only_the_first_size_is_the_default_partition():
    pools = parsed(grant(more="    partition: {default: YES, MaxTime: 60}\n")).pools.values()
    assert [list(pool.partition) for pool in pools] == [["Default", "MaxTime"], *[["MaxTime"]] * 3]


def test_a_lower_quota_drains_only_the_last_slices_and_says_why():
    quota, *_, largest = changes(parsed(GRANT), parsed(grant("chips: 64", "chips: 32")))
    assert str(quota) == "quotas.grant.chips: 64 -> 32 (now)"
    assert largest.transition == "2 -> 1, as the quotas allow (write `slices` to keep them)"
    assert (largest.policy.value, list(map(str, largest.slices))) == ("drain", ["v6e-64-1"])


def test_a_quota_of_nothing_removes_no_pool_and_no_static_slice():
    text = grant("chips: 64", "chips: 0", "    static_slices: 2\n    slices_per_job: 4\n")
    assert slices(text) == dict.fromkeys(slices(GRANT), 2)


def test_an_expiry_removes_no_node():
    assert slices(grant("2027", "2020")) == slices(GRANT)


def test_changes_of_quotas_and_the_budget_are_shown_key_by_key():
    new = grant("grant:", "trc:").replace("5000", "1250.5").replace("finish", "requeue")
    summary = "64 free spot v6e chips in each of europe-west4-a, us-east1-d until 2027-01-31"
    assert list(map(str, changes(parsed(GRANT), parsed(new)))) == [
        "budget.monthly: 5000 -> 1250.5 (now)",
        "budget.when_reached: finish -> requeue (now)",
        f"quotas.grant: {summary} -> none (now)",
        f"quotas.trc: none -> {summary} (now)",
    ]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (grant("16,", "12,"), "17: pools.v6e.sizes[2]: v6e-12 does not exist; the nearest are v6e-8 and"),
        (grant("16,", "8,"), "17: pools.v6e.sizes[2]: lists 8 more than once"),
        (grant("16,", "big,"), "17: pools.v6e.sizes[2]: must be a whole number"),
        (grant("4, 8, 16, 64"), "17: pools.v6e.sizes: is empty"),
        (grant("tor: v6e", "tor: v6e-8"), "16: pools.v6e.accelerator: with sizes, write only the generation"),
        (grant(more="    topology: 4x4\n"), "20: pools.v6e.topology: fits only one size"),
        (grant(more="    cooldown: soon\n"), "20: pools.v6e.cooldown: 'soon' is not a duration"),
        (grant(more="    reservation: mine\n"), "20: pools.v6e.reservation: spot slices would not use it"),
        (grant(more=f"  v6e-8: {{accelerator: v6e-8, zones: {EU}}}\n"), "17: pools.v6e.sizes[1]: makes the"),
        (grant(more=PAID), "20: pools.paid.price_per_chip_hour: is missing, and the budget needs it"),
        (grant(f", {US}"), "15: pools.v6e.price_per_chip_hour: is missing, and the budget needs it, as no"),
        (grant("    chips: 64\n"), "4: quotas.grant.chips: is missing; add it"),
        (grant("expires", "expire"), "9: quotas.grant.expire: is not a key here; did you mean expires?"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_an_error_is_told_once_at_the_line_that_was_written(text, error):
    (found,) = errors_in(text)
    assert found.startswith(f"c.yaml:{error}")


def test_a_pool_may_not_have_the_name_of_a_slice_of_a_size():
    (found,) = errors_in(grant(more=f"  v6e-16-1: {{accelerator: v6e-8, zones: {EU}, capacity: spot}}\n"))
    assert "v6e-16-1-0 would be a slice of this pool and a host of pool v6e-16" in found


@pytest.mark.parametrize(
    ("budget", "outcome"),
    [("monthly: 0", "the budget of 0 allows no slice there"), ("", "slices there are billed")],
)
def test_a_pool_outside_the_grant_is_warned_of_and_needs_no_price_without_a_sum(budget, outcome):
    assert warnings(parsed(grant("monthly: 5000", budget, PAID))) == [
        f"pools.paid: no free quota covers its on-demand v6e chips in europe-west4-a, so {outcome}"
    ]


def test_a_size_that_can_never_fit_is_warned_of():
    (found,) = warnings(parsed(grant("16, 64", "128")))
    assert found.startswith("pools.v6e: a v6e-128 has 128 chips, more than the quotas allow in any zone")


def test_static_slices_that_can_never_fit_are_warned_of():
    (alone,) = warnings(parsed(grant("4, 8, 16, 64", "64", "    static_slices: 3\n")))
    assert alone.startswith("pools.v6e.static_slices: the quotas have room for only 2 slices of v6e-64")
    (together,) = warnings(parsed(grant(more="    static_slices: 2\n")))
    assert "v6e-16, v6e-64 need 184 chips, and this allows them 128" in together
    assert warnings(parsed(grant(more="    static_slices: 1\n"))) == []


def test_a_bucket_mounted_in_several_regions_is_warned_of():
    def bucket(name):
        return {"mounts": [{"type": "gcsfuse", "source": name, "target": "/data"}]}

    def found(zone, **own):
        eu, other = ({"accelerator": "v6e-8", "zones": it} for it in (EU, zone))
        return warnings(parsed(config_text(pools={"a": eu, "b": other | own}, worker=bucket("gs://data/x"))))

    (warning,) = found(US)
    assert warning.startswith("worker.mounts: the bucket data is mounted in europe-west4 and us-east1")
    assert found(US, **bucket("data")) == [warning]
    assert found("europe-west4-b") == found(US, **bucket("data-us")) == []
