from pathlib import Path

import pytest
import yaml

from slurm_tpu.config.importing.convert import convert
from slurm_tpu.core.errors import UsageError
from tests.support.configs import parsed

DATA = Path(__file__).parents[2] / "data/importing"
MODULES = "deployment_groups[0].modules"


def noted(conversion):
    """The keys of the old file that the notes name."""
    return [note.split(": ")[1] for note in conversion.notes if not note.startswith("to do")]


def converted(tmp_path, text):
    (tmp_path / "old.yaml").write_text(text)
    return convert(tmp_path / "old.yaml")


def test_a_slurm_gcp_config_is_carried_over():
    conversion = convert(DATA / "slurm-gcp.yaml")
    config = parsed(conversion.text)
    assert conversion.valid and (config.cluster, config.project) == ("hpc", "research-123")
    assert [(m.source, m.options) for m in config.worker.mounts] == [
        ("10.0.0.5:/export/data", ("ro", "hard"))
    ]
    assert yaml.safe_load(conversion.text)["pools"] == {
        "small": {
            "accelerator": "v2-8",
            "runtime": "tpu-vm-tf-2.10",
            "zones": ["us-central1-b"],
            "slices": 1,
            "when_idle": "stop",
            "network": {"external_ips": True},
            "data_disks": [{"source": "datasets", "mode": "read-write"}],
        },
        "train": {
            "accelerator": "v4",
            "topology": "2x2x4",
            "runtime": "tpu-vm-tf-2.14.0",
            "zones": ["us-central2-b"],
            "slices": 3,
            "static_slices": 1,
            "capacity": "spot",
            "network": {"subnetwork": "tpu-subnet"},
            "service_account": {
                "email": "tpu@research-123.iam.gserviceaccount.com",
                "scopes": ["https://www.googleapis.com/auth/devstorage.read_only"],
            },
            "data_disks": [{"source": "datasets", "mode": "read-only"}],
            "idle_time": "5m",
            "boot_timeout": "20m",
            "partition": {"MaxTime": "4:00:00"},
        },
    }
    assert noted(conversion) == [
        "bucket_path",
        "enable_debug_logging",
        "nodeset.cpu",
        "nodeset_tpu.small.docker_image",
        "nodeset_tpu.pod.node_count_dynamic_max",
        "nodeset_tpu.pod.preserve_tpu",
        "nodeset_tpu.pod.data_disks",
        "partitions.debug",
        "partitions.train.partition_conf.MaxNodes",
    ]


def test_a_blueprint_is_carried_over_with_both_kinds_of_nodeset():
    conversion = convert(DATA / "blueprint.yaml")
    assert conversion.valid
    config = parsed(conversion.text)
    assert (config.cluster, config.project) == ("tpu-lab", "research-123")
    assert {
        name: (p.shape.type, p.api, p.slices, p.capacity, *p.zones) for name, p in config.pools.items()
    } == {
        "old-nodeset": ("v5litepod-8", "tpu", 3, "reserved", "us-east5-a"),
        "flex": ("v6e-16", "compute", 2, "flex-start", "us-east5-a"),
        "single": ("tpu7x-8", "compute", 2, "on-demand", "us-central1-c"),
    }
    flex = config.pools["flex"]
    assert (flex.max_run_time, flex.idle_time, flex.boot_disk.size_gb) == (86400, 90, 200)
    assert flex.partition == {"Default": "YES"}
    network = config.pools["old-nodeset"].network
    assert (network.network, network.subnetwork) == ("tpu-lab-net", "tpu-lab-primary-subnet")
    assert noted(conversion) == [
        f"{MODULES}[0]",
        f"{MODULES}[2].settings",
        f"{MODULES}[3].settings.bandwidth_tier",
        f"{MODULES}[5]",
    ]


def test_what_must_be_filled_in_is_named(tmp_path):
    conversion = converted(tmp_path, "nodeset_tpu: [{nodeset_name: a, node_type: v9-8, preemptible: [x]}]")
    to_do = {note.split(": ")[1] for note in conversion.notes if note.startswith("to do")}
    assert not conversion.valid
    assert to_do >= {"cluster", "project", "pools.a.zones"}
    assert "nodeset_tpu[0].preemptible: not carried over: it is not a single value" in conversion.text


def test_a_partition_of_several_nodesets_becomes_several_and_says_so(tmp_path):
    conversion = converted(
        tmp_path,
        "nodeset_tpu: {a: {node_type: v2-8}, b: {node_type: v3-8}}\n"
        "partitions: {tpu: {partition_nodeset_tpu: [a, b]}}",
    )
    assert list(yaml.safe_load(conversion.text)["pools"]) == ["a", "b"]
    assert "for b, jobs now name partition b, not tpu" in conversion.text


def test_a_suspend_time_of_zero_does_not_become_the_default_ten_minutes(tmp_path):
    conversion = converted(
        tmp_path,
        "nodeset_tpu: {a: {node_type: v2-8}}\n"
        "partitions: {a: {partition_nodeset_tpu: [a], partition_conf: {SuspendTime: 0}}}",
    )
    assert yaml.safe_load(conversion.text)["pools"]["a"]["idle_time"] == "1s"


def test_a_reservation_beside_flex_start_is_not_dropped_in_silence(tmp_path):
    nodeset = "{machine_type: ct6e-standard-4t, reservation_name: ours, dws_flex: {enabled: true}}"
    nodeset = nodeset.replace("{", "{zone: us-east5-a, ", 1)
    text = f"slurm_cluster_name: lab\nproject: my-project\nnodeset: {{a: {nodeset}}}"
    assert "to do: pools.a.reservation" in converted(tmp_path, text).text


def test_a_circular_variable_is_left_to_be_filled_in(tmp_path):
    text = (
        (DATA / "blueprint.yaml").read_text().replace("region: us-east5", "region: $(vars.zone)$(vars.zone)")
    )
    assert "to do: pools.flex.zones: is missing" in converted(tmp_path, text).text


def test_text_from_the_old_file_cannot_leave_its_comment(tmp_path):
    conversion = converted(tmp_path, '"x\\nlog_dir: /x #": 1\n' + (DATA / "slurm-gcp.yaml").read_text())
    assert "log_dir" not in yaml.safe_load(conversion.text)


@pytest.mark.parametrize(
    "text", ["", "[a]", "cluster: lab", "deployment_groups: [{modules: [x, {source: []}]}]"]
)
def test_a_file_without_tpus_is_refused(tmp_path, text):
    with pytest.raises(UsageError, match="has no TPU nodeset"):
        converted(tmp_path, text)
