import pytest

from slurm_tpu.config.rules import warnings
from tests.support.configs import config_with


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"OverSubscribe": "FORCE:2"}, "OverSubscribe"),
        ({"oversubscribe": "yes"}, "OverSubscribe"),
        ({"OverSubscribe": "NO"}, "OverSubscribe"),
        ({"OverSubscribe": "NO", "ExclusiveUser": "YES"}, "OverSubscribe"),
        ({"OverSubscribe": "NO", "Exclusive": "USER"}, "OverSubscribe"),
        ({"Exclusive": "no"}, "Exclusive"),
        ({"PreemptMode": "gang,suspend"}, "PreemptMode"),
    ],
)
def test_an_option_that_lets_jobs_share_a_host_is_warned_of(options, key):
    (warning,) = warnings(config_with({"partition": options}))
    assert warning.startswith(f"pools.big.partition.{key}: ")
    assert "collide" in warning


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"OverSubscribe": "exclusive"},
        {"OverSubscribe": "NO", "Exclusive": "NODE"},
        {"Exclusive": "USER"},
        {"PreemptMode": "REQUEUE"},
    ],
)
def test_options_that_keep_a_host_to_one_job_are_not(options):
    assert warnings(config_with({"partition": options})) == []
