"""Time to checkpoint: the workers' real watcher, and the jobs of a user who is not root."""

import importlib.util
import os
import re
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.failure_logs import logs_on_failure
from tests.support.lab import Lab
from tests.support.slurmdbd import start_slurmdbd
from tests.support.stories import ONE_HOST, TWO_HOSTS, Pool, side_by_side, story

EXAMPLES = Path(__file__).parents[2] / "etc/jobs"
AS_USER = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups") if os.geteuid() == 0 else ()
PYTHON = "/usr/bin/python3"

# It takes a while to save, and says what it got. Its second run ends at once.
TASK = """\
#!/bin/bash
[ "$SLURM_RESTART_COUNT" ] && exit
for name in TERM USR1 USR2 HUP; do
    trap "echo $SLURMD_NODENAME got $name; sleep 2; echo $SLURMD_NODENAME saved; ${1:-exit 0}" $name
done
echo started
while :; do sleep 0.5; done 2>&-
"""
SUBMITIT = """\
import os, pathlib, sys, time
import submitit

class Training:
    def __call__(self, first=0):
        if first or os.environ.get("SLURM_RESTART_COUNT"):
            return first
        self.step = 7
        pathlib.Path(f"training-{os.environ['SLURM_JOB_ID']}-{os.environ['SLURM_PROCID']}").touch()
        time.sleep(600)

    def checkpoint(self, first=0):
        return submitit.helpers.DelayedSubmission(Training(), self.step)

if sys.argv[1] == "submit":
    executor = submitit.SlurmExecutor("submitit-logs")
    executor.update_parameters(partition=sys.argv[2], nodes=int(sys.argv[3]), time=30)
    print(executor.submit(Training()).job_id)
else:
    print(submitit.SlurmJob("submitit-logs", sys.argv[2], range(int(sys.argv[3]))).results())
"""
# The checkout may be in a directory that only its owner can read.
RUN = f"#!{PYTHON}\nimport sys\nfrom slurm_tpu.worker.launch import main\nmain(sys.argv[1:], '')\n"


def share_the_users_files(lab):
    lab.work.chmod(0o777)
    for name, text in {"task": TASK, "training.py": SUBMITIT, "bin/slurm-tpu": RUN}.items():
        (lab.work / name).parent.mkdir(exist_ok=True)
        (lab.work / name).write_text(text)
        (lab.work / name).chmod(0o755)
    for name in ("resume.sbatch", "resume.py"):
        shutil.copy(EXAMPLES / name, lab.work)
    for package in ("submitit", "cloudpickle", "typing_extensions", "slurm_tpu.worker"):
        source, target = Path(importlib.util.find_spec(package).origin), lab.work / "lib"
        if source.name == "__init__.py":
            shutil.copytree(source.parent, target / package.replace(".", "/"))
        else:
            shutil.copy(source, target)


@pytest.fixture(scope="module")
def stories(request):
    options = {"sync": True, "config": {"sync": {"interval": "2s"}}, "prepare": share_the_users_files}
    with side_by_side(request, **options) as started:
        yield started


def as_user(pool, *command):
    work = pool.lab.work
    environment = (f"PATH={work}/bin:/usr/bin:/bin", f"PYTHONPATH={work}/lib", f"HOME={work}")
    return pool.lab.run(*AS_USER, "env", *environment, *command).strip()


def sbatch(pool, body, *flags, directives=()):
    script = pool.lab.work / f"{pool.name}.sbatch"
    script.write_text("\n".join(["#!/bin/bash", *(f"#SBATCH {it}" for it in directives), body, ""]))
    return as_user(pool, "sbatch", "--parsable", "--open-mode=append", "-p", pool.name, *flags, script)


def notice(pool, job, *, tasks, number=0, workers=None):
    pool.wait_for_start(job, times=tasks)
    pool.wait_for(lambda: f"{pool.name}-{number} [running] ready" in pool.log())
    pool.cloud.give_notice(pool.zone, pool.slice(number), workers)


def said(pool, job):
    """What its tasks and its script printed after the signal."""
    lines = pool.lab.output(job).splitlines()
    return sorted(it.removeprefix(f"{pool.name}-") for it in lines if re.search(r" (got \w+|saved)$", it))


def completes_after_one_requeue(pool, job):
    done = pool.wait_for_job(job, "COMPLETED", "FAILED", "NODE_FAIL", "CANCELLED")
    assert (done.state, done.restarts) == ("COMPLETED", 1)
    assert "was preempted" in done.admin_comment
    # The line is missing from a requeue that Slurm has left unfinished.
    log = (pool.lab.cluster.log_dir / "slurmctld.log").read_text()
    assert len(re.findall(rf"Requeuing JobId={job}\b", log)) == 1


def dependents(other, job):
    """On a warm slice, where they would start at once. Each prints how often the job had been requeued."""
    other.wait_for_job(other.submit(), "COMPLETED")
    count = f"squeue -h -tall -j {job} -O RestartCnt"
    kinds = ("afterok", "afterany", "afternotok")
    return [other.submit(f"--dependency={kind}:{job}", script=count) for kind in kinds]


def ran_only_after_the_next_run(other, jobs):
    afterok, afterany, afternotok = jobs
    for job in (afterok, afterany):
        assert other.wait_for_job(job, "COMPLETED").restarts == 0
        assert other.lab.output(job).split() == ["1"]
    other.wait_for(lambda: other.lab.job(afternotok).reason == "DependencyNeverSatisfied")
    other.lab.run("scancel", afternotok)
    assert other.lab.output(afternotok) == ""


@story({}, accelerator=TWO_HOSTS, capacity="spot")
def test_a_job_that_saves_and_exits_0_is_requeued_once_and_its_dependents_wait(pool, other):
    job = sbatch(pool, "srun ./task", directives=["--signal=USR1@0"])
    waiting = dependents(other, job)
    notice(pool, job, tasks=2)

    completes_after_one_requeue(pool, job)
    assert said(pool, job) == ["0-0 got USR1", "0-0 saved", "0-1 got USR1", "0-1 saved"]
    assert re.search(r"preemption notice: the job has \d+ s to save", pool.lab.output(job))
    ran_only_after_the_next_run(other, waiting)


@story(accelerator=TWO_HOSTS, capacity="spot")
def test_submitit_checkpoints_requeues_itself_and_finishes(pool):
    hosts = 2
    job = as_user(pool, PYTHON, "training.py", "submit", pool.name, hosts)
    pool.wait_for(lambda: len(list(pool.lab.work.glob(f"training-{job}-*"))) == hosts)
    notice(pool, job, tasks=0)

    completes_after_one_requeue(pool, job)
    assert as_user(pool, PYTHON, "training.py", "results", job, hosts) == str(hosts * [7])


@pytest.mark.long
@story(accelerator=TWO_HOSTS, capacity="spot", api="compute", long_preemption_notice=True)
def test_the_example_job_loses_no_step(pool):
    flags = ("--steps=60", "--step-seconds=0.3", "--save-every=1000")
    job = as_user(pool, "sbatch", "--parsable", "-p", pool.name, "resume.sbatch", *flags)
    pool.wait_for(lambda: "step 1:" in pool.lab.output(job))
    notice(pool, job, tasks=0)

    completes_after_one_requeue(pool, job)
    output = pool.lab.output(job)
    assert re.findall(r"step (\d+):", output) == [str(step) for step in range(1, 61)]
    assert 0 < int(re.findall(r"starting after step (\d+)", output)[1]) < 60
    assert int(re.search(r"the job has (\d+) s to save", output)[1]) > 100


@pytest.mark.long
@story({}, accelerator=TWO_HOSTS, capacity="spot", slices=2, slices_per_job=2)
def test_a_notice_on_one_host_of_another_slice_reaches_every_task_of_a_job_that_then_fails(pool, other):
    job = sbatch(pool, "srun ./task 'exit 3'", "-N4", directives=["--signal USR2"])
    waiting = dependents(other, job)
    notice(pool, job, tasks=4, number=1, workers=[1])

    completes_after_one_requeue(pool, job)
    hosts = ("0-0", "0-1", "1-0", "1-1")
    assert said(pool, job) == [f"{host} {what}" for host in hosts for what in ("got USR2", "saved")]
    assert len(pool.creates()) == 3
    ran_only_after_the_next_run(other, waiting)


@pytest.mark.long
@story(accelerator=TWO_HOSTS, capacity="spot")
def test_without_the_option_tasks_get_sigterm_and_the_script_does_not_go_on(pool):
    job = sbatch(pool, "srun ./task\necho went on in run ${SLURM_RESTART_COUNT:-0}")
    notice(pool, job, tasks=2)

    completes_after_one_requeue(pool, job)
    assert said(pool, job) == ["0-0 got TERM", "0-0 saved", "0-1 got TERM", "0-1 saved"]
    assert "s to save" in pool.lab.output(job)  # So the signal was not that of the requeue.
    assert re.findall(r"went on in run (\d)", pool.lab.output(job)) == ["1"]


@pytest.mark.long
@story(capacity="spot")
def test_a_program_that_runs_without_srun_may_save_after_its_script_has_died(pool):
    job = sbatch(pool, "./task\ntrue", directives=["--signal=SIGUSR1"])
    notice(pool, job, tasks=1)

    completes_after_one_requeue(pool, job)
    assert said(pool, job) == ["0 got USR1", "0 saved"]


@pytest.mark.long
@story(accelerator=TWO_HOSTS, capacity="spot")
def test_with_b_only_the_script_gets_the_signal(pool):
    job = sbatch(
        pool,
        "trap 'echo script got HUP; sleep 2; exit' HUP\nsrun ./task &\nwait",
        directives=["--signal=B:1"],
    )
    notice(pool, job, tasks=2)

    completes_after_one_requeue(pool, job)
    assert [it for it in said(pool, job) if "HUP" in it] == ["script got HUP"]


@pytest.mark.long
@story(capacity="spot")
def test_the_command_lines_signal_counts_where_slurm_shows_it(pool):
    job = sbatch(pool, "srun ./task", "--signal=USR2", directives=["--signal=USR1"])
    shown = "SubmitLine=" in pool.lab.run("scontrol", "show", "job", job)
    notice(pool, job, tasks=1)

    completes_after_one_requeue(pool, job)
    assert said(pool, job) == [f"0 got {'USR2' if shown else 'USR1'}", "0 saved"]


@pytest.mark.long
@story(accelerator=TWO_HOSTS, capacity="spot")
def test_a_job_that_ignores_the_signal_runs_until_the_time_is_over_and_no_other_starts_there(pool):
    job = sbatch(pool, "srun ./task 'sleep 12; echo still running'", directives=["--signal=USR1"])
    following = pool.submit(script=f"squeue -h -tall -j {job} -O RestartCnt")
    notice(pool, job, tasks=2)

    completes_after_one_requeue(pool, job)
    assert pool.lab.output(job).count("still running") == 2
    assert pool.wait_for_job(following, "COMPLETED").restarts == 0
    assert len(pool.creates()) == 2


@pytest.mark.long
@story({}, capacity="spot", slices=2)
def test_one_task_of_an_array_fails_on_the_signal_and_neither_its_sibling_nor_afterok_notices(pool, other):
    finish = "until [ -e finish-$SLURM_ARRAY_JOB_ID ]; do sleep 0.5; done"
    body = f"[ $SLURM_ARRAY_TASK_ID = 1 ] && exec srun ./task 'exit 3'\necho started; srun sh -c '{finish}'"
    job = sbatch(pool, body, "--array=0-1", "--output=slurm-%A.out", directives=["--signal=USR1"])
    afterok = other.submit(f"--dependency=afterok:{job}")
    pool.wait_for_start(job, times=2)
    [host] = pool.lab.job(f"{job}_1").nodes
    notice(pool, job, tasks=2, number=int(host[-1]))

    completes_after_one_requeue(pool, f"{job}_1")
    pool.lab.finish(job)
    assert pool.wait_for_job(f"{job}_0", "COMPLETED", "FAILED").restarts == 0
    other.wait_for_job(afterok, "COMPLETED")


@pytest.mark.long
@story(capacity="spot")
def test_a_job_that_forbids_requeues_saves_and_does_not_count_as_done(pool):
    job = sbatch(pool, "srun ./task", "--no-requeue", directives=["--signal=USR1"])
    notice(pool, job, tasks=1)

    assert pool.wait_for_job(job, "NODE_FAIL", "COMPLETED", "FAILED").state == "NODE_FAIL"
    assert said(pool, job) == ["0 got USR1", "0 saved"]
    pool.wait_for_rest()


@pytest.mark.long
@story(capacity="spot")
def test_a_job_that_is_cancelled_while_it_saves_stays_cancelled(pool):
    job = sbatch(pool, "srun ./task 'trap - TERM'", directives=["--signal=USR1"])
    notice(pool, job, tasks=1)
    pool.wait_for(lambda: said(pool, job))
    as_user(pool, "scancel", job)

    pool.wait_for_rest()
    assert pool.wait_for_job(job, "CANCELLED").restarts == 0


@pytest.mark.long
@story(accelerator=TWO_HOSTS, capacity="spot")
def test_the_tasks_of_an_srun_get_their_signal_too(pool):
    srun = f"SLURM_SIGNAL=USR2 srun -p {pool.name} ./task >slurm-{pool.name}.out 2>&1 &"
    as_user(pool, "sh", "-c", srun)
    notice(pool, pool.name, tasks=2)

    pool.wait_for_rest()
    assert said(pool, pool.name) == ["0-0 got USR2", "0-0 saved", "0-1 got USR2", "0-1 saved"]


@pytest.mark.long
@story(capacity="spot")
def test_so_do_those_of_a_step_under_salloc(pool):
    as_user(
        pool,
        "sh",
        "-c",
        f"SALLOC_SIGNAL=USR1 salloc -p {pool.name} srun ./task >slurm-{pool.name}.out 2>&1 &",
    )
    notice(pool, pool.name, tasks=1)

    pool.wait_for_rest()
    assert said(pool, pool.name) == ["0 got USR1", "0 saved"]


@pytest.mark.long
def test_with_slurmdbd_the_command_lines_signal_counts_in_every_release():
    with ExitStack() as stack:
        lab = Lab(stack)
        pool = Pool(lab, "spot", ["us-east5-a"])
        pools = {pool.name: {"accelerator": ONE_HOST, "capacity": "spot", "zones": pool.zones}}
        lab.start(pools, slurm_conf=start_slurmdbd(stack, lab.cluster), sync=True)
        stack.enter_context(logs_on_failure(lab.logs))
        share_the_users_files(lab)
        job = sbatch(pool, "srun ./task", "--signal=USR2", directives=["--signal=USR1"])
        pool.wait_for(lambda: "RUNNING" in lab.run("sacct", "-Xn", "-j", job))
        notice(pool, job, tasks=1)

        pool.wait_for_requeue(job)
        assert said(pool, job) == ["0 got USR2", "0 saved"]
