"""A bundle of Slurm 26.05 on a whole Debian 12 machine with an older glibc and cgroup v2.

The controller is an emulated host whose disk is the chroot of `make test-slurm SLURM=26.05`. The worker
serves its own NFS share, with root squashed, and has no mount.nfs.
"""

import base64
import os
import subprocess
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pytest
import yaml

from slurm_tpu.emulator.cloud import Cloud, Server, Settings
from tests.support import waiting
from tests.support.failure_logs import logs_on_failure
from tests.support.hosts import GATEWAY, Rack
from tests.support.packaging import CHECKOUT
from tests.support.qemu import TIMEOUT, WORKER_IMAGE, Machines
from tests.support.vms import LIKE_GOOGLES

pytestmark = [pytest.mark.root, pytest.mark.timeout(4 * TIMEOUT)]
wait_for = partial(waiting.wait_for, timeout=2 * TIMEOUT, interval=3)

NEWEST = Path(os.environ.get("CHROOT", "/var/cache/slurm-tpu/debian14"))
SLURM_TPU = "/opt/venv/bin/slurm-tpu"
KEY = base64.b64encode(os.urandom(48)).decode()
SLURM_CONF = f"""\
ClusterName=site
SlurmctldHost=ctl({GATEWAY})
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmctldPidFile=/var/lib/slurm/slurmctld/pid
SlurmctldLogFile=/var/lib/slurm/slurmctld/log
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup,task/affinity
JobAcctGatherType=jobacct_gather/cgroup
SelectTypeParameters=CR_Core_Memory
MessageTimeout=100
BatchStartTimeout=300
AuthInfo=cred_expire=600
NodeName=cpu0 NodeAddr=127.0.0.1 State=FUTURE
PartitionName=cpu Nodes=cpu0 Default=YES
"""
CONTROLLER = f"""
groupadd --gid=1001 physics
useradd --create-home --uid=1000 --groups=physics ada
printf {KEY} | install -o munge -m 600 /dev/fd/0 /etc/munge/munge.key
install -d -o slurm /var/lib/slurm/slurmctld
systemctl start munge.service
"""
WORKER = f"""{LIKE_GOOGLES}
printf {KEY} | install -m 600 /dev/stdin /root/munge.key
install -d -o 1000 -g 1000 /srv/homes/ada
echo '/srv/homes 127.0.0.1(rw,root_squash,no_subtree_check)' >/etc/exports
systemctl restart nfs-server
rm /usr/sbin/mount.nfs*
"""
CONFIG = {
    "cluster": "lab",
    "project": "my-project",
    "worker": {
        "key": {"file": "/root/munge.key"},
        "retry_time": "10m",  # Software emulation is slow.
        "mounts": [{"source": "localhost:/srv/homes", "target": "/home"}],
    },
    "pools": {
        "one": {
            "accelerator": "v6e-4",
            "zones": ["us-east5-a"],
            "cpus": 1,
            "memory_mb": 1500,
            "boot_timeout": "1h",
        }
    },
}


class Site:
    def __init__(self, controller, workers):
        self.controller, self.workers = controller, workers

    def as_ada(self, *command, **options):
        return self.controller.run("env", "--chdir=/home/ada", *command, user="ada", **options).strip()

    def job(self, script):
        """What it printed, once it has completed."""
        submit = ("prlimit", "--nofile=1024:", "sbatch", "--parsable", "-p", "one", "--no-requeue")
        job = self.as_ada(*submit, "--wrap", script)
        ended = wait_for(lambda: {self.state(job)} - {"PENDING", "CONFIGURING", "RUNNING", "COMPLETING"})
        assert ended == {"COMPLETED"}
        return self.workers.the_one()[0].run(f"cat /srv/homes/ada/slurm-{job}.out").splitlines()

    def state(self, job):
        return self.as_ada("squeue", "--states=all", "--noheader", f"--job={job}", "--format=%T")

    def logs(self):
        logs = ("/var/lib/slurm/slurmctld/log", "/var/log/slurm-tpu/slurm-tpu.log")
        journal = "journalctl -n80 -u 'slurm*' -u 'google*' -u munge"
        workers = (machine.run(journal, check=False) for machine in self.workers.running.values())
        return "\n".join([self.controller.run("tail", "-n20", *logs, check=False), *workers])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ExitStack() as stack:
        rack = stack.enter_context(Rack(tmp_path_factory.mktemp("disks")))
        workers = stack.enter_context(closing(Machines(tmp_path_factory.mktemp("vm"), WORKER_IMAGE, WORKER)))
        workers.cloud = Cloud(Settings(address_range="10.77.0.0/24"), machines=workers)
        cloud = {"credentials": "anonymous", "endpoint": stack.enter_context(Server(workers.cloud)).url}
        controller = rack.host("ctl", shares={"/checkout": CHECKOUT}, image=NEWEST)
        controller.append("/etc/slurm/slurm.conf", SLURM_CONF)
        controller.append("/etc/slurm/cgroup.conf", "ConstrainRAMSpace=yes\nConstrainCores=yes\n")
        controller.append("/etc/slurm/slurm-tpu.yaml", yaml.safe_dump(CONFIG | {"cloud": cloud}))
        controller.run("sh", "-ec", CONTROLLER)
        controller.spawn(
            "slurmctld", "-D", user="slurm", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        wait_for(lambda: "is UP" in controller.run("scontrol", "ping", check=False))
        assert "Slurm 26.05" in controller.run(SLURM_TPU, "bundle", "--upload")
        controller.run(SLURM_TPU, "apply")
        site = Site(controller, workers)
        stack.enter_context(logs_on_failure(site.logs))
        yield site


def test_a_job_of_an_ordinary_user_runs_in_a_v2_cgroup_on_the_older_system(site):
    script = "srun sh -c 'id -u; cat /etc/debian_version /proc/self/cgroup'"

    *_, uid, debian, cgroup = site.job(script)

    worker, _ = site.workers.the_one()
    assert (uid, debian[:3]) == ("1000", "12.")
    assert cgroup.startswith("0::/system.slice/") and "slurmstepd.scope/" in cgroup
    assert "/slurm/glibc/libc.so.6" in worker.run("cat /proc/$(pgrep -xo slurmd)/maps")


def test_it_has_its_names_and_the_hosts_limits_but_not_the_images_sudo(site):
    script = "id; ulimit -n; ulimit -l; sudo -n true 2>&- || echo no sudo"

    assert site.job(script) == [site.as_ada("id"), "131072", "unlimited", "no sudo"]

    worker, _ = site.workers.the_one()
    assert worker.run("sudo -n id -u", user="ubuntu") == "0\n"


def test_a_share_that_squashes_root_is_mounted_by_the_kernel_alone_and_hides_nothing(site):
    seen = site.job("stat --file-system --format=%T /home/ada/; cat /home/tpu-runtime/tpu-env")

    assert seen == ["nfs", "ACCELERATOR_TYPE: 'v6e-16'"]
    _, metadata = site.workers.the_one()
    assert "make that empty folder in the share" in metadata.guest_attributes["slurm-tpu/warning"]


def test_the_bundles_slurmd_takes_jobs_after_a_reconfigure(site):
    site.controller.run("scontrol", "reconfigure")

    assert site.job("echo again") == ["again"]
