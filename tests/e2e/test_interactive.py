"""What a researcher at a terminal sees, as an ordinary user, on hosts that ran their real boot."""

import subprocess
from contextlib import ExitStack

import pytest

from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from tests.support.failure_logs import logs_on_failure
from tests.support.racked import ZONE, RackedSite
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.root, pytest.mark.xdist_group("interactive")]

EMPTY_ZONE = "us-east5-a"
POOLS = {
    "pod": {"accelerator": "v5p-16", "api": "tpu", "zones": [EMPTY_ZONE, ZONE]},
    "one": {"accelerator": "v6e-4", "api": "tpu"},
    "gone": {"accelerator": "v6e-4", "api": "tpu", "zones": [EMPTY_ZONE], "cooldown": "1h"},
    "slow": {"accelerator": "v6e-4", "api": "tpu", "zones": [EMPTY_ZONE], "wait_for_capacity": "1h"},
}
WORKER = {"script": "while [ -e /home/hold-the-boot ]; do sleep 0.2; done"}
# It has a daemon that has left its step, and libtpu's lock: what the worker clears away after a job.
TRAINING = """
exec 3>/tmp/libtpu_lockfile
setsid -w sh -c 'sleep 1001 >&- 2>&- &'
echo training
until [ -e finish-$SLURM_JOB_ID ]; do sleep 0.2; done
test -e /tmp/libtpu_lockfile && pgrep -xf 'sleep 1001' >/dev/null && echo unharmed
"""


@pytest.fixture(scope="module")
def running_site(tmp_path_factory, request):
    failures = request.session.testsfailed
    with ExitStack() as stack:
        site = RackedSite(stack, tmp_path_factory.mktemp("disks"), POOLS, WORKER)
        stack.enter_context(logs_on_failure(site.logs))
        site.cloud.stockout(EMPTY_ZONE)
        site.start_slurmctld(site.controller)
        site.run("sh", "-c", 'printf %s "$0" >train.sh', TRAINING, user="ada")
        yield site
        if request.session.testsfailed == failures:
            site.prove_it_still_works("pod")


@pytest.fixture
def site(running_site):
    yield running_site
    running_site.run("scancel", "--user=ada")


def start(site, *command, user="ada", **env):
    env |= {"SLURM_CONF": str(site.cluster.slurm_conf)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return site.controller.spawn("env", f"--chdir=/home/{user}", *command, user=user, env=env, **pipes)


def outcome(process):
    output, errors = process.communicate(timeout=120)
    return process.returncode, sorted(output.splitlines()), errors


def beside(site, job, *command, **options):
    return outcome(start(site, *SLURM_TPU, "run", "--job", job, "--", *command, **options))


def told(errors):
    return [line.partition(": slurm-tpu: ")[2] for line in errors.splitlines() if ": slurm-tpu: " in line]


def test_srun_hears_of_each_zone_and_of_the_boot_once(site):
    site.run("touch", "/home/hold-the-boot")
    script = "srun -p pod printenv SLURMD_NODENAME 2>>errors"
    site.run("touch", "errors", user="ada")
    srun = start(site, "sh", "-c", script)
    wait_for(lambda: "is booting" in site.run("cat", "errors", user="ada"))
    site.run("rm", "/home/hold-the-boot")

    assert outcome(srun)[:2] == (0, ["pod-0-0", "pod-0-1"])
    assert told(site.run("cat", "errors", user="ada")) == [
        f"pod-0 is being created in {EMPTY_ZONE}",
        f"pod-0 is being created in {ZONE}, after stockout in {EMPTY_ZONE}",
        f"pod-0 is booting in {ZONE}, after stockout in {EMPTY_ZONE}",
    ]


def test_a_command_runs_on_every_host_beside_a_step_that_holds_them_whole(site):
    cpus = site.show("node", "pod-0-0", "CPUTot")
    whole = [f"--cpus-per-task={cpus}", "--mem=0", "--gres=tpu:4"]
    job = site.sbatch("pod", f"srun {' '.join(whole)} sh train.sh", *whole)
    wait_for(lambda: site.output(job).count("training") == 2)
    # The second host is still at work when the first has failed. The variables are as under another salloc.
    look = 'id -un; echo oops >&2; [ $SLURM_PROCID = 0 ] && exit 7; sleep 2; printf "[%s]" "$@"'
    other_job = {"SLURM_JOB_ID": "999", "SLURM_NTASKS": "64", "SLURM_JOB_NODELIST": "x", "SLURM_LABELIO": "1"}

    status, output, errors = beside(site, job, "sh", "-c", look, "-", "a b", ":", "$HOME", **other_job)

    assert (status, output) == (7, ["pod-0-0: ada", "pod-0-1: [a b][:][$HOME]", "pod-0-1: ada"])
    assert sorted(line for line in errors.splitlines() if "oops" in line) == [
        "pod-0-0: oops",
        "pod-0-1: oops",
    ]
    refusal = f"slurm-tpu: job {job} belongs to ada, and only its owner can run commands in it\n"
    assert beside(site, job, "true", user="bob") == (1, [], refusal)

    site.run("touch", f"finish-{job}", user="ada")
    wait_for(lambda: site.show("job", job, "JobState") in ("COMPLETED", "FAILED"))
    assert site.output(job).split() == ["training", "training", "unharmed", "unharmed"]
    assert beside(site, job, "true") == (
        1,
        [],
        f"slurm-tpu: job {job} has ended (COMPLETED), so it has no hosts\n",
    )


@pytest.mark.long
def test_a_batch_job_whose_slice_is_booting_takes_no_command_and_then_runs_its_script(site):
    site.run("touch", "/home/hold-the-boot")
    job = site.sbatch("one", "echo the script ran")
    wait_for(lambda: site.vms.of("lab-one-0"))

    refused = beside(site, job, "true")

    site.run("rm", "/home/hold-the-boot")
    why = f"`slurm-tpu why {job}` says why"
    assert refused == (1, [], f"slurm-tpu: job {job} is CONFIGURING, not running; {why}\n")
    wait_for(lambda: site.show("job", job, "JobState") == "COMPLETED")
    assert site.output(job) == "the script ran\n"


@pytest.mark.long
def test_each_task_of_an_array_is_found_by_its_id(site):
    array = site.sbatch(
        "pod",
        "until [ -e finish-$SLURM_ARRAY_JOB_ID-$SLURM_ARRAY_TASK_ID ]; do sleep 0.2; done",
        "--array=3,4",
    )
    wait_for(lambda: site.show("job", f"{array}_3", "JobState") == "RUNNING")
    status, _, errors = beside(site, array, "true")
    assert (status, errors.endswith(f"such as {array}_3\n")) == (2, True)
    status, _, errors = beside(site, f"{array}_4", "true")
    assert (status, f"job {array}_4 is PENDING, not running" in errors) == (1, True)

    # The last task to start has the array's own number.
    for task in (f"{array}_3", f"{array}_4"):
        wait_for(lambda task=task: site.show("job", task, "JobState") == "RUNNING")
        number = site.show("job", task, "JobId")
        hosts = [f"pod-0-{n}: {number}" for n in range(2)]
        assert beside(site, task, "printenv", "SLURM_JOB_ID") == (0, hosts, "")
        site.run("touch", f"finish-{task.replace('_', '-')}", user="ada")


@pytest.mark.long
def test_an_interrupt_ends_the_command_and_not_the_job(site):
    job = site.sbatch("pod", "srun sh train.sh")
    wait_for(lambda: site.output(job).count("training") == 2)
    site.run("scontrol", "reconfigure")
    wait_for(lambda: " is UP" in site.run("scontrol", "ping", check=False))
    command = (*SLURM_TPU, "run", "--job", job, "--", "sh", "-c", "echo watching; sleep 1000")
    watch = start(site, "sh", "-c", 'echo $$; exec "$@"', "-", *command)
    pid, *lines = (watch.stdout.readline().strip() for _ in range(3))
    assert sorted(lines) == ["pod-0-0: watching", "pod-0-1: watching"]

    site.run("sh", "-c", f"kill -INT {pid}", user="ada")

    assert outcome(watch)[0] != 0
    wait_for(lambda: "slurm-tpu-run" not in site.run("squeue", "--steps", "-o%j"))
    site.run("touch", f"finish-{job}", user="ada")
    wait_for(lambda: site.output(job).count("unharmed") == 2)


@pytest.mark.parametrize(
    ("job", "status", "message"),
    [("987654", 1, "Slurm shows you no job 987654"), ("1,2", 2, "'1,2' is not a job id")],
)
def test_a_job_that_does_not_exist_is_refused(site, job, status, message):
    refused = beside(site, job, "true")
    assert (refused[0], message in refused[2]) == (status, True)


@pytest.mark.long
def test_salloc_hears_of_googles_queue_and_its_job_takes_no_command_meanwhile(site):
    salloc = start(site, "salloc", "-p", "slow", "true")
    assert any(
        f"slurm-tpu: slow-0 is waiting for capacity in {EMPTY_ZONE} until" in it for it in salloc.stderr
    )
    job = site.run("squeue", "-h", "-p", "slow", "-o%A").strip()

    assert f"job {job} is CONFIGURING, not running" in beside(site, job, "true")[2]


@pytest.mark.long
def test_salloc_hears_why_it_failed_and_the_next_jobs_hear_why_they_are_pending(site):
    status, _, errors = outcome(start(site, "salloc", "-p", "gone", "true"))
    assert status != 0
    assert told(errors)[0] == f"gone-0 is being created in {EMPTY_ZONE}"
    assert told(errors)[1].startswith(f"gone-0 could not be created: stockout in {EMPTY_ZONE}")
    wait_for(lambda: "cooling down" in site.run("sinfo", "-hN", "-p", "gone", "-o%E"))

    waiting = [start(site, client, "-p", "gone", "true") for client in ("srun", "salloc")]
    for client in waiting:
        assert any("queued and waiting" in line for line in client.stderr)
    site.tpu("sync", check=False)

    for client in waiting:
        assert told(client.stderr.readline())[0].startswith("pool gone is cooling down until")
