from pathlib import Path

import pytest

from slurm_tpu.config.fields import Policy, Section, policy_of, section_in, setting
from slurm_tpu.config.location import active_path, source_path
from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.reference import generated_files
from slurm_tpu.config.schema import Config
from slurm_tpu.core.cloud import Location
from tests.support.configs import POOL, config_with

ROOT = Path(__file__).parents[3]


def undeclared(section):
    """Only a plain section, whose own keys say how they change, may go without a policy."""
    for key, field in section.model_fields.items():
        inner = section_in(field)
        if not field.description or not (policy_of(field) or field.annotation is inner):
            yield key
        if inner:
            yield from undeclared(inner)


def big(pool=None, **top):
    return config_with(pool, **top).fleet().pools["big"]


def test_every_key_has_a_description_and_an_update_policy():
    class Careless(Section):
        bare: int = 1
        described: int = setting(1, None, "A number.")

    assert list(undeclared(Careless)) == ["bare", "described"]
    assert list(undeclared(Config)) == []


def test_the_json_schema_and_the_reference_are_current():
    for file, content in generated_files(ROOT).items():
        assert file.read_text() == content, "run: python -m slurm_tpu.config.reference"


@pytest.mark.parametrize(
    ("pool", "api", "runtime"),
    [
        ({"accelerator": "v3-8"}, "tpu", "tpu-ubuntu2204-base"),
        ({"accelerator": "v5e-4"}, "tpu", "v2-alpha-tpuv5-lite"),
        ({"accelerator": "v5p", "topology": "2x2x2"}, "tpu", "v2-alpha-tpuv5"),
        ({}, "tpu", "v2-alpha-tpuv6e"),
        ({"api": "Compute"}, "compute", "ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e"),
        ({"accelerator": "tpu7x-8"}, "compute", "ubuntu-accel-2404-amd64-tpu-tpu7x"),
    ],
)
def test_the_api_and_runtime_follow_the_generation(pool, api, runtime):
    found = config_with(pool).pools["big"]
    assert (found.api, found.runtime.rpartition("/")[2]) == (api, runtime)


def test_the_fleet_has_what_the_planner_needs():
    pool = big({"zones": "us-east5-b us-east5-a", "slices": 3, "static_slices": 1, "capacity": "Flex-Start"})
    assert pool.locations == (Location("tpu", "us-east5-b"), Location("tpu", "us-east5-a"))
    assert (pool.slices, pool.static_slices, pool.shape.hosts, pool.wait_for_capacity) == (3, 1, 4, 7200)


def test_a_restart_command_may_be_written_as_in_a_shell():
    slurm = config_with(slurm={"restart_command": "sudo '/opt/my tools/restart'"}).slurm
    assert slurm.restart_command == ("sudo", "/opt/my tools/restart")


def test_the_spec_never_changes_between_releases():
    """Live slices carry these. If one must change, raise SPEC_VERSION."""
    pool = {
        "capacity": "spot",
        "network": {"tags": "a"},
        "labels": {"b": "1"},
        "data_disks": [{"source": "d"}],
    }
    assert big().spec == "1-d081ce2b1920"
    assert big(pool, worker={"key": {"file": "/key"}}).spec == "1-d7877e235e3a"


def test_a_key_added_by_a_later_release_leaves_the_spec_alone():
    class LaterPool(PoolConfig):
        colour: str = setting("blue", Policy.NEXT_SLICE, "New.")

    def spec(**keys):
        later = config_with().model_copy(update={"pools": {"big": LaterPool.model_validate(POOL | keys)}})
        return later.fleet().pools["big"].spec

    assert spec() == big().spec != spec(colour="red")


@pytest.mark.parametrize(
    ("pool", "top", "new_spec", "new_revision"),
    [
        ({"runtime": "other"}, {}, True, True),
        ({"accelerator": "v6e-32"}, {}, True, True),
        ({"network": {"external_ips": True}}, {}, True, True),
        ({}, {"worker": {"script": "true"}}, True, True),
        ({"slices": 2, "zones": "us-east5-a", "idle_time": "1h"}, {}, False, True),
        ({"accelerator": "v6e", "topology": "4x4"}, {}, False, True),
        ({}, {"cloud": {"credentials": "/key.json"}}, False, True),
        ({"runtime": "v2-alpha-tpuv6e", "capacity": "on-demand"}, {"log_dir": "/logs"}, False, False),
    ],
)
def test_only_what_a_slice_is_made_from_changes_the_spec(pool, top, new_spec, new_revision):
    before, after = big(), big(pool, **top)
    assert (before.spec != after.spec, before.revision != after.revision) == (new_spec, new_revision)


def test_the_config_is_looked_for_in_order():
    environ = {"SLURM_TPU_CONFIG": "/b.yaml", "SLURM_CONF": "/c/slurm.conf"}
    assert source_path(Path("/a.yaml"), environ) == Path("/a.yaml")
    assert source_path(None, environ) == Path("/b.yaml")
    assert source_path(None, environ | {"SLURM_TPU_CONFIG": ""}) == Path("/c/slurm-tpu.yaml")
    assert source_path(None, {}) == Path("/etc/slurm/slurm-tpu.yaml")


def test_the_applied_copy_wins_once_it_exists(tmp_path):
    environ, applied = {"SLURM_CONF": str(tmp_path / "slurm.conf")}, tmp_path / "slurm-tpu.applied.yaml"
    assert active_path(Path("/a.yaml"), environ) == Path("/a.yaml")
    applied.touch()
    assert active_path(Path("/a.yaml"), environ) == applied
