"""A conversion is valid only if it means what its source means."""

import pytest
import yaml

from slurm_tpu.config.importing.convert import convert
from slurm_tpu.core.errors import UsageError
from tests.support.configs import errors_in, parsed

SOURCE = "community/modules/compute/schedmd-slurm-gcp-v6-"
ON_COMPUTE = {"machine_type": "ct6e-standard-4t", "accelerator_topology": "4x4", "node_count_dynamic_max": 8}
ON_TPU_API = {"node_type": "v4-8", "node_count_dynamic_max": 2}
STOCK_IMAGE = "us-docker.pkg.dev/schedmd-slurm-public/tpu/slurm-gcp-6-9:tf-2.14.0"
COMPUTED = "$(other.output)"


@pytest.fixture
def blueprint(tmp_path):
    """Converts a blueprint of one nodeset and its partition. A setting given as `...` is left out."""

    def run(settings, *, partition=None, variables=None, uses=None):
        kind = "nodeset" if "machine_type" in settings else "nodeset-tpu"
        written = {key: value for key, value in settings.items() if value is not ...}
        modules = [
            {"id": "n", "source": SOURCE + kind, "settings": written, "use": ["used"] if uses else []},
            {
                "id": "p",
                "source": SOURCE + "partition",
                "use": [] if "nodeset" in (partition or {}) else ["n"],
                "settings": {"partition_name": "train"} | (partition or {}),
            },
            *([{"id": "used", **uses}] if uses else []),
        ]
        common = {"project_id": "my-project", "deployment_name": "lab", "zone": "us-east5-a"}
        data = {"vars": common | (variables or {}), "deployment_groups": [{"modules": modules}]}
        (tmp_path / "old.yaml").write_text(yaml.safe_dump(data))
        return convert(tmp_path / "old.yaml")

    return run


def pool_in(conversion):
    assert conversion.valid, conversion.notes
    return parsed(conversion.text).pools["train"]


def assert_held_back(conversion, key):
    assert not conversion.valid
    assert key in " ".join(yaml.safe_load(conversion.text)["to_do"])
    assert any("to_do: lists what" in line for line in errors_in(conversion.text))


def test_a_computed_topology_does_not_become_slices_of_one_host(blueprint):
    conversion = blueprint(ON_COMPUTE | {"accelerator_topology": COMPUTED, "node_count_static": 8})
    assert_held_back(conversion, "accelerator_topology")
    pool = yaml.safe_load(conversion.text)["pools"]["train"]
    assert (pool["accelerator"], pool.get("static_slices")) == ("v6e", None)


@pytest.mark.parametrize("value", [COMPUTED, "((var.x ? 1 : 2))", "$(vars.unset)"])
@pytest.mark.parametrize(
    "key",
    [
        "node_count_static", "node_count_dynamic_max", "enable_spot_vm", "preemptible", "reservation_name",
        "dws_flex", "zones", "subnetwork_self_link", "service_account_email", "service_account_scopes",
        "enable_public_ips", "labels", "metadata", "network_storage", "disk_size_gb", "project_id", "tags",
    ],
)  # fmt: skip
def test_no_computed_setting_of_a_nodeset_becomes_a_default(blueprint, key, value):
    assert_held_back(blueprint(ON_COMPUTE | {key: value}), key)


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"dws_flex": {"enabled": COMPUTED}}, "enabled"),
        ({"enable_spot_vm": "maybe"}, "enable_spot_vm"),
        ({"node_count_static": "4.0"}, "node_count_static"),
        ({"node_count_dynamic_max": 2}, "node_count_dynamic_max"),
        ({"node_count_dynamic_max": 0}, "node_count_dynamic_max"),
        ({"accelerator_topology": "2x4"}, "accelerator_topology"),
        ({"future_reservation": "next-month"}, "future_reservation"),
        ({"reservation_name": "ours/reservationBlocks/one"}, "reservation_name"),
        ({"startup_script": "mount /dev/sdb /scratch"}, "startup_script"),
        ({"disk_encryption_key": "projects/p/cryptoKeys/k"}, "disk_encryption_key"),
        ({"instance_properties": {"scheduling": {"provisioningModel": "SPOT"}}}, "instance_properties"),
        ({"enable_spot_vm": True, "dws_flex": {}}, "flex-start and spot"),
        ({"project_id": "another-project"}, "project_id"),
    ],
)
def test_what_a_pool_cannot_say_holds_the_config_back(blueprint, settings, key):
    assert_held_back(blueprint(ON_COMPUTE | settings), key)


@pytest.mark.parametrize(
    ("partition", "key"),
    [
        ({"partition_conf": {"AllowGroups": COMPUTED}}, "AllowGroups"),
        ({"partition_conf": COMPUTED}, "partition_conf"),
        ({"suspend_time": -1}, "suspend_time"),
        ({"partition_conf": {"suspendtime": "INFINITE"}}, "suspendtime"),
    ],
)
def test_a_partitions_limits_are_never_dropped(blueprint, partition, key):
    assert_held_back(blueprint(ON_COMPUTE, partition=partition), key)


def test_a_reservation_is_carried_over_but_its_mode_is_not_guessed(blueprint):
    conversion = blueprint(ON_COMPUTE | {"reservation_name": "ours"})
    assert_held_back(conversion, "reservation_mode")
    pool = yaml.safe_load(conversion.text)["pools"]["train"]
    assert (pool["capacity"], pool["reservation"]) == ("reserved", "ours")


def test_a_partition_may_name_its_nodeset_in_a_setting(blueprint):
    partition = {"nodeset": ["$(n.nodeset)"], "partition_conf": {"AllowGroups": "ml"}}
    assert pool_in(blueprint(ON_COMPUTE, partition=partition)).partition == {"AllowGroups": "ml"}


@pytest.mark.parametrize(
    ("flex", "capacity", "longest"),
    [
        ({"max_run_duration": 3600}, "flex-start", 3600),
        ({}, "flex-start", None),
        ({"enabled": False, "max_run_duration": 3600}, "on-demand", None),
        (None, "on-demand", None),
    ],
)
def test_naming_dws_flex_turns_it_on(blueprint, flex, capacity, longest):
    pool = pool_in(blueprint(ON_COMPUTE | {"dws_flex": flex}))
    assert (pool.capacity, pool.max_run_time) == (capacity, longest)


def test_what_is_left_out_has_the_toolkits_default(blueprint):
    pool = pool_in(blueprint(ON_COMPUTE | {"node_count_static": 4, "node_count_dynamic_max": ...}))
    assert (pool.slices, pool.static_slices, pool.idle_time) == (3, 1, 300)
    assert pool_in(blueprint(ON_TPU_API)).runtime == "tpu-vm-tf-2.14.0"


def test_a_module_inherits_only_the_variables_that_are_its_inputs(blueprint):
    variables = {"reservation_name": "gpus", "spot": True, "network": "other", "enable_public_ips": True}
    pool = pool_in(blueprint(ON_TPU_API, variables=variables))
    assert (pool.capacity, pool.network.network, pool.network.external_ips) == ("on-demand", None, True)


def test_a_modules_labels_are_added_to_the_deployments(blueprint):
    conversion = blueprint(
        ON_COMPUTE | {"labels": {"b": "", "c": "2"}}, variables={"labels": {"a": "1", "c": "1"}}
    )
    assert pool_in(conversion).labels == {"a": "1", "b": "", "c": "2"}


@pytest.mark.parametrize(
    ("module", "settings", "names"),
    [
        ("vpc", {}, ("lab-net", "lab-primary-subnet")),
        ("vpc", {"network_name": "n", "subnetworks": [{"subnet_name": "s"}]}, ("n", "s")),
        ("pre-existing-vpc", {}, ("default", "default")),
        ("pre-existing-vpc", {"network_name": "hpc"}, ("hpc", "hpc")),
    ],
)
def test_the_network_of_a_used_module_is_worked_out(blueprint, module, settings, names):
    uses = {"source": f"modules/network/{module}", "settings": settings}
    network = pool_in(blueprint(ON_TPU_API, uses=uses)).network
    assert (network.network, network.subnetwork) == names


@pytest.mark.parametrize(
    "uses",
    [
        {"source": "community/modules/project/service-account"},
        {"source": "modules/network/pre-existing-vpc", "settings": {"project_id": "host-project"}},
    ],
)
def test_what_any_other_module_gives_must_be_filled_in(blueprint, uses):
    assert_held_back(blueprint(ON_TPU_API, uses=uses), "came from used")


def test_a_nodesets_mount_goes_to_its_own_pool_only(blueprint):
    mount = {"fs_type": "nfs", "server_ip": "10.0.0.5", "remote_mount": "/a", "local_mount": "/data"}
    config = parsed(blueprint(ON_TPU_API | {"network_storage": [mount]}).text)
    assert (config.worker.mounts, config.pools["train"].mounts[0].source) == ((), "10.0.0.5:/a")


def test_a_runtime_with_an_old_python_gets_a_warning(blueprint):
    assert "tpu-vm-tf-2.10.0 probably has Python 3.8" in blueprint(ON_TPU_API | {"tf_version": "2.10.0"}).text
    assert "Python" not in blueprint(ON_TPU_API | {"tf_version": "2.14.0"}).text


@pytest.fixture
def bucket(tmp_path):
    """A copy of the folder in which today's slurm-gcp keeps a cluster's settings."""
    files = {
        "config.yaml": {
            "project": "my-project",
            "slurm_cluster_name": "hpc",
            "bucket_path": "gs://b/hpc-files",
        },
        "nodeset_tpu_configs/pod.yaml": ON_TPU_API
        | {"nodeset_name": "pod", "zone": "us-central2-b", "preemptible": True, "docker_image": STOCK_IMAGE},
        "nodeset_configs/cpu.yaml": {"nodeset_name": "cpu", "instance_template": "a-link"},
        "partition_configs/train.yaml": {
            "partition_name": "train",
            "partition_nodeset_tpu": ["pod"],
            "partition_conf": {"Default": None, "SuspendTime": "120", "AllowGroups": "ml"},
        },
    }
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(yaml.safe_dump(data, default_style='"').replace('!!null "null"', "null"))
    return tmp_path


@pytest.mark.parametrize("name", ["config.yaml", "."])
def test_nodesets_and_partitions_are_read_from_the_folders_beside_the_config(bucket, name):
    conversion = convert(bucket / name)
    pool = pool_in(conversion)
    assert (pool.shape.type, pool.slices, pool.capacity, pool.idle_time) == ("v4-8", 2, "spot", 120)
    assert pool.partition == {"AllowGroups": "ml"}
    assert "nodeset_tpu_configs/pod.yaml:1: docker_image: not carried over" in conversion.text


def test_a_copy_of_only_part_of_the_bucket_says_what_is_missing(bucket):
    (bucket / "partition_configs/train.yaml").unlink()
    assert_held_back(convert(bucket), "partition_configs is missing")
    (bucket / "nodeset_tpu_configs/pod.yaml").unlink()
    with pytest.raises(UsageError, match="copy all of gs://b/hpc-files"):
        convert(bucket)


def test_a_setting_that_is_written_twice_is_not_chosen_for_the_user(bucket):
    with (bucket / "nodeset_tpu_configs/pod.yaml").open("a") as file:
        file.write("preemptible: false\n")
    assert_held_back(convert(bucket), "preemptible: is already set")


@pytest.mark.parametrize("name", ["cluster.tfvars", "renamed.yaml"])
def test_a_terraform_file_is_named_as_one(tmp_path, name):
    (tmp_path / name).write_text('# Ours\nproject_id = "p"\nnodeset_tpu = [\n  { node_type = "v4-8" },\n]\n')
    with pytest.raises(UsageError, match="is a Terraform file"):
        convert(tmp_path / name)


def test_a_script_inside_a_blueprint_is_not_taken_for_terraform(blueprint):
    assert blueprint(ON_COMPUTE | {"metadata": {"script": '#!/usr/bin/python3\nname = "x"\n'}}).valid


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("instance_image", {"family": "our-tools", "project": "my-project"}),
        (
            "network_storage",
            [{"fs_type": "lustre", "server_ip": "a", "remote_mount": "/s", "local_mount": "/s"}],
        ),
    ],
)
def test_an_image_or_a_mount_that_workers_would_lack_is_held_back(blueprint, key, value):
    assert_held_back(blueprint(ON_COMPUTE | {key: value}), key)
