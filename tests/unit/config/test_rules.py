import pytest

from slurm_tpu.config.rules import warnings
from tests.support.configs import POOL, config_text, config_with, errors_in

ONE_HOST = {"accelerator": "v6e-4"}
STOPS = ONE_HOST | {"when_idle": "stop"}
WRITES = {"data_disks": [{"source": "data", "mode": "read-write"}]}


@pytest.mark.parametrize(
    ("pool", "message"),
    [
        ({"topology": "2x4"}, "topology: 2x4 makes a v6e-8"),
        ({"accelerator": "tpu7x-8", "api": "tpu"}, "api: the tpu API does not serve tpu7x; use api: compute"),
        ({"accelerator": "v4-8", "api": "compute"}, "api: the compute API does not serve v4"),
        ({"runtime": 2.1}, "runtime: 2.1 is only a version number"),
        ({"runtime": "projects/p/global/images/mine"}, "runtime: an image needs api: compute"),
        ({"api": "compute", "runtime": "v2-alpha-tpuv6e"}, "runtime: this is a runtime of the TPU API"),
        ({"zones": []}, "zones: is empty"),
        ({"zones": "us-east5-a, US-EAST5-A"}, "zones: lists us-east5-a more than once"),
        (
            {"network": {"subnetwork": "projects/p/regions/us-east5/subnetworks/s"}},
            "zones: europe-west4-a is out",
        ),
        ({"slices": 0}, "slices: must be at least 1"),
        ({"slices": 16385}, "slices: the pools have 65,540 nodes"),
        ({"static_slices": 2}, "static_slices: the pool has only 1 slice;"),
        ({"slices_per_job": 2}, "slices_per_job: the pool has only 1 slice;"),
        ({"wait_for_capacity": 64574}, "wait_for_capacity: wait_for_capacity and boot_timeout add up"),
        ({"boot_timeout": "1d"}, "boot_timeout: wait_for_capacity and boot_timeout add up"),
        ({"idle_time": 0}, "idle_time: must be at least 1s"),
        ({"idle_time": "9999d"}, "idle_time: 9999d is too long"),
        ({"reservation": "ours"}, "reservation: on-demand slices would not use it"),
        ({"reservation_mode": "calendar"}, "reservation_mode: is only for capacity: reserved"),
        ({"capacity": "reserved", "reservation_mode": "calendar"}, "reservation_mode: calendar mode needs"),
        ({"capacity": "reserved", "api": "compute"}, "capacity: Compute needs the reservation's name"),
        ({"capacity": "spot", "long_preemption_notice": True}, "long_preemption_notice: needs capacity"),
        ({"api": "compute", "long_preemption_notice": True}, "long_preemption_notice: needs capacity"),
        ({"capacity": "flex-start", "wait_for_capacity": 0}, "wait_for_capacity: flex-start always waits"),
        ({"capacity": "flex-start", "max_run_time": "7d1s"}, "max_run_time: a flex-start slice lives 7d"),
        ({"max_run_time": "1h"}, "max_run_time: is only for capacity: flex-start"),
        ({"when_idle": "stop"}, "when_idle: a slice that has several hosts"),
        (STOPS | {"capacity": "spot"}, "when_idle: a slice that is spot"),
        (STOPS | {"api": "compute"}, "when_idle: a slice that comes from Compute"),
        (STOPS | {"wait_for_capacity": "1h"}, "when_idle: a slice that was queued for"),
        ({"boot_disk": {"type": "pd-ssd"}}, "boot_disk.type: the TPU API has no choice"),
        (WRITES, "data_disks: a read-write disk attaches to one host"),
        ({"labels": {"slurm-tpu-pool": "x"}}, "labels.slurm-tpu-pool: labels that begin with slurm-tpu"),
        ({"labels": {"team": "ML"}}, "labels.team: 'ML' is not valid"),
        ({"labels": {f"k{n}": "" for n in range(60)}}, "labels: has 60 labels"),
        ({"metadata": {"startup-script-url": "x"}}, "metadata.startup-script-url: slurm-tpu boots workers"),
        ({"metadata": {"tpu-env": "x"}}, "metadata.tpu-env: Google sets this key"),
        ({"metadata": {"a": "x" * 300_000}}, "metadata: is over 256 KiB"),
        ({"partition": {"nodes": "ALL"}}, "partition.nodes: slurm-tpu sets this itself"),
        (
            {"partition": {"SuspendTime": 5}},
            "partition.SuspendTime: slurm-tpu sets this itself, from idle_time",
        ),
        ({"partition": {"MaxTme": 5}}, "partition.MaxTme: is not a partition option"),
        ({"partition": {"QOS": "a", "qos": "b"}}, "partition: sets qos more than once"),
        *(
            ({"partition": {"QOS": v}}, "partition.QOS: ")
            for v in ("a Nodes=ALL", "a\n", "a#", 'a"', "a\\", "")
        ),
        ({"price_per_chip_hour": "inf"}, "price_per_chip_hour: must be a number"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_pool_that_could_not_work_is_refused(pool, message):
    [problem] = errors_in(config_text(pool))
    assert f": pools.big.{message}" in problem


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ({"cluster": "My_Lab"}, "as in my-lab"),
        ({"project": "My Project"}, "write the project's id"),
        ({"state_dir": "~/state"}, "state_dir: '~/state' is not an absolute path"),
        (
            {"cloud": {"endpoint": "http://127.0.0.1:8080", "credentials": "/key"}},
            "credentials never go over plain http",
        ),
        ({"cloud": {"endpoint": "https://user:secret@host"}}, "with no password"),
        ({"cloud": {"credentials": "key.json"}}, "the absolute path of a key file"),
        ({"pools": {"default": POOL}}, "Slurm reserves this partition name"),
        (
            {"pools": {"a": POOL | {"slices": 2}, "a-1": POOL | ONE_HOST}},
            "a-1-0 would be a slice of this pool",
        ),
        ({"pools": {"a" * 57: POOL | {"slices": 11}}}, "has 64 characters, and the most is 63"),
        ({"pools": {"a" * 56: POOL | {"api": "compute"}}}, "a-0-3 has 64 characters"),
        ({"cluster": "c", "pools": {"a" * 59: POOL | {"accelerator": "v6e-64"}}}, "the node name"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_cluster_that_could_not_work_is_refused(top, message):
    [problem] = errors_in(config_text(**top))
    assert message in problem and "secret" not in problem


@pytest.mark.parametrize(
    "pools",
    [
        {"v6e": POOL | {"slices": 16}, "v6e-16": POOL},
        {"a": POOL | ONE_HOST, "a-0": POOL},
        {"a" * 57: POOL | {"slices": 10}},
        {"a": POOL | {"slices": 16384}},
        {"a": POOL | {"wait_for_capacity": 64573, "cooldown": 0, "orphan_grace": 0, "idle_time": "1s"}},
        {"a": POOL | STOPS | WRITES | {"capacity": "reserved", "boot_disk": {"size_gb": 200}}},
        {},
    ],
)
def test_a_config_at_the_edge_of_a_rule_is_accepted(pools):
    assert list(config_with(pools=pools).fleet().pools) == list(pools)


def test_default_credentials_with_a_plain_endpoint_are_only_warned_of():
    config = config_with(cloud={"credentials": "default", "endpoint": "http://127.0.0.1:8080"})
    assert warnings(config)[0].startswith("cloud.endpoint: credentials never go over plain http")


@pytest.mark.parametrize(
    ("pool", "warned"),
    [
        ({"runtime": "tpu-ubuntu2204-base"}, ["pools.big.runtime"]),
        ({"runtime": "v2-alpha-tpuv5"}, ["pools.big.runtime"]),
        ({"cpus": 181, "memory_mb": 800_000}, ["pools.big.cpus", "pools.big.memory_mb"]),
        ({"runtime": "v6e-ubuntu-2404"}, []),
        ({"api": "compute"}, []),
    ],
)
def test_what_is_probably_not_meant_gets_a_warning(pool, warned):
    keys = [warning.partition(":")[0] for warning in warnings(config_with(pool))]
    assert [key for key in keys if key.startswith("pools")] == warned
