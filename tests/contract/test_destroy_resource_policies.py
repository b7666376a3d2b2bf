"""The script, as a process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from google.auth.exceptions import DefaultCredentialsError

from slurm_tpu.cli.slurm_gcp.destroy_resource_policies import command
from slurm_tpu.core.errors import Error
from slurm_tpu.core.names import controller_label
from slurm_tpu.emulator.cloud import Server
from tests.support.create_requests import PROJECT, ZONE, Bench, order, ownership
from tests.support.emulator import send

SCRIPT = Path(__file__).parents[2] / "scripts" / "destroy_resource_policies.py"
PLACEMENT = {"groupPlacementPolicy": {"collocation": "COLLOCATED"}}


@pytest.fixture
def bench():
    return Bench(operation_seconds=0)


@pytest.fixture
def destroy(bench, tmp_path):
    def run(*args):
        environment = os.environ | {"SLURM_CONF": str(tmp_path / "slurm.conf")}
        return subprocess.run(
            [sys.executable, SCRIPT, *args], env=environment, capture_output=True, text=True
        )

    with Server(bench.google) as server:
        config = {
            "cluster": "unrelated",
            "project": PROJECT,
            "cloud": {"credentials": "anonymous", "endpoint": server.url},
            "pools": {"big": {"accelerator": "v6e-16", "zones": [ZONE]}},
        }
        (tmp_path / "slurm-tpu.yaml").write_text(json.dumps(config))
        yield run


def add(bench, *names, region="us-east5", fields=PLACEMENT):
    for name in names:
        path = f"compute/v1/projects/{PROJECT}/regions/{region}/resourcePolicies"
        assert send(bench.google, "POST", path, {"name": name, **fields})[0] == 200


def left(bench):
    return sorted(resource.name for resource in bench.google.resources())


def test_six_hundred_policies_go_in_batches_and_look_alikes_stay(bench, destroy):
    add(bench, *(f"prod-tpu-{job}-0" for job in range(300)))
    add(bench, *(f"prod-slurmgcp-managed-tpu-{job}-1" for job in range(300)), region="europe-west4")
    others = ["prod-2-tpu-1-0", "prod-db-snapshots", "preprod-tpu-1-0", "prod-tpu-1-0-old", "prod-tpu-1"]
    add(bench, *others)
    add(bench, "prod-backup-1-0", fields={"snapshotSchedulePolicy": {}})
    add(bench, "prod-a-1-0", fields=PLACEMENT | {"description": json.dumps(ownership(cluster="prod-a"))})
    bench.google.clear_logs()
    result = destroy("prod", "--project_id", PROJECT)
    assert (result.returncode, result.stdout.count("deleted ")) == (0, 600), result.stderr
    assert left(bench) == sorted([*others, "prod-backup-1-0", "prod-a-1-0"])
    assert bench.google.counts().by_method["compute.resourcePolicies.aggregatedList"] == 2
    assert bench.google.counts().round_trips < 25


def test_deletes_that_fail_are_named_and_the_rest_are_done(bench, destroy):
    add(bench, *(f"prod-tpu-{job}-0" for job in range(4)))
    bench.google.fail("resourcePolicies.delete", "prod-tpu-0-0", status=403, message="no\n\x1b[2J")
    bench.google.fail("resourcePolicies.delete", "prod-tpu-1-0", mode="operation")
    bench.google.fail("resourcePolicies.delete", "prod-tpu-2-0", status=503)
    result = destroy("prod")
    assert result.returncode == 1
    assert left(bench) == ["prod-tpu-0-0", "prod-tpu-1-0"]
    assert "prod-tpu-0-0 remains: access denied: no  [2J" in result.stderr
    assert "prod-tpu-1-0 remains: internal error" in result.stderr


def test_our_own_go_unless_in_use_or_another_controllers(bench, destroy, tmp_path):
    (tmp_path / "slurm.conf").write_text("ClusterName=Site\nSlurmctldHost=head\n")
    here = {"slurm-tpu-controller": controller_label("site", "head")}
    bench.create(order(0, api="compute", labels=ownership(0) | here))
    bench.step(order(1, api="compute", labels=ownership(1) | here))
    bench.step(order(2, api="compute", labels=ownership(2) | {"slurm-tpu-controller": "clone"}))
    before = left(bench)
    result = destroy("lab")
    assert result.returncode == 1
    assert left(bench) == [name for name in before if name != f"lab-big-1-{ZONE}"]
    assert result.stdout.count("deleted ") == 2
    assert result.stderr.count("in use by lab-big-0") == result.stderr.count("another controller") == 2


def test_a_dry_run_names_those_of_the_partition_and_deletes_nothing(bench, destroy):
    add(bench, "lab-big-7-0", "lab-bigger-7-0")
    bench.step(order(api="compute"))
    bench.step(order(api="compute", labels=ownership(pool="small")))
    result = destroy("lab", "-p", "big", "--dry-run", "-d")
    assert result.stdout.splitlines() == [
        f"would delete global/instanceTemplates/lab-big-0-{ZONE}",
        f"would delete regions/europe-west4/resourcePolicies/lab-big-0-{ZONE}",
        "would delete regions/us-east5/resourcePolicies/lab-big-7-0",
    ]
    assert "aggregated/resourcePolicies" in result.stderr
    assert (result.returncode, bench.google.deletions()) == (0, [])


def test_an_empty_project_is_a_success_and_an_unreadable_one_is_not(bench, destroy):
    assert destroy("prod").returncode == 0
    bench.google.fail("resourcePolicies.aggregatedList", status=403)
    result = destroy("prod")
    assert (result.returncode, result.stdout) == (1, "")
    assert "could not list everything" in result.stderr


def test_without_a_config_the_project_must_be_given(destroy, tmp_path):
    (tmp_path / "slurm-tpu.yaml").unlink()
    result = destroy("prod")
    assert result.returncode == 2
    assert "give --project_id" in result.stderr


def test_with_a_project_and_no_config_the_default_credentials_are_used(tmp_path, monkeypatch):
    def find_none(**_):
        raise DefaultCredentialsError("none were found")

    monkeypatch.setattr("google.auth.default", find_none)
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    with pytest.raises(Error, match=r"cloud.credentials: default\): none were found"):
        command.main(["prod", "--project_id", PROJECT])
