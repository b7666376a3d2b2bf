"""`bundle --upload`, and then jobs on emulated hosts that have no Slurm, munge, key or package source."""

import json
from contextlib import ExitStack

import pytest

from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from slurm_tpu.worker.admins import SPARE_IDS
from tests.support.bare import bare_site
from tests.support.failure_logs import logs_on_failure
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.root, pytest.mark.xdist_group("bundle")]

POOLS = {
    "pod": {"accelerator": "v6e-16"},
    "one": {
        "accelerator": "v6e-4",
        "mounts": [{"source": "ctl:/data", "target": "/data"}],
        "script": "echo pool >>/var/log/scripts",
    },
}
WORKER = {"script": "echo all >>/var/log/scripts", "retry_time": "2s"}
USERS = """
sed -i -E '/^[^:]*:[^:]*:(121|1000|1001):/d' /etc/passwd /etc/group
groupadd --gid=121 optics; groupadd --gid=1001 lasers
useradd --create-home --uid=1000 --groups=optics,lasers eve
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, request):
    failures = request.session.testsfailed
    with ExitStack() as stack:
        site = bare_site(stack, tmp_path_factory.mktemp("disks"), POOLS, WORKER)
        stack.enter_context(logs_on_failure(site.logs))
        (site.cluster.dir / "exports/data").mkdir()
        (site.cluster.dir / "exports/data/set").write_text("mnist\n")
        site.controller.run("sh", "-ec", USERS)
        site.sbatch("one", "true")  # So that both pools boot side by side.
        yield site
        if request.session.testsfailed == failures:
            site.prove_it_still_works(*POOLS)


def test_four_bare_hosts_run_a_job_and_never_call_apt(site):
    seen = site.srun("pod", "echo $SLURMD_NODENAME $(id -u) $(env | grep -c ^LD_)")

    assert sorted(seen) == [f"pod-0-{number} 7001 0" for number in range(4)]
    for vm in site.vms.of("lab-pod-0"):
        assert vm.boot_status() == 0
        assert "No such file" in vm.host.run("cat", "/var/log/apt-calls", check=False)
        assert "slurm-tpu/warning" not in vm.metadata.guest_attributes


def test_a_batch_script_finds_slurms_commands_and_its_owners_name(site):
    job = site.sbatch("pod", "whoami; srun whoami")

    wait_for(lambda: site.show("job", job, "JobState") in ("COMPLETED", "FAILED"))

    assert [line for line in site.output(job).splitlines() if not line.startswith("srun:")] == 5 * ["ada"]


def test_a_job_has_names_for_its_user_and_groups_without_nss_slurm(site):
    assert site.srun("one", "id; echo ~ada") == [site.run("id", "ada").strip(), "/home/ada"]


def test_a_job_whose_ids_were_the_images_is_neither_ubuntu_nor_in_its_groups(site):
    script = "id -un; id -Gn; test -w /run/docker.sock || echo no docker"

    assert site.srun("one", script, user="eve") == ["eve", site.run("id", "-Gn", "eve").strip(), "no docker"]
    [vm] = site.vms.of("lab-one-0")
    vm.host.run("test", "-w", "/run/docker.sock", "-a", "-w", "/home/tpu-runtime", user="tpu-runtime")


def test_the_key_belongs_to_no_uid_that_a_service_account_of_the_cluster_may_have(site):
    [vm] = site.vms.of("lab-one-0")

    assert int(vm.host.run("stat", "--format=%u", "/etc/munge/munge.key")) in SPARE_IDS


def test_the_shared_home_leaves_googles_runtime_folder_visible(site):
    site.controller.append("/home/ada/note", "from the controller\n")

    seen = site.srun("one", "cat note /home/tpu-runtime/tpu-env")

    assert seen == ["from the controller", "ACCELERATOR_TYPE: 'v6e-16'"]
    assert site.run("ls", "-A", "/home/tpu-runtime") == ""


def test_unattended_upgrades_are_stopped_before_anything_else(site):
    [vm] = site.vms.of("lab-one-0")

    calls = vm.host.run("cat", "/var/log/systemctl-calls").splitlines()

    first = calls[calls.index("default") + 1].split()
    assert (first[0], first[-1]) == ("stop", "unattended-upgrades.service")
    assert "sleep infinity" not in vm.host.run("ps", "-eo", "args").replace("slurmstepd infinity", "")


def test_libtpus_logs_have_a_file_system_of_their_own(site):
    [size] = site.srun("one", "touch /tmp/tpu_logs/mine; df --output=size -BM /tmp/tpu_logs | tail -1")

    assert size.strip() == "1024M"


def test_the_submitters_limit_on_open_files_does_not_follow_a_batch_job(site):
    submit = ("prlimit", "--nofile=256:", "sbatch", "--wait", "--parsable", "-p", "one")
    job = site.run(*submit, "--wrap", "srun sh -c 'ulimit -n'", user="ada").strip()

    assert site.output(job) == site.controller.run("sh", "-c", "ulimit -Hn")


def test_a_pools_own_mount_and_script_reach_only_that_pool(site):
    script = "cat /var/log/scripts /data/set 2>&- | xargs"

    assert site.srun("one", script) == ["all pool mnist"]
    assert site.srun("pod", script) == 4 * ["all"]


@pytest.mark.long
def test_doctor_notices_a_bundle_that_has_left_the_bucket_and_an_upload_brings_it_back(site):
    def verdicts():
        printed = site.run("sh", "-c", '"$@" 2>&-; :', "sh", *SLURM_TPU, "doctor", "--json")
        checks = json.loads(printed)["checks"]
        return [it["status"] for it in checks if it["name"] == "bundle"]

    site.srun("one", "true")  # Its slice may still be booting, and need the bundle.
    assert verdicts() == ["ok"]
    site.cloud.storage.objects.clear()
    assert verdicts() == ["fail"]

    assert "uploaded" in site.run(*SLURM_TPU, "bundle", "--upload")
    assert verdicts() == ["ok"]
