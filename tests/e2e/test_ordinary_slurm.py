"""What Slurm does on any site that runs for more than an afternoon."""

import pytest

from slurm_tpu.render.epilog import FIXED_IN
from slurm_tpu.slurm import reading
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.programs import Programs
from slurm_tpu.slurm.version import installed_version
from slurm_tpu.worker.preemption import REASON as PREEMPTION_NOTICE
from tests.support.lab import ZONE
from tests.support.stories import FOUR_HOSTS, ONE_HOST, TWO_HOSTS, Pool, side_by_side, story

ODD_PORT = "NodeName=odd NodeAddr=127.0.0.1 Port=8192 State=DOWN\nPartitionName=odd Nodes=odd"


@pytest.fixture(scope="module")
def stories(request):
    options = {"config": {"sync": {"interval": "2s"}}, "lines": [ODD_PORT], "site_nodes": 1}
    with side_by_side(request, sync=True, slurm_conf={"RebootProgram": "/bin/true"}, **options) as started:
        yield started


def slice_of(pool, job):
    return f"lab-{pool.lab.job(job).nodes[0].rpartition('-')[0]}"


def preempted_job_keeps_its_chips_and_frees_them(pool, notice):
    script = 'srun --gres=tpu:4 true && echo started && { [ "$SLURM_RESTART_COUNT" ] || sleep 999; }'
    job = pool.submit(script=script)
    pool.wait_for_start(job)
    first = pool.lab.job(job).nodes
    pool.lab.machines.crash(*first)
    lost = slice_of(pool, job)
    if notice:
        pool.lab.update(first[0], state="down", reason=PREEMPTION_NOTICE)
    else:
        pool.cloud.preempt(pool.zone, lost)

    second = pool.wait_for_job(job, "COMPLETED", "FAILED")
    assert (second.state, second.restarts) == ("COMPLETED", 1), pool.lab.output(job)
    assert set(pool.lab.run("sinfo", "-hN", "-p", pool.name, "-O", "GresUsed:").split()) == {"tpu:v6e:0"}


@story(accelerator=FOUR_HOSTS, slices=2, capacity="spot")
def test_a_job_whose_hosts_all_die_can_use_its_chips_in_its_next_run_and_frees_them(pool):
    preempted_job_keeps_its_chips_and_frees_them(pool, notice=False)


@story(accelerator=FOUR_HOSTS, slices=2, capacity="spot")
def test_so_can_one_whose_first_host_went_down_on_a_notice(pool):
    preempted_job_keeps_its_chips_and_frees_them(pool, notice=True)


@story(slices=2, static_slices=2, capacity="spot")
def test_a_job_sent_to_a_slice_that_has_just_died_runs_once_on_the_warm_one(pool):
    pool.wait_for(lambda: all(node.states == {"IDLE", "CLOUD"} for node in pool.nodes().values()))
    job = pool.submit("--hold", "-w", f"{pool.name}-0", script="echo started; sleep 15; echo ended")
    pool.lab.machines.crash(f"{pool.name}-0")
    pool.lab.run("scontrol", "release", job)
    pool.wait_for_job(job, "RUNNING")
    pool.cloud.preempt(pool.zone, pool.slice())
    pool.wait_for_job(job, "PENDING")
    pool.lab.run("scontrol", "update", f"jobid={job}", "reqnodelist=")
    pool.wait_for_job(job, "COMPLETED")
    assert pool.lab.output(job).split() == ["started", "ended"]


@story(capacity="spot")
def test_the_dependents_of_a_job_that_crashed_with_its_slice_follow_its_next_run(pool):
    lab, first = pool.lab, pool.running_job()
    killed = lab.sbatch("-d", f"afterok:{first}", "--kill-on-invalid-dep=yes", script="true")
    further = lab.sbatch("-d", f"afterok:{killed}", "--kill-on-invalid-dep=yes", "--array=1-2", script="true")
    stranded = lab.sbatch("-d", f"afterok:{first}", "--array=1-2%1", script="true")
    handler = lab.sbatch("-p", "odd", "-d", f"afternotok:{first}", script="true")
    lab.attempt("slurm-tpu", "sync")
    pool.crash(first)
    pool.wait_for(lambda: "Never" in lab.job(stranded).reason and lab.job(further).state == "CANCELLED")

    pool.cloud.preempt(pool.zone, pool.slice())
    pool.wait_for_start(first, times=2)
    assert [lab.job(it).state for it in (killed, further, stranded)] == ["PENDING"] * 3
    pool.complete(first)
    for job in (killed, f"{further}_1", f"{further}_2", f"{stranded}_1", f"{stranded}_2"):
        pool.wait_for_job(job, "COMPLETED")
    pool.wait_for(lambda: lab.job(handler).reason == "DependencyNeverSatisfied")


@story(capacity="spot")
def test_a_requeued_task_is_skipped_the_delay_though_squeue_folds_it_into_its_array(pool):
    array = pool.submit(
        "--array=0-2", "-o", f"{pool.name}-%a", script='[ "$SLURM_RESTART_COUNT" ] || sleep 999'
    )
    pool.wait_for((pool.lab.work / f"{pool.name}-0").exists)
    pool.lab.run("scontrol", "update", f"jobid={array}_[1-2]", "starttime=now+1day")
    pool.cloud.preempt(pool.zone, pool.slice())
    assert "was preempted" in pool.wait_for_job(f"{array}_0", "COMPLETED").admin_comment


@story(accelerator=TWO_HOSTS)
def test_a_reboot_of_a_busy_node_gives_the_next_job_a_new_slice(pool):
    job = pool.running_job()
    pool.lab.run("scontrol", "reboot", "ASAP", "nextstate=resume", f"{pool.name}-0-1")
    following = pool.submit()
    pool.wait_for(lambda: all("POWER_DOWN" in node.states for node in pool.nodes().values()))
    assert pool.complete(job).restarts == 0
    pool.wait_for_job(following, "COMPLETED")
    assert len(pool.creates()) == 2


@story(accelerator=TWO_HOSTS, idle_time="5s")
def test_an_admins_state_fail_and_comment_outlive_the_slice(pool):
    job, name = pool.running_job(), f"{pool.name}-0-1"
    pool.lab.update(name, state="fail", reason="bad fan", comment="ticket 17")
    pool.complete(job)
    pool.wait_for(lambda: pool.lab.node(name).states == {"IDLE", "CLOUD", "FAIL", "POWERED_DOWN"})
    shown = pool.lab.run("sinfo", "-h", "-n", name, "-O", "Reason:|,Comment:")
    assert (shown.strip(), pool.slices()) == ("bad fan|ticket 17", [])


@pytest.mark.skipif((installed_version(None) or (0, 0)) >= (26, 5), reason="this Slurm flags no such node")
def test_nodes_that_slurm_has_as_not_responding_take_a_job_once_sync_has_run(lab):
    lab = lab({"a": {"accelerator": TWO_HOSTS}})
    pool = Pool(lab, "a", [ZONE])
    pool.update(state="drain", reason="slurm-tpu: held: until the slice is gone")
    pool.update(state="resume")
    lab.restart_slurmctld()
    assert "not responding" in lab.tpu("status")
    assert "as not responding" in lab.attempt("slurm-tpu", "doctor").stdout
    job = pool.submit()
    lab.tpu("sync")
    assert pool.wait_for_job(job, "COMPLETED").restarts == 0


def test_a_pending_array_is_read_as_one_job_and_a_port_as_its_number(lab):
    lab = lab(
        {"a": {"accelerator": ONE_HOST}},
        slurm_conf={"MaxArraySize": 500_000, "MaxJobCount": 600_000},
        lines=[ODD_PORT],
    )
    array = lab.sbatch("-p", "a", "--hold", "--array=0-499999%5", script="true")
    slurm = Controller(Programs(None, lab.environ))
    assert {it.id: it.tasks for it in slurm.jobs(["a"]).values()} == {f"{array}_[0-499999]": 500_000}
    assert slurm.hosts()["odd"].port == 8192
    assert lab.tpu("why", f"{array}_7").startswith(f"Job {array}_7 is waiting for you to release it")


def test_where_the_sites_own_epilog_leaves_chips_allocated_sync_has_them_counted_again(lab):
    # One that cannot be run loses the race for sure. Slurm 26.05 would refuse it, and has no such race.
    epilog = {"EpilogSlurmctld": "/nowhere" if installed_version(None) < FIXED_IN else "/bin/true"}
    lab = lab({"a": {"slices": 2, "capacity": "spot"}}, slurm_conf=epilog, sync=True)
    pool = Pool(lab, "a", [ZONE])
    job = pool.running_job()
    pool.cloud.preempt(ZONE, slice_of(pool, job))
    pool.wait_for_start(job, times=2)
    second = pool.complete(job).nodes
    pool.wait_for_job(pool.submit("-w", ",".join(second)), "COMPLETED")


@story(capacity="spot")
def test_a_job_that_waits_for_a_whole_array_runs_though_a_task_crashed_with_its_slice(pool):
    # The other tasks wait: one that completed on the slice would prove the crash to be the task's own.
    script = """
        id=$SLURM_ARRAY_JOB_ID; touch up-$id
        if [ "$SLURM_ARRAY_TASK_ID$SLURM_RESTART_COUNT" = 0 ]; then file=crash; else file=go; fi
        until [ -e $file-$id ]; do sleep 0.2; done
        [ $file = go ]
    """
    lab, array = pool.lab, pool.submit("--array=0-2%1", script=script)
    pool.wait_for((lab.work / f"up-{array}").exists)
    after = pool.submit("-d", f"afterok:{array}", "--kill-on-invalid-dep=yes", script="true")
    handler = pool.submit("-d", f"afternotok:{array}", script="true")
    lab.attempt("slurm-tpu", "sync")
    (lab.work / f"crash-{array}").touch()
    pool.wait_for(lambda: "FAILED" in lab.run("squeue", "-h", "-tall", "-j", f"{array}_0", "-o", "%T"))

    pool.cloud.preempt(pool.zone, pool.slice())
    pool.wait_for(lambda: f"job {array}_0: requeue" in pool.log())
    (lab.work / f"go-{array}").touch()
    pool.wait_for_job(after, "COMPLETED")
    pool.wait_for(lambda: "Never" in lab.job(handler).reason)
    assert "AdminComment failed" not in pool.log()


def test_slurm_knows_every_field_that_we_ask_for(lab):
    lab = lab({"a": {"accelerator": ONE_HOST, "slices": 2}})
    lab.update("a-0", state="drain", reason="bad fan")
    job = lab.sbatch("-p", "a", "--exclude=a-1", script="true")
    slurm = Controller(Programs(None, lab.environ))
    lab.wait_for(lambda: slurm.jobs(["a"])[str(job)].excluded_hosts == ("a-1",))
    assert "an admin has drained nodes: bad fan" in lab.tpu("why", job)
    for program, fields in (("sinfo", reading._HOST_FIELDS), ("squeue", reading._JOB_FIELDS)):
        assert lab.attempt(program, f"--Format={','.join(fields)}").stderr == ""
