"""The startup script of a real create request, on emulated hosts that join a real slurmctld."""

import sys
import time
from contextlib import ExitStack
from functools import partial

import pytest

from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from tests.support.failure_logs import logs_on_failure
from tests.support.hosts import HAS_OWN_UPTIME
from tests.support.racked import RackedSite
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.root, pytest.mark.xdist_group("worker-boot")]

POOLS = {
    "pod": {"accelerator": "v6e-16", "api": "tpu"},
    "gce": {"accelerator": "v6e-16", "api": "compute"},
    "duo": {"accelerator": "v6e-4", "api": "tpu", "slices": 2, "slices_per_job": 2},
    "spot": {"accelerator": "v6e-4", "api": "tpu", "capacity": "spot"},
    "chipless": {"accelerator": "v6e-4", "api": "tpu", "slices": 2},
}
WORKER = {"script": 'echo "$SLURM_TPU_NODE" >>/var/log/site-script', "retry_time": "2s"}
SUM = """
import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
import numpy, os

jax.distributed.initialize()
sharding = NamedSharding(Mesh(numpy.array(jax.devices()), "hosts"), P("hosts"))
array = jax.make_array_from_process_local_data(sharding, numpy.full(2, 10 ** jax.process_index()))
total = jax.jit(jax.numpy.sum, out_shardings=NamedSharding(sharding.mesh, P()))(array)
print("sum", os.environ["SLURMD_NODENAME"], jax.process_index(), os.getuid(), total, flush=True)
"""


@pytest.fixture(scope="module")
def running_site(tmp_path_factory, request):
    failures = request.session.testsfailed
    with ExitStack() as stack:
        site = RackedSite(stack, tmp_path_factory.mktemp("disks"), POOLS, WORKER, chipless=["chipless"])
        stack.enter_context(logs_on_failure(site.logs))
        site.start_slurmctld(site.controller)
        yield site
        if request.session.testsfailed == failures:
            site.prove_it_still_works(*POOLS.keys() - {"chipless"})


@pytest.fixture
def site(running_site):
    yield running_site
    running_site.run("scancel", "--user=ada")


def sums(output):
    return sorted(line.split()[1:] for line in output.splitlines() if line.startswith("sum "))


def test_jax_sums_an_array_across_four_hosts_that_booted_bare(site):
    output = site.run("srun", "-p", "pod", sys.executable, "-c", SUM, user="ada")

    assert sums(output) == [[f"pod-0-{i}", str(i), "7001", "2222"] for i in range(4)]
    for number, vm in enumerate(site.vms.of("lab-pod-0")):
        assert vm.boot_status() == 0
        assert site.show("node", f"pod-0-{number}", "NodeAddr") == vm.worker.address
        assert vm.host.run("cat", "/var/log/site-script") == f"pod-0-{number}\n"
        assert "-b" not in vm.host.run("ps", "-o", "args=", "-C", "slurmd").split() or not HAS_OWN_UPTIME
        assert "ada" not in vm.host.run("cat", "/etc/passwd").split(":")


def test_a_job_has_its_owners_groups_and_cannot_read_the_key(site):
    script = "id -G; cat /etc/munge/munge.key /mnt/keys/key /srv/exports/keys/key 2>&- | wc -c"

    assert sorted(site.srun("pod", script)) == 4 * ["0"] + 4 * [site.run("id", "-G", "ada").strip()]


def test_a_batch_script_and_its_tasks_know_their_zone_whatever_they_were_submitted_with(site):
    say = "echo $SLURM_TPU_ZONE $SLURM_TPU_REGION $SLURM_CONF"
    script = f"{say}; srun --export=NONE /bin/sh -c '{say}'"
    submit = ("env", "SLURM_TPU_ZONE=us-east1-d", "sbatch", "--parsable", "-p", "pod", "--wrap", script)
    job = site.run(*submit, user="ada").strip()
    wait_for(lambda: site.show("job", job, "JobState") == "COMPLETED")

    seen = [line.split() for line in (*site.output(job).splitlines(), *site.srun("pod", say))]

    assert [words[:2] for words in seen] == 9 * [["europe-west4-a", "europe-west4"]]
    assert all(words[2].endswith("/conf-cache/slurm.conf") for words in seen)


def test_the_submitters_limit_on_locked_memory_does_not_follow_the_job(site):
    limits = site.run("prlimit", "--memlock=4096:", "srun", "-p", "pod", "sh", "-c", "ulimit -l", user="ada")

    assert limits.split() == 4 * site.controller.run("sh", "-c", "ulimit -l").split()


def test_what_a_job_leaves_is_cleared_for_the_next_but_not_between_its_own_steps(site):
    daemons = (
        "umask 077; mkdir -p /tmp/tpu_logs; exec 3>/tmp/libtpu_lockfile 1>&- 2>&-; "
        'setsid -w sh -c "sleep 1001 &"; setsid -w sh -c "env -i sleep 1002 &"'
    )
    census = "cat /proc/[0-9]*/cmdline 2>&- | tr '\\0' '\\n' | grep -x '100[0-9]' | sort | xargs"
    site.srun("pod", "true")
    host = site.vms.of("lab-pod-0")[1].host
    host.run("useradd", "--uid=1500", "operator1")
    host.spawn("sleep", "1003", env={"SLURM_JOB_ID": "1"})
    host.spawn("sleep", "1004", user="operator1")
    job = site.sbatch("pod", f"srun sh -c '{daemons}'; srun -N1 -r1 sh -c \"{census}; ls /tmp/libtpu*\"")
    wait_for(lambda: site.show("job", job, "JobState") == "COMPLETED")
    assert site.output(job).splitlines()[-2:] == ["1001 1002 1003 1004", "/tmp/libtpu_lockfile"]

    seen = site.srun("pod", f"touch /tmp/libtpu_lockfile /tmp/tpu_logs/mine; {census}", user="bob")

    assert sorted(seen) == ["", "", "", "1003 1004"]


def test_on_compute_engine_the_workers_own_number_decides_its_name(site):
    script = 'echo $SLURM_PROCID $SLURMD_NODENAME $(hostname) $(getent hosts gce-0-0 | cut -d" " -f1)'

    seen = sorted(site.srun("gce", script))

    vms = site.vms.of("lab-gce-0")
    assert seen == [f"{i} gce-0-{i} {vm.worker.vm_name} {vms[0].worker.address}" for i, vm in enumerate(vms)]
    misplaced = [vm for vm in vms if not vm.worker.vm_name.endswith(f"-{vm.worker.number}")]
    assert misplaced
    for vm in misplaced:
        assert vm.boot_status() == 0
        assert f"is TPU worker {vm.worker.number}" in vm.metadata.guest_attributes["slurm-tpu/warning"]


def test_jax_finds_its_coordinator_on_another_slice(site):
    site.controller.append("/home/ada/sum.py", SUM)
    job = site.sbatch("duo", f"srun {sys.executable} sum.py", "-N2")

    wait_for(lambda: site.show("job", job, "JobState") in ("COMPLETED", "FAILED"))

    assert sums(site.output(job)) == [["duo-0", "0", "7001", "22"], ["duo-1", "1", "7001", "22"]]


def test_a_bare_worker_has_slurm_tpu_run(site):
    task = "echo $SLURMD_NODENAME $MEGASCALE_SLICE_ID $MEGASCALE_COORDINATOR_ADDRESS"
    job = site.sbatch("duo", f"PATH=/usr/local/bin; slurm-tpu run -- /bin/sh -c '{task}'", "-N2")

    wait_for(lambda: site.show("job", job, "JobState") in ("COMPLETED", "FAILED"))

    first = site.vms.of("lab-duo-0")[0].worker.address
    tasks = [line for line in site.output(job).splitlines() if not line.startswith("srun:")]
    assert sorted(tasks) == [f"duo-0 0 {first}", f"duo-1 1 {first}"]


def test_a_job_outlives_reruns_and_restarts_but_a_preemption_requeues_it(site):
    job = site.sbatch("spot", "trap 'exit 0' TERM; echo training; sleep 1000 & wait")
    wait_for(lambda: "training" in site.output(job))
    [vm] = site.vms.of("lab-spot-0")
    step = partial(site.run, "srun", f"--jobid={job}", "--overlap", user="ada", check=False)
    assert vm.boot_status() == 0
    vm.run_startup_script()
    assert vm.boot_status() == 0
    # A slurmd that claimed a reboot now would end the job. Slurm compares whole seconds.
    joined = time.time()
    wait_for(lambda: time.time() > joined + 2)
    site.run("scontrol", "reconfigure")
    wait_for(lambda: "alive" in step("echo", "alive"))
    vm.host.run("systemctl", "stop", "slurmd.service")
    restarted = int(time.time())
    vm.host.run("systemctl", "start", "slurmd.service")
    wait_for(lambda: int(site.show("node", "spot-0", "SlurmdStartTime")) >= restarted)
    assert "alive" in step("echo", "alive")
    assert vm.metadata.watched.wait(60)

    vm.metadata.set("preempted", "TRUE", wake=False)  # The worst case: the shutdown comes first.
    vm.host.run("systemctl", "poweroff")

    assert site.show("node", "spot-0", "Reason").startswith("slurm-tpu: preemption notice")
    assert site.show("job", job, "Restarts") == "1"


def test_a_failed_stage_is_reported_until_a_later_boot_succeeds(site):
    job = site.sbatch("chipless", "echo ran", "--nodelist=chipless-0")
    [vm] = wait_for(lambda: site.vms.of("lab-chipless-0"))
    assert vm.boot_status() == 1
    assert vm.metadata.guest_attributes["slurm-tpu/failed"].startswith(
        "chips: the host shows 0 of 4 TPU devices"
    )
    assert site.show("job", job, "JobState") == "CONFIGURING"

    vm.reboot()

    assert vm.boot_status() == 0
    assert "slurm-tpu/failed" not in vm.metadata.guest_attributes
    wait_for(lambda: site.output(job) == "ran\n")

    hosts_file = vm.host.run("cat", "/etc/hosts")
    vm.reboot(startup_script=False)

    wait_for(lambda: "chipless-0 has joined" in vm.host.run("cat", "/var/log/slurm-tpu-boot.service.log"))
    assert vm.host.run("cat", "/var/log/site-script") == 2 * "chipless-0\n"
    assert vm.host.run("cat", "/etc/hosts") == hosts_file


def test_a_failed_stage_reaches_the_jobs_owner_and_the_admin(site):
    job = site.sbatch("chipless", "true", "--nodelist=chipless-1", "--no-requeue")
    [vm] = wait_for(lambda: site.vms.of("lab-chipless-1"))
    assert vm.boot_status() == 1
    assert "chips: the host shows 0 of 4" in site.run(*SLURM_TPU, "describe", "chipless-1")

    site.run(*SLURM_TPU, "sync", check=False)

    assert "chips: the host shows 0 of 4" in site.run(*SLURM_TPU, "why", job, user="ada")
