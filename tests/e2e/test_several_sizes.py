"""Jobs that a researcher sends to pools of different sizes, or that ask for chips which no pool has."""

import pwd
import re
from collections import Counter

import pytest

from slurm_tpu.core.site import JOB_SUBMIT
from tests.support.lab import ZONE
from tests.support.researcher import Researcher
from tests.support.site import slurm_version
from tests.support.slurmdbd import start_slurmdbd

POOLS = {"one": {"accelerator": "v6e-4"}, "two": {"accelerator": "v5p-16"}, "four": {"accelerator": "v6e-16"}}
QUOTAS = {"grant": {"generation": "v6e", "zones": [ZONE], "chips": 20}}
EVERY_HOST = "srun printenv SLURMD_NODENAME"


@pytest.fixture(scope="module")
def ada(module_lab):
    """The strictest site: Slurm refuses a job that any of its partitions would not take."""
    settings = {"EnforcePartLimits": "ALL", "GresTypes": "gpu"}
    return Researcher(
        module_lab(POOLS, config={"quotas": QUOTAS}, slurm_conf=settings, site_nodes=1, sync=True)
    )


def tasks_by_host(lab, job):
    lab.wait_for_job(job, "COMPLETED", timeout=90)
    return Counter(lab.output(job).split())


def busy(ada, pool):
    job = ada.hold_job("-p", pool)
    ada.lab.wait_for_job(job, "CONFIGURING", "RUNNING")
    return job


def on_each(pool, hosts, tasks=1):
    return {f"{pool}-0-{host}": tasks for host in range(hosts)}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("-p four --gres=tpu:v4:4", "has tpu:v4:4: ask for -p four --gres=tpu:v6e:4, -p one"),
        ("-p one,four --gres=tpu:16", "has tpu:16: ask for"),
        ("-p four --gpus=4", "a TPU host has no GPUs"),
        ("-p four -C v5p", "has the feature v5p: TPUs are chosen with -p four (v6e-16), -p one (v6e-4) or"),
        ("-p one,v6e64", "you have no partition v6e64: TPUs are chosen with"),
        ("-p v6e-32", "you have no partition v6e-32: TPUs are chosen with"),
    ],
)
def test_a_request_for_chips_that_no_pool_has_is_refused_with_those_that_exist(ada, args, message):
    refused = ada.attempt("sbatch", "--hold", *args.split(), "--wrap", "true")
    assert (refused.returncode, message in refused.stderr) == (1, True), refused.stderr


def test_a_job_of_the_sites_is_told_nothing_and_left_as_it_is(ada):
    done = ada.attempt("sbatch", "--parsable", "--hold", "-p", "cpu,one", "--wrap", "true")
    job = ada.lab.job(done.stdout.strip())
    assert (done.stderr, set(job.partition.split(",")), job.admin_comment) == ("", {"cpu", "one"}, "")
    assert "slurm-tpu" not in ada.attempt("sbatch", "-C", "v4", "--wrap", "true").stderr
    ada.run("scancel", done.stdout.strip())


def test_a_job_runs_on_a_whole_slice_of_the_size_that_is_free(ada):
    lab, small = ada.lab, busy(ada, "one")
    job = ada.sbatch("-p", "four,one", "--nodes=1", script=EVERY_HOST)
    assert tasks_by_host(lab, job) == on_each("four", 4)
    assert lab.run("squeue", "-h", "-tall", "-j", job, "-o", "%W").strip() == "slurm-tpu-grant:16"

    fixed = ada.hold_job("-p", "four,one", "--ntasks=3")
    assert "Pool four is ignored: its slices have 4 hosts, and the job is fixed at 1 node." in ada.why(fixed)
    ada.run("scancel", fixed, small)


@pytest.mark.long
@pytest.mark.parametrize(("args", "tasks"), [("", 1), ("-c100", None), ("--nodes=1 --ntasks-per-node=2", 2)])
def test_a_job_that_has_waited_in_a_larger_size_runs_in_the_smaller(ada, args, tasks):
    lab, small = ada.lab, busy(ada, "two")
    # Its nodes stay free, and Slurm starts no job on them.
    terms = "licenses=slurm-tpu-grant:20 starttime=now duration=10 users=root flags=license_only"
    lab.run("scontrol", "create", "reservation=r", *terms.split())
    try:
        job = ada.sbatch("-p", "two,four", *args.split(), script=EVERY_HOST)
        if tasks == 2 and slurm_version() < (23, 11):
            assert "Pool four is ignored" in ada.why(job)
        else:
            lab.wait_for(lambda: lab.job(job).partition == "four")
            assert "It moves to pool two if that has a free slice first." in ada.why(job)
        lab.finish(small)
        # With -c, how many tasks `srun` starts on a whole host depends on Slurm's release.
        unmoved = ada.sbatch("-p", "two", *args.split(), script=EVERY_HOST)
        ran = tasks_by_host(lab, job)
        assert ran == tasks_by_host(lab, unmoved) == on_each("two", 2, tasks or ran["two-0-0"])
    finally:
        lab.run("scontrol", "delete", "reservation=r")


@pytest.mark.long
def test_a_job_outwaits_closed_partitions_and_keeps_all_its_sizes(ada):
    lab = ada.lab

    def set_state(state, *pools):
        for pool in pools:
            lab.run("scontrol", "update", f"partitionname={pool}", f"state={state}")

    set_state("down", "one", "two")
    try:
        job = ada.sbatch("-p", "one,two", script=EVERY_HOST)
        lab.wait_for(lambda: lab.run("squeue", "-h", "-j", job, "-o", "%r").strip() == "PartitionDown")
        lab.tpu("sync")
        assert lab.job(job).partition == "one"
        set_state("up", "two")
        assert tasks_by_host(lab, job) == on_each("two", 2)
        assert "!" not in lab.job(job).admin_comment
    finally:
        set_state("up", "one", "two")


@pytest.mark.long
def test_an_srun_an_array_and_a_launchers_job_move_too(ada):
    lab, small = ada.lab, busy(ada, "one")
    assert Counter(ada.run("srun", "-p", "one,two", "printenv", "SLURMD_NODENAME").split()) == on_each(
        "two", 2
    )
    array = ada.sbatch("-p", "one,two", "--array=0-4:2", script=EVERY_HOST)
    for task in (0, 2, 4):
        name = f"{array}_{task}"
        lab.wait_for(lambda name=name: Counter(lab.output(name).split()) == on_each("two", 2), timeout=30)
    if slurm_version() >= (23, 11):
        job = ada.sbatch("-p", "one,two", "--nodes=1", "--ntasks-per-node=2", script=EVERY_HOST)
        assert tasks_by_host(lab, job) == on_each("two", 2, tasks=2)
    ada.run("scancel", small)


@pytest.mark.long
def test_a_job_goes_only_where_its_chips_are_and_its_owner_wants_it(ada):
    lab = ada.lab
    job = ada.sbatch("-p", "one,two", "--gres=tpu:v5p:4", script=EVERY_HOST)
    assert tasks_by_host(lab, job) == on_each("two", 2)

    large = busy(ada, "two")
    job = ada.hold_job("--hold", "-p", "one,two")
    lab.wait_for(lambda: not ada.attempt("scontrol", "update", f"job={job}", "partition=two").returncode)
    ada.run("scontrol", "release", job)
    lab.wait_for(lambda: lab.job(job).reason not in ("", "JobHeldUser"))
    lab.tpu("sync")
    assert (lab.job(job).partition, lab.job(job).state) == ("two", "PENDING")
    ada.run("scancel", job, large)


@pytest.mark.long
def test_one_node_is_one_whole_slice_and_a_late_move_leaves_a_running_job_alone(ada):
    lab = ada.lab
    assert tasks_by_host(lab, ada.sbatch("-p", "four", "--nodes=1", script=EVERY_HOST)) == on_each("four", 4)
    job = ada.hold_job("-p", "four")
    before = lab.wait_for_job(job, "RUNNING")
    move = ("partition=two", "admincomment=slurm-tpu-pools=two,four@2")
    assert "no longer pending" in lab.attempt("scontrol", "update", f"jobid={job}", *move).stderr
    after = lab.job(job)
    assert (after.nodes, after.partition, after.admin_comment) == (before.nodes, "four", "")
    ada.run("scancel", job)


REFUSES_CHANGES = """
function slurm_job_submit() return slurm.SUCCESS end
function slurm_job_modify(change) return change.partition and slurm.ERROR or slurm.SUCCESS end
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("options", "args", "site"),
    [
        ({}, "--mem=500G", {}),
        ({"MaxTime": 5}, "-t 60", {}),
        ({"MaxTime": 5}, "-t 60", {"slurm_conf": {"EnforcePartLimits": "ALL"}}),
        ({}, "", {"slurm_conf": {"JobSubmitPlugins": "lua"}, "files": {JOB_SUBMIT: REFUSES_CHANGES}}),
    ],
    ids=["small-hosts", "time-limit", "enforced-time-limit", "site-script"],
)
def test_a_job_that_a_larger_size_will_not_take_gives_it_up_and_runs_in_the_smaller(lab, options, args, site):
    site = site | {"slurm_conf": {"SelectTypeParameters": "CR_Core_Memory", **site.get("slurm_conf", {})}}
    lab = lab(POOLS | {"two": POOLS["two"] | {"partition": options}}, sync=True, **site)
    ada = Researcher(lab)
    small = busy(ada, "one")
    job = ada.sbatch("-p", "one,two", *args.split(), script=EVERY_HOST)
    lab.wait_for(lambda: lab.job(job).admin_comment == "slurm-tpu-pools=one,!two@1")
    assert "Pool two is ignored: Slurm would not start the job there" in ada.why(job)
    lab.finish(small)
    assert tasks_by_host(lab, job) == {"one-0": 1}


@pytest.mark.long
def test_a_job_is_never_put_in_a_pool_that_is_closed_to_its_user(lab):
    closed = {name: POOLS[name] | {"partition": {"RootOnly": "YES"}} for name in ("one", "four")}
    lab = lab(POOLS | closed, sync=True)
    job = Researcher(lab).hold_job("-p", "one,two,four")
    running = lab.wait_for_job(job, "RUNNING")
    assert (running.nodes, running.admin_comment) == (list(on_each("two", 2)), "")


@pytest.mark.long
def test_a_job_takes_the_larger_size_when_the_smaller_has_no_capacity(lab):
    lab = lab(POOLS | {"one": POOLS["one"] | {"zones": ["us-east5-b"]}}, sync=True)
    lab.cloud.stockout("us-east5-b")
    job = Researcher(lab).sbatch("-p", "one,two", "--requeue", script=EVERY_HOST)
    assert tasks_by_host(lab, job) == on_each("two", 2)


@pytest.mark.long
@pytest.mark.parametrize("limit", ["MaxTRESPerJob=gres/tpu=8", "GrpTRES=gres/tpu=16"])
def test_a_move_does_not_take_a_job_past_its_accounts_limit_on_chips(bare_lab, limit):
    lab = bare_lab
    settings = start_slurmdbd(lab._stack, lab.cluster) | {"AccountingStorageEnforce": "limits"}
    # Slurm 26.05 keeps the name `nobody` for itself, and finds no association of that user's.
    ada = Researcher(lab.start(POOLS, slurm_conf=settings, site_nodes=1), uid=pwd.getpwnam("daemon").pw_uid)
    lab.tpu("apply")
    lab.start_sync()
    user = ada.run("id", "-un").strip()
    lab.run("sacctmgr", "-i", "add", "account", "group")
    lab.run("sacctmgr", "-i", "add", "user", user, "account=group", limit)
    lab.wait_for(lambda: not ada.attempt("sbatch", "--test-only", "-p", "two", "--wrap", "true").returncode)
    small = busy(ada, "two")
    job = ada.sbatch("-p", "two,four", script=EVERY_HOST)
    lab.wait_for(lambda: lab.job(job).admin_comment == "slurm-tpu-pools=two,!four@2")
    lab.finish(small)
    assert tasks_by_host(lab, job) == on_each("two", 2)


@pytest.mark.long
def test_a_job_leaves_a_size_whose_limit_it_exceeds(lab):
    lab = lab(POOLS | {"one": POOLS["one"] | {"partition": {"MaxTime": 5}}}, sync=True)
    job = Researcher(lab).sbatch("-p", "one,two", "-t", 60, script=EVERY_HOST)
    assert tasks_by_host(lab, job) == on_each("two", 2)


@pytest.mark.long
def test_without_the_filter_why_says_which_pools_are_ignored(lab):
    lab = lab(POOLS, sync=True)
    conf = lab.dir / "slurm-tpu.conf"
    conf.write_text(re.sub(r"(?m)^(JobSubmitPlugins|TopologyParam)=.*\n", "", conf.read_text()))
    (lab.dir / JOB_SUBMIT).unlink()
    lab.restart_slurmctld()
    ada = Researcher(lab)
    small = busy(ada, "two")
    job = ada.sbatch("-p", "two,four", script=EVERY_HOST)
    lab.wait_for(lambda: lab.job(job).reason)
    assert ada.why(job).strip() == (
        f"Job {job} is waiting for a free slice in two (other jobs are running). "
        "Pool four is ignored: its slices have 4 hosts, and the job is fixed at 2 nodes."
    )
    lab.finish(small)
    assert tasks_by_host(lab, job) == on_each("two", 2)
