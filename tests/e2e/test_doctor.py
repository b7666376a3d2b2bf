"""`doctor` on one real cluster, which each test breaks in its own way and puts right again."""

import json
import pwd
import re
from contextlib import contextmanager

import pytest
import yaml

from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from tests.support.lab import ZONE

POOLS = {
    "old": {"slices": 2, "slices_per_job": 2},
    "new": {"api": "compute", "accelerator": "v6e-4"},
}
WORKER = {"key": {"file": "/etc/munge/munge.key"}, "slurm_prefix": "/nowhere"}


@pytest.fixture(scope="module")
def site(module_lab):
    return module_lab(POOLS, config={"worker": WORKER}, site_nodes=1)


def doctor(site, **env):
    """The exit status, and each finding that is not ok as one line."""
    done = site.attempt(*SLURM_TPU, "doctor", "--json", env=env)
    assert all(line.startswith("slurm-tpu: still ") for line in done.stderr.splitlines())
    report = json.loads(done.stdout)
    assert report["ok"] == (done.returncode == 0)
    assert all(bool(check["fix"]) == (check["status"] != "ok") for check in report["checks"])
    lines = ["{status} {name}: {detail} -> {fix}".format(**check) for check in report["checks"]]
    return done.returncode, "\n".join(line for line in lines if not line.startswith("ok"))


@contextmanager
def edited(path, change):
    text = path.read_text()
    path.write_text(change(text))
    try:
        yield
    finally:
        path.write_text(text)


def configured(site, **keys):
    return edited(
        site.cluster.config, lambda text: yaml.safe_dump(yaml.safe_load(text) | keys, sort_keys=False)
    )


def test_a_sound_cluster_only_lacks_sync_and_nothing_is_created(site):
    before = sorted(site.dir.glob("state/*")), sorted(site.dir.glob("log/*"))
    done = site.attempt(*SLURM_TPU, "doctor")
    assert done.returncode == 0, done.stdout
    assert done.stdout.endswith(" ok, 1 warn, 0 fail\n"), done.stdout
    assert "sync has never run" in done.stdout
    assert len(done.stdout.splitlines()) == 3, "the warning, its fix and the count"
    passed = {line.split()[1] for line in site.tpu("doctor", "--all").splitlines() if line.startswith("ok")}
    assert passed >= {"credentials", "permissions", "api", "accelerator", "runtime", "hooks", "topology"}
    assert passed >= {"ResumeProgram", "SuspendRate", "SlurmctldParameters", "JobSubmitPlugins", "partitions"}
    assert (sorted(site.dir.glob("state/*")), sorted(site.dir.glob("log/*"))) == before
    assert site.cloud.resources() == []

    site.tpu("sync")
    assert doctor(site) == (0, "")


def test_what_google_refuses_is_named_for_each_api(site):
    site.cloud.configure(
        denied_permissions=("tpu.nodes.create",),
        disabled_apis=("compute",),
        missing_accelerators=(f"{ZONE}/v6e",),
    )
    try:
        status, found = doctor(site)
    finally:
        site.cloud.configure(denied_permissions=(), disabled_apis=(), missing_accelerators=())
    assert status == 1
    assert (
        "fail permissions: missing tpu.nodes.create -> grant the controller's account roles/tpu.admin"
        in found
    )
    assert "gcloud services enable compute.googleapis.com" in found
    assert f"fail accelerator: v6e-16 is not offered in {ZONE} (pool old)" in found


def test_a_missing_key_file_and_a_worker_that_is_too_new_both_fail(site):
    cloud = {"credentials": str(site.dir / "no-key.json"), "endpoint": site.url.replace("http:", "https:")}
    package = {"url": "gs://debs/slurm-smd_39.05.1-1_amd64.deb", "sha256": "0" * 64}
    with configured(site, cloud=cloud, worker={"packages": [package]}):
        status, found = doctor(site)
    assert status == 1
    assert "fail credentials: cannot use the credentials" in found
    controller = site.run("sinfo", "--version").split()[1]
    assert (
        f"fail worker slurm: the worker's Slurm 39.05.1 is newer than the controller's {controller}" in found
    )


def test_a_config_that_slurm_has_not_taken_is_found_in_files_settings_partitions_and_topology(site):
    pools = yaml.safe_load(site.cluster.config.read_text())["pools"]
    pools["old"] |= {"slices": 3, "static_slices": 1}
    site.run("scontrol", "update", "partitionname=cpu", "nodes=cpu0,old-0-0")
    try:
        with configured(site, pools=pools):
            status, found = doctor(site)
    finally:
        site.run("scontrol", "update", "partitionname=cpu", "nodes=cpu0")
    assert status == 1
    assert f"warn files: {site.dir}/slurm-tpu.conf differs" in found
    assert "warn SuspendExcNodes: is not set but needs old-0-[0-3]" in found
    assert "fail partitions: old has 8 nodes, not the config's 12" in found
    assert "fail partitions: partition cpu takes in old-0-0" in found
    assert re.search("fail topology: no (switch|block) holds exactly old-2", found)


def test_with_a_bad_config_the_hooks_are_still_checked(site):
    with (
        configured(site, pools={"old": {"accelerator": "v6e-12", "zones": [ZONE]}}),
        edited(site.dir / "slurm-tpu.conf", lambda text: text.replace("Program=/", "Program=/gone/")),
    ):
        status, found = doctor(site)
    assert status == 2
    assert "pools.old.accelerator: v6e-12 does not exist" in found
    assert "slurm-tpu-suspend does not start: No such file" in found


def test_without_slurm_conf_the_cloud_is_still_checked(site):
    done = site.attempt(
        *SLURM_TPU,
        "doctor",
        "--all",
        "--config",
        site.cluster.config,
        env={"SLURM_CONF": str(site.work / "none.conf")},
    )
    assert done.returncode == 1
    assert "set SLURM_CONF" in done.stdout
    assert f"the compute API lists {ZONE}" in done.stdout


@pytest.mark.root
def test_root_checks_the_directories_as_slurm_user(site):
    nobody = pwd.getpwuid(65534).pw_name
    with edited(site.cluster.slurm_conf, lambda text: text.replace("SlurmUser=root", f"SlurmUser={nobody}")):
        status, found = doctor(site)
    assert status == 1
    assert f"fail state_dir: {nobody} cannot write in {site.dir}/state -> install -d -o {nobody}" in found
    assert f"fail log_dir: {nobody} cannot write" in found


@pytest.mark.root
@pytest.mark.parametrize(("folder", "fix"), [("", "setfacl -m u:{}:rwx"), ("missing", "install -d -o {}")])
def test_the_fix_for_the_metrics_directory_takes_none_from_its_owner(site, folder, fix):
    nobody, directory = pwd.getpwuid(65534).pw_name, site.dir / folder
    with (
        edited(site.cluster.slurm_conf, lambda text: f"{text}SlurmUser={nobody}\n"),
        configured(site, sync={"metrics_file": str(directory / "tpu.prom")}),
    ):
        _, found = doctor(site)
    assert f"warn metrics: {nobody} cannot write in {directory} -> {fix.format(nobody)} {directory}" in found


def test_without_slurmctld_the_files_are_checked(site):
    site.cluster.stop()
    own = "ResumeProgram=/opt/site/wake\nInclude slurm-tpu.conf\nGresTypes=gpu\n"
    try:
        with edited(site.cluster.slurm_conf, lambda text: text.replace("Include slurm-tpu.conf\n", own)):
            status, found = doctor(site)
    finally:
        site.cluster.start()
    assert status == 1
    assert "fail slurmctld: does not answer" in found
    assert "has its own ResumeProgram -> to keep it working, set slurm.other_resume_program" in found
    assert "fail GresTypes: is gpu but needs tpu" in found
