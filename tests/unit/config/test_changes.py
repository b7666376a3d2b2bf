import pytest

from slurm_tpu.config.changes import changes
from tests.support.configs import POOL, config_with

BIG = POOL | {"slices": 4}
ALL_BIG = ["big-0", "big-1", "big-2", "big-3"]


def changed(big=None, **top):
    old = config_with(pools={"big": BIG, "small": POOL})
    new = config_with(**{"pools": {"small": POOL, "big": BIG | (big or {})}} | top)
    return {str(change): list(map(str, change.slices)) for change in changes(old, new)}


def test_another_way_to_write_the_same_is_no_change():
    assert changed({"accelerator": "V6E", "topology": "4x4", "idle_time": 600, "api": "tpu"}) == {}


@pytest.mark.parametrize(
    ("big", "change", "slices"),
    [
        ({"slices": 2}, "pools.big.slices: 4 -> 2 (drain)", ["big-2", "big-3"]),
        ({"slices": 6}, "pools.big.slices: 4 -> 6 (now)", []),
        ({"idle_time": 3601}, "pools.big.idle_time: 10m -> 1h1s (now)", []),
        ({"accelerator": "v6e-32"}, "pools.big.accelerator: v6e-16 -> v6e-32 (drain)", ALL_BIG),
        ({"network": {"subnetwork": "s"}}, "pools.big.network.subnetwork: none -> s (next slice)", ALL_BIG),
        ({"labels": {"a": "b"}}, 'pools.big.labels: {} -> {"a": "b"} (next slice)', ALL_BIG),
    ],
)
def test_a_change_to_a_pool_affects_no_other(big, change, slices):
    assert changed(big) == {change: slices}


def test_a_change_to_the_cluster_affects_every_pool():
    assert changed(project="other", worker={"script": "a\nb"}, log_dir="/logs") == {
        "project: my-project -> other (fixed)": [*ALL_BIG, "small-0"],
        "log_dir: /var/log/slurm-tpu -> /logs (now)": [],
        'worker.script: none -> "a\\nb" (next slice)': [*ALL_BIG, "small-0"],
    }


def test_a_renamed_pool_is_removed_and_added():
    assert changed(pools={"large": BIG, "small": POOL}) == {
        "pools.big: 4 x v6e-16 -> none (drain)": ALL_BIG,
        "pools.large: none -> 4 x v6e-16 (now)": [],
    }
