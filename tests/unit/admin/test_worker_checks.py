"""What `plan` and `doctor` say of the workers' Slurm, and of what they inherit."""

import pytest

from slurm_tpu.admin.doctor.worker import check_workers
from slurm_tpu.config.schema import Config
from slurm_tpu.slurm.bundle_record import NAME, BundleRecord, write_record
from slurm_tpu.slurm.conf import read_site
from slurm_tpu.worker.bundle import Manifest
from slurm_tpu.worker.settings import Package

POOL = {"accelerator": "v6e-4", "zones": ["us-east5-a"]}
FILE = Package("gs://my-project-slurm-tpu/slurm.tar.gz", 64 * "a")
MANIFEST = Manifest("24.11.5", "x86_64", "2.39", "/ld.so", ("/lib/slurm",), ("task_cgroup.so",), ("munged",))
APPS = {"source": "filer:/apps", "target": "/apps"}


@pytest.fixture
def checks(tmp_path):
    def run(lines="", worker=None, pools=None, controller="24.11.5", file=FILE, **manifest):
        conf = tmp_path / "slurm.conf"
        conf.write_text(f"ClusterName=site\n{lines}\n")
        if file:
            write_record(conf, BundleRecord(file, MANIFEST._replace(**manifest)))
        given = {"cluster": "lab", "project": "my-project", "worker": worker, "pools": pools or {"a": POOL}}
        found = check_workers(Config.model_validate(given), read_site(conf), controller)
        return [f"{check.status}: {check.detail}; {check.fix}".removesuffix("; ") for check in found]

    return run


@pytest.mark.parametrize("controller", ["24.11.5", "24.11"])
def test_a_bundle_of_the_controllers_version_suits_it(checks, controller):
    assert checks(controller=controller) == [
        f"ok: 24.11.5 (from the bundle) suits the controller's {controller}"
    ]


@pytest.mark.parametrize(
    ("change", "start"),
    [
        ({"controller": "24.11.7"}, "warn: the bundle has Slurm 24.11.5, and the controller 24.11.7"),
        ({"controller": "27.05.1"}, "fail: the worker's Slurm 24.11.5 is 5 releases older"),
        ({"controller": "24.05.1"}, "fail: the worker's Slurm 24.11.5 is newer"),
        ({"programs": ()}, "fail: the cluster uses munge"),
        ({"architecture": "aarch64"}, "fail: the bundle is for aarch64"),
        ({"lines": "PluginDir=/opt/new"}, "fail: PluginDir is /opt/new"),
        ({"lines": "TaskPlugin=task/affinity"}, "fail: task_affinity.so (TaskPlugin): the bundle lacks it"),
        ({"worker": {"bundle": "gs://other"}}, f"warn: workers still get {FILE.url}"),
        (
            {"worker": {"mounts": [{**APPS, "type": "gcsfuse", "source": "b"}]}},
            "warn: the bundle has no gcsfuse",
        ),
        ({"file": None}, "warn: no bundle has been uploaded"),
    ],
)
def test_a_bundle_that_no_longer_suits_is_noticed(checks, change, start):
    assert any(line.startswith(start) and "slurm-tpu bundle" in line for line in checks(**change))


def test_a_bundle_in_a_folder_needs_a_mount(checks):
    file, worker = FILE._replace(url="/apps/slurm/a.tar.gz"), {"bundle": "/apps/slurm"}
    assert checks(worker=worker, file=file)[0].startswith("warn: no mount of pool a supplies /apps/slurm/a")
    assert checks(worker=worker | {"mounts": [APPS]}, file=file)[0].startswith("ok")


def test_a_damaged_record_is_named(checks, tmp_path):
    (tmp_path / NAME).write_text("[]")
    assert checks(file=None) == [f"fail: {tmp_path / NAME} is damaged; run `slurm-tpu bundle --upload`"]


def test_an_old_record_means_nothing_once_workers_have_a_prefix(checks):
    assert "bundle" not in " ".join(checks(worker={"slurm_prefix": "/nowhere"}, controller="22.05.8"))


@pytest.mark.parametrize(
    ("worker", "start"),
    [
        ({}, "fail: /apps/prolog (Prolog): no mount supplies it, so each boot would fail; set `skip_node"),
        ({"script": "touch /apps/prolog"}, "warn: /apps/prolog (Prolog): no mount supplies it"),
        ({"mounts": [APPS]}, "ok: /apps/prolog (Prolog): on the mount /apps"),
        ({"mounts": [APPS | {"target": "/app"}]}, "fail"),
        ({"skip_node_scripts": True}, "ok: /apps/prolog (Prolog): skipped on workers"),
    ],
)
def test_a_prolog_is_listed_with_what_supplies_it(checks, worker, start):
    assert checks("Prolog=/apps/prolog", worker)[1].startswith(start)


def test_pools_that_differ_are_told_apart(checks):
    lines = checks("Epilog=/apps/epilog", pools={"a": POOL, "b": POOL | {"mounts": [APPS]}, "c": POOL})
    assert [line.split(": ")[:2] for line in lines[1:]] == [
        ["fail", "/apps/epilog (Epilog) in a, c"],
        ["ok", "/apps/epilog (Epilog) in b"],
    ]


def test_a_gpu_line_for_every_node_fails_whatever_the_script_does(checks, tmp_path):
    (tmp_path / "gres.conf").write_text("Name=gpu File=/dev/nvidia[0-3]\n")
    assert checks("GresTypes=gpu", {"script": "true"})[1].startswith(
        "fail: /dev/nvidia0 (File of the GRES gpu)"
    )


def test_a_prolog_that_slurmctld_sends_is_said_not_to_be_skipped(checks):
    assert "cannot skip it" in checks("Prolog=prolog.sh", {"skip_node_scripts": True})[1]
