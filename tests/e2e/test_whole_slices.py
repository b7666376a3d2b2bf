"""What the rendered files make Slurm's scheduler do."""

import getpass
import re
from collections import Counter

import pytest

from tests.support.site import slurm_version, under_a_tree

MULTI = {"slices": 3, "slices_per_job": 2}
SITE_SCRIPT = """\
#!/usr/bin/lua
function slurm_job_submit(job, part_list, uid)
  if job.name == "banned" then slurm.log_user("the site says no") return slurm.ERROR end
  if job.name == "routed" then job.partition = "multi" end
  if job.name == "broken" then error("a bug in the site's script") end
  job.comment = "seen by the site"
  return slurm.SUCCESS
end
function slurm_job_modify(change, job, part_list, uid) return slurm.SUCCESS end
return slurm.SUCCESS"""
SITE_TREE = "SwitchName=left Nodes=cpu0\nSwitchName=right Nodes=cpu1\nSwitchName=top Switches=left,right\n"


def hosts_by_slice(nodes):
    return dict(Counter(name.rpartition("-")[0] for name in nodes))


def allocated(lab, job):
    return hosts_by_slice(lab.wait_for_job(job, "CONFIGURING", "RUNNING").nodes)


def ran_on(lab, *args):
    return hosts_by_slice(lab.run("srun", *args, "printenv", "SLURMD_NODENAME").split())


def assert_passed_over(lab, job):
    """The backfill scheduler has been through the queue twice, and has not started it."""

    def cycles():
        return int(re.search(r"Backfilling stats.*?Total cycles: (\d+)", lab.run("sdiag"), re.DOTALL)[1])

    def pending_for_two_cycles():
        assert lab.job(job).state == "PENDING"
        lab.run("scontrol", "update", "partition=multi", "state=up")  # Backfill skips an unchanged cluster.
        return cycles() >= first + 2

    first = cycles()
    lab.wait_for(pending_for_two_cycles, interval=0.5)


@pytest.fixture(scope="module")
def busy_site(module_lab):
    """A site with its own topology, submit script and limit on waiting for switches."""
    return module_lab(
        {"multi": MULTI, "single": {"slices": 2}, "wide": {"accelerator": "v6e-32", **MULTI}},
        site_nodes=2,
        slurm_conf={
            "TopologyPlugin": "topology/tree",
            "JobSubmitPlugins": "lua",
            "SchedulerParameters": "sched_interval=1,bf_interval=1,batch_sched_delay=0,max_switch_wait=60",
        },
        files={"topology.conf": SITE_TREE, "job_submit.lua": SITE_SCRIPT},
    )


def node_count(lab, job):
    return int(lab.run("squeue", "-h", "-j", job, "-o", "%D"))


def switches(lab, job):
    return re.search(r"Switches=(\S+)", lab.run("scontrol", "show", "job", job))[1]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("-p multi -N6", "a job in multi takes whole slices: ask for 4 or 8 nodes"),
        ("-p multi -N12", "ask for 4 or 8 nodes"),
        ("-p multi -N4-8", "ask for 4 or 8 nodes"),
        ("-p multi -n6 --ntasks-per-node=1", "ask for 4 or 8 nodes"),
        ("-p multi -n1000", "ask for 4 or 8 nodes"),
        ("-p single -N8", "ask for 4 nodes"),
        ("-p single -n8 --ntasks-per-node=1", "ask for 4 nodes"),
        ("-p single,multi -N6", "ask for 4 nodes, or in multi for 4 or 8 nodes"),
        ("-p multi,wide -N8", "not the same number of slices"),
        ("-J routed -N2", "ask for 4 or 8 nodes"),
        ("-p single --gres=tpu:v5p:4", "has tpu:v5p:4: ask for -p multi --gres=tpu:v6e:4, -p single --gres"),
        ("-p single --gres=tpu:8", "has tpu:8: ask for"),
        ("--gres=tpu:v6e:4", "or -p wide --gres=tpu:v6e:4"),
        ("-J banned -p multi -N8", "the site says no"),
    ],
)
def test_a_job_that_is_not_whole_slices_is_refused_with_the_counts_that_work(busy_site, args, message):
    refused = busy_site.attempt("sbatch", "--hold", *args.split(), "--wrap", "true")
    assert refused.returncode == 1
    assert message in refused.stderr


@pytest.mark.parametrize(
    ("args", "slices"),
    [
        ("-n8 --ntasks-per-node=1", 2),
        ("-n8 -c100", 2),
        ("-n8", 1),
        ("-n4 --ntasks-per-node=1", 1),
        ("-c180", 1),
        ("-N1", 1),
        ("-n1", 1),
        ("-N1 --gres=tpu:v6e:4", 1),
        ("-N1 --gres=tpu:2", 1),
        ("-J broken -N1", 1),
    ],
)
def test_a_job_that_counts_tasks_may_use_as_many_slices_as_they_need(busy_site, args, slices):
    job = busy_site.hold_job("--hold", "-p", "multi", *args.split())
    assert node_count(busy_site, job) == 4 * slices


@under_a_tree
def test_a_waiting_job_cannot_be_changed_to_take_parts_of_slices(busy_site):
    job = busy_site.hold_job("--hold", "-p", "multi", "-N4", "--switches=3@1")
    assert switches(busy_site, job) == "1@365-00:00:00"
    assert busy_site.attempt("scontrol", "update", f"job={job}", "numnodes=6").returncode == 1
    busy_site.run("scontrol", "update", f"job={job}", "numnodes=8-8")
    busy_site.run("scontrol", "update", f"job={job}", "switches=3@1")
    assert switches(busy_site, job) == "2@365-00:00:00"


def test_a_job_moved_to_the_sites_partition_may_cross_its_switches(busy_site):
    job = busy_site.sbatch("--hold", "-p", "single", script="true")
    move = ("scontrol", "update", f"job={job}", "partition=cpu", "numnodes=2-2", "numtasks=2")
    # Slurm 24.11 often answers a change of partition with EAGAIN, with or without a submit plugin.
    busy_site.wait_for(lambda: busy_site.attempt(*move).returncode == 0)
    busy_site.run("scontrol", "release", job)
    assert busy_site.wait_for_job(job, "COMPLETED").nodes == ["cpu0", "cpu1"]


def test_the_sites_jobs_cross_its_switches_and_keep_its_script_and_its_wait(busy_site):
    job = busy_site.sbatch("-N2", script="srun true")
    assert busy_site.wait_for_job(job, "COMPLETED").comment == "seen by the site"
    assert switches(busy_site, busy_site.hold_job("--hold", "--switches=1")) == "1@00:01:00"


@pytest.mark.parametrize(
    ("args", "tasks_on_each"),
    [("--nodes=1", 1), ("--nodes=1 --ntasks=1", 1), ("--nodes=1 --ntasks-per-node=2 -c2", 2), ("-N2-6", 1)],
)
def test_one_node_means_one_whole_slice(busy_site, args, tasks_on_each):
    job = busy_site.sbatch("-p", "single", *args.split(), script="srun printenv SLURMD_NODENAME")
    nodes = busy_site.wait_for_job(job, "COMPLETED").nodes
    assert list(hosts_by_slice(nodes).values()) == [4]
    assert sorted(busy_site.output(job).split()) == sorted(nodes * tasks_on_each)


@pytest.mark.parametrize(
    ("args", "nodes"), [("-p cpu,single", 1), ("-p cpu,single -N2", 2), ("-p wide,single", 4)]
)
def test_a_job_for_several_partitions_is_accepted_if_one_of_them_suits_it(busy_site, args, nodes):
    assert node_count(busy_site, busy_site.hold_job("--hold", *args.split())) == nodes


@pytest.mark.parametrize("args", ["-n1", "-N1 -n3"])
def test_an_srun_with_fewer_tasks_than_hosts_is_refused_before_it_can_crash_slurmctld(busy_site, args):
    refused = busy_site.attempt("srun", "-p", "single", *args.split(), "true")
    assert "ask for --nodes=4, and for no fewer tasks" in refused.stderr


def test_an_srun_that_counts_tasks_for_each_node_runs_on_every_host_or_is_refused(busy_site):
    done = busy_site.attempt("srun", "-p", "single", "--ntasks-per-node=1", "printenv", "SLURMD_NODENAME")
    if slurm_version() < (24, 11):
        assert "ask for --nodes=4" in done.stderr
    else:
        assert list(hosts_by_slice(done.stdout.split()).values()) == [4]


def test_a_job_that_is_too_small_for_the_pool_beside_its_partition_is_left_as_it_is(busy_site):
    job = busy_site.hold_job("--hold", "-p", "cpu,multi", "-N2", "--contiguous")
    shown = busy_site.run("scontrol", "show", "job", job)
    assert ("Contiguous=1" in shown, "Switches=" in shown) == (True, False)


def test_a_job_that_names_only_a_reservation_is_fitted_to_its_pool(busy_site):
    when = ("starttime=now+1day", "duration=10", f"users={getpass.getuser()}")
    busy_site.run(
        "scontrol", "create", "reservation=later", "partition=single", "nodes=single-0-[0-3]", *when
    )
    job = busy_site.hold_job("--hold", "--reservation=later", "-N1")
    assert node_count(busy_site, job) == 4
    busy_site.run("scancel", job)
    busy_site.run("scontrol", "delete", "reservation=later")


def test_two_slices_are_whole_from_a_cold_a_warm_and_a_half_warm_pool(busy_site):
    lab = busy_site
    cold = ran_on(lab, "-p", "multi", "-N8")
    assert list(cold.values()) == [4, 4]
    assert ran_on(lab, "-p", "multi", "-N8") == cold
    assert ran_on(lab, "-p", "multi", "-n8", "--ntasks-per-node=1") == cold
    lab.wait_for(lambda: not any("COMPLETING" in node.states for node in lab.nodes().values()))
    one = lab.hold_job("-p", "multi")
    assert list(allocated(lab, one).values()) == [4]
    others = ran_on(lab, "-p", "multi", "-N8")
    assert list(others.values()) == [4, 4]
    assert others.keys().isdisjoint(allocated(lab, one))


@pytest.mark.parametrize("warm", [False, True], ids=["cold", "warm"])
def test_a_partly_drained_pool_gives_whole_slices_or_none(lab, warm):
    """Slurm insists on warm hosts, so those of a broken slice hold a job back until they idle out."""
    lab = lab({"multi": MULTI | {"idle_time": "8s"}, "single": {"slices": 2}}, sync=True)
    if warm:
        lab.run("srun", "-p", "multi", "-w", "multi-[0-1]-[0-3]", "-N8", "true")
    lab.update("multi-0-1,multi-1-2,single-0-0,single-1-3", state="drain", reason="bad fan")
    single, two = lab.hold_job("-p", "single"), lab.hold_job("-p", "multi", "-N8")
    assert_passed_over(lab, two)
    assert lab.job(single).state == "PENDING"
    lab.update("multi-1-2,single-1-3", state="undrain")
    assert allocated(lab, two) == {"multi-1": 4, "multi-2": 4}
    assert allocated(lab, single) == {"single-1": 4}


@pytest.mark.parametrize("settings", [{}, {"TopologyParam": "TopoOptional"}], ids=["plain", "TopoOptional"])
def test_a_job_for_several_pools_gets_one_whole_slice_of_whichever_has_one(lab, settings):
    pools = {"first": {"slices": 2}, "second": {}, "big": {"accelerator": "v6e-32"}}
    lab = lab(pools, slurm_conf=settings, site_nodes=2)
    lab.machines.hold()
    lab.update("first-0-0,first-1-0,big-0-0", state="drain", reason="bad fan")
    assert allocated(lab, lab.hold_job("-p", "first,second")) == {"second-0": 4}
    waiting = lab.hold_job("-p", "first,second,big")
    lab.update("first-1-0", state="undrain")
    assert allocated(lab, waiting) == {"first-1": 4}
    lab.run("srun", "-N2", "true")


def test_a_sites_defaults_for_its_own_hardware_do_not_reach_a_tpu_host(lab):
    lab = lab(
        {"one": {"accelerator": "v6e-4", "cpus": 6, "memory_mb": 5000}},
        slurm_conf={"SelectTypeParameters": "CR_Core_Memory", "DefMemPerCPU": 10, "GresTypes": "gpu"},
        lines=[
            "NodeName=DEFAULT Sockets=2 CoresPerSocket=16 ThreadsPerCore=2 TmpDisk=999999999 CoreSpecCount=2",
            "PartitionName=DEFAULT Default=YES",
        ],
        files={"gres.conf": "NodeName=gpu1 Name=gpu File=/dev/null\n"},
    )
    job = lab.sbatch("-p", "one", "--gres=tpu:v6e:4", script="echo $SLURM_CPUS_ON_NODE $SLURM_MEM_PER_NODE")
    lab.wait_for_job(job, "COMPLETED")
    assert lab.output(job).split() == ["6", "5000"]
    assert lab.run("sinfo", "-h", "-o", "%P %f").split() == ["one", "slurm-tpu,slurm-tpu-hosts-1"]


def test_only_slices_that_are_not_static_idle_out_and_never_the_sites_nodes(lab):
    lab = lab(
        {"one": {"accelerator": "v6e-4", "slices": 2, "static_slices": 1, "idle_time": "1s"}}, site_nodes=1
    )
    lab.update("one-[0-1]", state="power_up")
    lab.wait_for(lambda: len(lab.machines.running) == 2)
    lab.wait_for(lambda: "one-1" not in lab.machines.running)
    assert lab.node("one-0").states == {"IDLE", "CLOUD"}
    assert lab.node("cpu0").states == {"IDLE"}
    lab.update("one-0", state="power_down_force", reason="replacing it")
    lab.wait_for(lambda: "one-0" not in lab.machines.running)
