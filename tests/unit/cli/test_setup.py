"""The script of `slurm-tpu setup`, run by sh against a stand-in for gcloud."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.configs import POOL, config_text
from tests.support.project import DEFAULT_ACCOUNT, GROUPS_AGENT, TPU_AGENT, WORKERS, FakeProject

CONTROLLER = "lab-controller@my-project.iam.gserviceaccount.com"
WORKER = "tpu-worker@my-project.iam.gserviceaccount.com"
OWN_ACCOUNT = {"service_account": {"email": WORKER}}
SHARED = {"network": {"subnetwork": "projects/host/regions/europe-west4/subnetworks/hpc", "tags": ["tpu"]}}
BUCKET = "buckets gs://my-project-slurm-tpu"


@pytest.fixture
def project(tmp_path):
    project = FakeProject(tmp_path)
    project.add_subnet("my-project/europe-west4/default")
    project.add("projects host")
    project.add_subnet("host/europe-west4/hpc", network="shared")
    return project


@pytest.fixture
def setup(tmp_path):
    def run(config, *args, slurm_conf="ClusterName=lab\nSrunPortRange=60001-63000\n"):
        (tmp_path / "slurm-tpu.yaml").write_text(config)
        if slurm_conf:
            (tmp_path / "slurm.conf").write_text(slurm_conf)
        environ = {**os.environ, "SLURM_CONF": str(tmp_path / "slurm.conf"), "PATH": ""}
        command = [sys.executable, "-m", "slurm_tpu", "setup", *args]
        return subprocess.run(command, env=environ, capture_output=True, text=True, timeout=60)

    return run


def prepared(project, printed):
    assert printed.returncode == 0, printed.stderr
    done = project.run(printed.stdout)
    assert done.returncode == 0, done.stderr
    return {key: value for key, value in project.state.items() if key != "calls"}


def test_it_gives_the_least_roles_and_a_second_run_changes_nothing(project, setup):
    printed = setup(config_text(OWN_ACCOUNT))
    first = prepared(project, printed)
    assert printed.stderr == ""
    assert set(first["grants"]) == {
        f"{CONTROLLER} has roles/tpu.admin on projects my-project",
        f"{CONTROLLER} has roles/iam.serviceAccountUser on service-accounts {WORKER}",
        f"{CONTROLLER} has roles/storage.objectCreator on {BUCKET}",
        f"{CONTROLLER} has roles/storage.objectViewer on {BUCKET}",
        f"{WORKER} has roles/storage.objectViewer on {BUCKET}",
        f"{WORKER} has roles/logging.logWriter on projects my-project",
        f"{WORKER} has roles/monitoring.metricWriter on projects my-project",
    }
    assert (
        "tpu.googleapis.com" in first["services"] and first["resources"][BUCKET]["location"] == "europe-west4"
    )
    assert "enable-private-ip-google-access" in first["resources"]["subnets my-project/europe-west4/default"]
    assert prepared(project, printed) == first


def test_the_firewall_has_the_ports_of_slurm_conf_and_follows_a_change(project, setup):
    prepared(project, setup(config_text(), slurm_conf="SlurmctldHost=ctl(198.51.100.7)\n"))
    assert project.rules()["cluster"]["allow"] == "tcp:6817,tcp:6818,tcp:32768-60999"
    assert project.rules()["slurmd"]["source-ranges"].endswith("192.168.0.0/16,198.51.100.7/32")

    config = config_text(worker={"mounts": [{"source": "filer:/home", "target": "/home"}]})
    ports = "SlurmctldPort=7000-7003\nSlurmdPort=7010\nSrunPortRange=61000-62000\n"
    prepared(project, setup(config, "--cluster-range", "10.1.2.3/16", slurm_conf=ports))
    rules = {
        name: (it["allow"], it["source-ranges"], it["destination-ranges"])
        for name, it in project.rules().items()
    }
    assert rules == {
        "workers": ("tcp,udp,icmp", WORKERS, WORKERS),
        "slurmd": ("tcp:7010", "10.1.0.0/16", WORKERS),
        "cluster": ("tcp:7000-7003,tcp:7010,tcp:61000-62000,tcp:2049", WORKERS, "10.1.0.0/16"),
    }


def test_a_shared_vpc_is_prepared_in_its_host_project_and_by_itself_if_wanted(project, setup):
    config = config_text(pools={"a": POOL | SHARED, "b": POOL | SHARED | {"api": "compute"}})
    before = prepared(project, setup(config, "--only", "project"))
    assert not project.rules() and not any(" host" in it for it in before["grants"])
    after = prepared(project, setup(config, "--only", "network"))
    assert set(after["grants"]) - set(before["grants"]) == {
        f"{TPU_AGENT} has roles/tpu.xpnAgent on projects host",
        f"{CONTROLLER} has roles/compute.networkUser on subnets host/europe-west4/hpc",
        f"{GROUPS_AGENT} has roles/compute.networkUser on subnets host/europe-west4/hpc",
    }
    rule = project.rules()["slurmd"]
    assert rule["key"].startswith("firewall-rules host/")
    assert (rule["network"], rule["target-tags"]) == ("shared", "tpu")


def test_a_pool_without_an_account_gets_the_projects_default_and_a_warning(project, setup):
    printed = setup(config_text({"api": "compute"}), slurm_conf=None)
    state = prepared(project, printed)
    assert (
        f"{CONTROLLER} has roles/iam.serviceAccountUser on service-accounts {DEFAULT_ACCOUNT}"
        in state["grants"]
    )
    assert "tpu.admin" not in printed.stdout and "tpu.googleapis.com" not in state["services"]
    assert "often an Editor" in printed.stderr and "default ports" in printed.stderr


@pytest.mark.parametrize(
    "credentials",
    [
        {"client_email": "ours@other.iam.gserviceaccount.com", "private_key": "SECRET"},
        {
            "service_account_impersonation_url": "https://x/ours@other.iam.gserviceaccount.com:generateAccessToken"
        },
    ],
)
def test_the_controllers_account_is_that_of_its_credentials(setup, tmp_path, credentials):
    (tmp_path / "key.json").write_text(json.dumps(credentials))
    script = setup(config_text(cloud={"credentials": str(tmp_path / "key.json")})).stdout
    assert "--member=serviceAccount:ours@other.iam.gserviceaccount.com " in script
    assert "service-accounts create" not in script and "SECRET" not in script


def test_workers_get_their_secret_and_buckets(project, setup):
    worker = {
        "key": {"secret": "munge", "readable_by_jobs": True},
        "packages": [{"url": "gs://debs/slurmd.deb", "sha256": "a" * 64}],
        "mounts": [{"type": "gcsfuse", "source": "data/folder", "target": "/data"}],
    }
    for bucket in ("debs", "data"):
        project.add(f"buckets gs://{bucket}")
    state = prepared(project, setup(config_text(OWN_ACCOUNT, worker=worker)))
    assert BUCKET not in state["resources"]
    assert set(state["grants"]) >= {
        f"{WORKER} has roles/secretmanager.secretAccessor on secrets my-project/munge",
        f"{WORKER} has roles/storage.objectViewer on buckets gs://debs",
        f"{WORKER} has roles/storage.objectUser on buckets gs://data",
    }


def test_the_script_stops_at_the_first_failure(project, setup):
    done = project.run(setup(config_text({"network": {"subnetwork": "absent"}})).stdout)
    assert (done.returncode, project.rules()) == (1, {})
    assert "absent: not found" in done.stderr and "Done" not in done.stdout


@pytest.mark.parametrize(
    ("top", "args", "words"),
    [
        ({"project": "1234"}, (), "not its number"),
        ({"worker": {"mounts": [{"type": "gcsfuse", "source": "*", "target": "/d"}]}}, (), "not a bucket"),
        ({"pools": {}}, (), "pools"),
        ({}, ("--cluster-range", "10.0.0"), "such as 10.0.0.0/16"),
        ({}, ("--controller-account", "me@example.com"), "is not a service account"),
    ],
)
def test_bad_input_prints_nothing_for_sh_to_run(setup, top, args, words):
    printed = setup(config_text(**top), *args)
    assert (printed.returncode, printed.stdout) == (2, "") and words in printed.stderr
