"""Chips break on workers that booted from their startup script, at a site that has scripts of its own."""

import shlex
from contextlib import ExitStack

import pytest

from tests.support import bad_chips
from tests.support.bad_chips import BROKEN, BUSY, OPEN_THE_CHIPS, libtpu_logs
from tests.support.racked import ZONE, RackedSite
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.root, pytest.mark.xdist_group("bad-chips")]

POOLS = {
    "duo": {"accelerator": "v4-16", "api": "tpu"},
    "one": {"accelerator": "v6e-4", "api": "tpu"},
    "spot": {"accelerator": "v6e-4", "api": "tpu", "capacity": "spot"},
    "shared": {"accelerator": "v6e-4", "api": "tpu", "partition": {"OverSubscribe": "FORCE:2"}},
}
SITES_SCRIPTS = {
    "Prolog": "echo prolog $SLURM_JOB_ID >>/tmp/site-$(id -u)",
    "Epilog": "echo epilog $SLURM_JOB_ID >>/tmp/site-$(id -u)",
    "TaskProlog": "echo export SITE=physics",
    "TaskEpilog": "echo task-epilog $SLURM_JOB_ID >>/tmp/site-$(id -u)",
}


@pytest.fixture(scope="module")
def running_site(tmp_path_factory):
    with ExitStack() as stack:
        site = RackedSite(stack, tmp_path_factory.mktemp("disks"), POOLS)
        for setting, line in SITES_SCRIPTS.items():
            site.controller.append(f"/home/site/{setting}", f"#!/bin/sh\n{line}\n", "755")
        conf = site.cluster.slurm_conf
        # slurmd sends these two next to the task scripts.
        text = "SrunPortRange=60001-63000\n" + conf.read_text().replace("task/none", "task/affinity")
        conf.write_text("".join(f"{it}=/home/site/{it}\n" for it in SITES_SCRIPTS) + text)
        site.start_slurmctld(site.controller)
        yield site


@pytest.fixture
def site(running_site, request):
    failures = request.session.testsfailed
    yield running_site
    if request.session.testsfailed > failures:
        print(running_site.logs())
    for user in ("ada", "bob"):
        running_site.run("scancel", f"--user={user}")


def warm(site, pool):
    site.srun(pool, "true")
    return site.vms.of(f"lab-{pool}-0")


def state(site, job):
    return site.run("squeue", "-h", "-tall", "--array", f"--jobs={job}", "-OState:,RestartCnt:").strip()


def sync_until(site, condition):
    def has_come():
        if not (come := condition()):
            site.tpu("sync", check=False)
        return come

    wait_for(has_come, timeout=200, interval=1)


def wait_until(site, job, wanted, restarts=0, *, sync=False):
    def has_come():
        return state(site, job) == f"{wanted}{restarts}"

    if sync:
        sync_until(site, has_come)
    wait_for(has_come, f"job {job} to be {wanted} after {restarts} restarts", timeout=200, interval=0.3)


def why(site, job):
    return site.tpu("why", job, user="ada")


def test_a_job_that_fails_on_a_bad_chip_runs_again_on_a_new_slice_and_the_queue_waits(site):
    old = warm(site, "duo")
    bad_chips.remove(old[1])
    train = f"srun sh -c {shlex.quote(OPEN_THE_CHIPS)}"
    job = site.sbatch("duo", train, "--hold")
    queued = site.sbatch("duo", train, "--hold", "--no-requeue")
    dependant = site.sbatch("duo", "true", f"--dependency=afterok:{job}", "--kill-on-invalid-dep=yes")
    site.run("scontrol", "release", f"{job},{queued}", user="ada")

    wait_until(site, job, "FAILED")
    assert "failed because duo-0-1 had a bad chip (/dev/vfio/1 is gone)" in why(site, job)
    assert state(site, queued) == "PENDING0"

    wait_until(site, job, "COMPLETED", 1, sync=True)
    assert "requeued once because duo-0-1 had a bad chip (/dev/vfio/1 is gone)" in why(site, job)
    wait_until(site, queued, "COMPLETED")
    wait_for(lambda: state(site, dependant).startswith("COMPLETED"))
    assert not set(old) & set(site.vms.of("lab-duo-0"))


@pytest.mark.long
def test_the_sites_own_scripts_still_run(site):
    vms = warm(site, "duo")

    job, given = site.srun("duo", "echo $SLURM_JOB_ID $SITE")[0].split()

    assert given == "physics"
    for vm in vms:
        wait_for(lambda vm=vm: f"epilog {job}\n" in vm.host.run("cat", "/tmp/site-0"))
        assert f"prolog {job}\n" in vm.host.run("cat", "/tmp/site-0")
        assert f"task-epilog {job}\n" in vm.host.run("cat", "/tmp/site-7001")


def test_a_script_that_fails_three_times_in_a_row_keeps_its_slice_whatever_it_says(site):
    vms = warm(site, "duo")
    for script in ("true", f"echo {shlex.quote(BROKEN)}", libtpu_logs(BUSY)):
        job = site.sbatch("duo", f"{script}; exit 1")
        wait_until(site, job, "FAILED")

    site.tpu("sync")

    assert "by itself" in why(site, job)
    assert site.run("squeue", "-h") == ""
    assert warm(site, "duo") == vms


@pytest.mark.long
def test_neither_a_job_that_succeeds_nor_a_process_that_holds_the_chips_costs_the_slice(site):
    [vm] = warm(site, "one")
    recovered = site.sbatch("one", libtpu_logs(BROKEN))
    wait_until(site, recovered, "COMPLETED")
    assert "DRAIN" in site.show("node", "one-0", "State")
    sync_until(site, lambda: "DRAIN" not in site.show("node", "one-0", "State"))

    bad_chips.wedge(vm)
    vm.host.spawn("sh", "-c", "exec sleep 1000 </dev/vfio/1")
    blocked = site.sbatch("one", f"{libtpu_logs(BUSY)}; exit 1")
    wait_until(site, blocked, "FAILED")
    site.tpu("sync")

    assert (state(site, recovered), state(site, blocked)) == ("COMPLETED0", "FAILED0")
    assert warm(site, "one") == [vm]
    vm.host.run("sh", "-ec", "rmdir /dev/vfio/1; touch /dev/vfio/1")


@pytest.mark.long
def test_an_srun_job_on_a_chip_that_will_not_open_fails_and_its_slice_is_replaced(site):
    [vm] = warm(site, "duo")[:1]
    bad_chips.wedge(vm)

    script = f"echo $SLURM_JOB_ID; {libtpu_logs(BUSY)}; exit 1"
    job = site.run("srun", "-Q", "-p", "duo", "sh", "-c", script, user="ada", check=False).split()[0]

    wait_until(site, job, "FAILED")
    assert "duo-0-0 had a bad chip (/dev/vfio/1 cannot be opened" in why(site, job)
    assert "only batch jobs are requeued" in why(site, job)
    wait_until(site, site.sbatch("duo", "true"), "COMPLETED", sync=True)
    assert vm not in site.vms.of("lab-duo-0")


@pytest.mark.long
def test_a_task_of_an_array_is_requeued_twice_at_most_though_the_state_database_is_lost(site):
    """The first error of each task is only in its output, and the later ones in libtpu's log."""
    fail = f"{libtpu_logs('cannot go on')}; echo {shlex.quote(BROKEN)} >&2"
    script = f"""case $SLURM_ARRAY_TASK_ID.${{SLURM_RESTART_COUNT:-0}} in
        ?.0) {fail};;
        1.1) exit 0;;
        *) {libtpu_logs(BROKEN)};;
    esac; exit 1"""
    array = site.sbatch("one", script, "--array=0-1")
    sync_until(site, lambda: state(site, f"{array}_0").endswith("1"))
    site.run("sh", "-c", "rm /var/lib/slurm-tpu/ledger.db*")

    wait_until(site, f"{array}_0", "FAILED", 2, sync=True)
    wait_until(site, f"{array}_1", "COMPLETED", 1, sync=True)
    wait_until(site, site.sbatch("one", "true"), "COMPLETED", sync=True)

    assert state(site, f"{array}_0") == "FAILED2"
    assert "reached the limit of 2 requeues" in why(site, f"{array}_0")


@pytest.mark.long
def test_a_slice_outlasts_one_users_fault_for_as_long_as_anothers_job_runs_on_it(site):
    [vm] = warm(site, "shared")
    submit = ("sbatch", "--parsable", "-p", "shared", "--mem=1G", "--wrap")
    bobs = site.run(*submit, "until [ -e done ]; do sleep 0.2; done", user="bob").strip()
    wait_until(site, bobs, "RUNNING")
    adas = site.sbatch("shared", f"{libtpu_logs(BROKEN)}; exit 1", "--mem=1G", "--no-requeue")
    wait_until(site, adas, "FAILED")

    sync_until(site, lambda: "had a bad chip" in site.show("node", "shared-0", "Reason"))
    site.tpu("sync")
    assert (state(site, bobs), site.vms.of("lab-shared-0")) == ("RUNNING0", [vm])

    site.run("touch", "done", user="bob")
    wait_until(site, bobs, "COMPLETED")
    sync_until(site, lambda: not site.vms.of("lab-shared-0"))


@pytest.mark.long
def test_a_job_that_fails_on_a_preemption_signal_met_no_bad_chip_and_is_requeued_once(site):
    on_signal = shlex.quote(f"{libtpu_logs(BROKEN)}; exit 1")
    task = f"trap {on_signal} TERM; echo started; while :; do sleep 0.2; done"
    script = f'[ "$SLURM_RESTART_COUNT" ] || exec srun sh -c {shlex.quote(task)}'
    job = site.sbatch("spot", script, "--open-mode=append")
    wait_for(lambda: "started" in site.output(job), timeout=200)
    [vm] = site.vms.of("lab-spot-0")

    site.cloud.give_notice(ZONE, "lab-spot-0")

    wait_for(lambda: state(site, job) != "RUNNING0")
    assert BROKEN in vm.host.run("sh", "-c", "cat /tmp/tpu_logs/*")
    wait_until(site, job, "COMPLETED", 1, sync=True)
    assert "requeued once because spot-0 was preempted" in why(site, job)
    assert "chip" not in site.show("job", job, "AdminComment")
