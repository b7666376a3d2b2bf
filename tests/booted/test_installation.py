"""docs/install.md on whole machines, for what the other tests stand in for: systemd, SSH, sudo, apt and NFS.

The tests are one story, and run in order.
"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
import yaml

from slurm_tpu.emulator.cloud import Cloud, Server, Settings
from tests.support import waiting
from tests.support.failure_logs import logs_on_failure
from tests.support.hosts import Rack
from tests.support.packaging import CHECKOUT, build_wheel
from tests.support.qemu import SSH_OPTIONS, TIMEOUT, Machine, Machines

pytestmark = [pytest.mark.root, pytest.mark.timeout(4 * TIMEOUT)]
wait_for = partial(waiting.wait_for, timeout=TIMEOUT, interval=3)

ZONE, CONTROLLER = "europe-west4-a", "10.77.200.1"
SLURM_CONF = f"""\
ClusterName=site
SlurmctldHost=ctl({CONTROLLER})
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmctldPidFile=/run/slurmctld/slurmctld.pid
SlurmdSpoolDir=/var/lib/slurm/slurmd
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectType=select/cons_tres
MessageTimeout=60
NodeName=cpu0 NodeAddr=127.0.0.1 State=FUTURE
PartitionName=cpu Nodes=cpu0 Default=YES
"""
SITE = """
echo 127.0.0.1 localhost ctl >/etc/hosts
useradd --create-home --uid 7001 ada
install -d -m 700 /srv/keys
mungekey --create --keyfile /srv/keys/munge.key
install -o munge -m 600 /srv/keys/munge.key /etc/munge/
printf '%s 10.77.0.0/16(rw,no_root_squash,no_subtree_check)\\n' /home /srv/keys >/etc/exports
exportfs -r
systemctl enable --now munge slurmctld
"""
CONFIG = {
    "cluster": "lab",
    "project": "my-project",
    "cloud": {"credentials": "anonymous", "endpoint": "http://127.0.0.1:8080"},
    "slurm": {"restart_command": ["systemctl", "restart", "slurmctld"]},
    "sync": {"metrics_file": "/var/lib/metrics/slurm-tpu.prom"},
    "worker": {
        "mounts": [
            {"source": "ctl:/home", "target": "/home"},
            {"source": "ctl:/srv/keys", "target": "/mnt/keys", "options": "ro"},
        ],
        "key": {"file": "/mnt/keys/munge.key"},
    },
    "pools": {
        "spot": {
            "accelerator": "v6e-4",
            "zones": [ZONE],
            "capacity": "spot",
            "idle_time": "1h",
            "cpus": 1,
            "memory_mb": 1500,
        }
    },
}


@dataclass
class Site:
    folder: Path
    controller: Machine
    workers: Machines

    def play(self, playbook, *args):
        """The recap's line."""
        done = subprocess.run(
            [Path(sys.executable).with_name("ansible-playbook"), "-i", "inventory.yml", playbook, *args],
            cwd=self.folder,
            env={
                "PATH": os.environ["PATH"],
                "LC_ALL": "C.UTF-8",
                "ANSIBLE_CONFIG": str(CHECKOUT / "ansible/ansible.cfg"),
                "ANSIBLE_HOME": str(self.folder / "ansible"),
                "ANSIBLE_TIMEOUT": "120",
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=3 * TIMEOUT,
        )
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr
        return done.stdout.strip().splitlines()[-1]

    def ada(self, script, **options):
        return self.controller.run(script, user="ada", **options).strip()

    def job(self, job, field):
        return self.ada(f"squeue --states=all --noheader --job={job} --Format={field}")

    def logs(self):
        machines = (self.controller, *self.workers.running.values())
        return "\n".join(it.run("journalctl -n60 -u 'slurm*' -u 'google*'", check=False) for it in machines)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "slurm-tpu.yaml").write_text(yaml.safe_dump(CONFIG))
    host = {
        "ansible_host": CONTROLLER,
        "ansible_ssh_common_args": " ".join(SSH_OPTIONS),
        "slurm_tpu_wheel": str(build_wheel(CHECKOUT, folder)),
        "slurm_tpu_pip_args": "--no-index --find-links /srv/wheels",
        "slurm_tpu_controller_config": str(folder / "slurm-tpu.yaml"),
    }
    inventory = {"slurm_controllers": {"hosts": {"ctl": host}}, "slurm_logins": {}}
    (folder / "inventory.yml").write_text(yaml.safe_dump(inventory))
    with ExitStack() as stack:
        stack.enter_context(Rack(tmp_path_factory.mktemp("disks")))
        workers = stack.enter_context(closing(Machines(folder)))
        workers.cloud = Cloud(Settings(address_range="10.77.0.0/24"), machines=workers)
        endpoint = stack.enter_context(Server(workers.cloud)).url.removeprefix("http://")
        controller = stack.enter_context(closing(Machine("ctl", CONTROLLER, folder)))
        controller.connect(f"-R8080:{endpoint}")
        controller.write("/etc/slurm/slurm.conf", SLURM_CONF)
        controller.run(SITE)
        site = Site(folder, controller, workers)
        stack.enter_context(logs_on_failure(site.logs))
        yield site


def test_the_playbook_installs_over_ssh_and_then_changes_nothing(site):
    site.play(CHECKOUT / "ansible/install.yml")

    assert " changed=0 " in site.play(CHECKOUT / "ansible/install.yml")
    assert "slurm_tpu_slurm_readable" in site.controller.run("cat /var/lib/metrics/*.prom", user="ada")
    site.controller.run("logrotate --force /etc/logrotate.d/slurm-tpu; ls /var/log/slurm-tpu/*.log-*")


def test_the_service_is_sandboxed_and_comes_back_when_killed(site):
    main = "systemctl show --property=MainPID --value slurm-tpu-sync"
    pid = site.controller.run(main).strip()
    inside = f"nsenter --target={pid} --mount touch"
    assert "Read-only" in site.controller.run(f"{inside} /etc/slurm/slurm.conf", check=False)
    assert "Seccomp:\t2" in site.controller.run(f"cat /proc/{pid}/status")

    site.controller.run(f"kill -KILL {pid}")

    wait_for(lambda: site.controller.run(main).strip() not in ("0", pid))


def test_a_job_runs_in_a_cgroup_with_its_home_and_unlimited_locked_memory(site):
    script = "ulimit -l; stat --file-system --format=%T .; cat /proc/self/cgroup"

    limit, file_system, cgroup = site.ada(f"srun --quiet -p spot sh -c '{script}'").splitlines()

    assert (limit, file_system) == ("unlimited", "nfs")
    assert "slurmstepd.scope/job_" in cgroup


def test_a_job_that_exits_0_at_a_preemption_is_requeued_and_completes_on_a_new_slice(site):
    script = "trap 'exit 0' TERM; echo training; [ -n \"$SLURM_RESTART_COUNT\" ] || { sleep 9999 & wait; }"
    job = site.ada("sbatch --parsable -p spot", input=f"#!/bin/sh\n{script}\n")
    wait_for(lambda: "training" in site.ada(f"cat slurm-{job}.out", check=False))
    worker, metadata = site.workers.the_one()
    assert metadata.watched.wait(TIMEOUT)

    metadata.set("preempted", "TRUE", wake=False)  # The worst case: the shutdown comes first.
    worker.shut_down()

    assert site.job(job, "RestartCnt") == "1"
    site.workers.cloud.preempt(ZONE, "lab-spot-0")
    wait_for(lambda: site.job(job, "State") == "COMPLETED")
    assert site.job(job, "RestartCnt") == "1"


def test_a_worker_that_reboots_registers_without_the_startup_script_and_is_then_replaced(site):
    worker, _ = site.workers.the_one()

    worker.run("systemctl reboot", check=False)

    wait_for(lambda: not site.workers.cloud.slices())
    assert "Node unexpectedly rebooted" in site.controller.run("slurm-tpu describe spot-0")


def test_uninstalling_leaves_the_sites_slurm_conf_and_no_service(site):
    site.controller.run("slurm-tpu cleanup --all --yes")

    site.play(CHECKOUT / "ansible/uninstall.yml")

    assert site.workers.cloud.slices() == []
    assert site.controller.run("cat /etc/slurm/slurm.conf") == SLURM_CONF
    assert json.loads(site.controller.run("systemctl list-units --all --output=json 'slurm-tpu*'")) == []
    assert site.ada("sinfo --noheader --format=%R") == "cpu"
