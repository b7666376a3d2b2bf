"""Sites with settings that real ones have. Installing leaves their jobs alone, and can be undone."""

import json
import re
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from slurm_tpu.emulator.cluster.host import Host
from slurm_tpu.emulator.cluster.processes import program
from slurm_tpu.render.scheduling import TOPOLOGY_PER_PARTITION
from tests.support.packaging import FIRST_RELEASE, export
from tests.support.site import ONE_HOST, slurm_version, under_a_tree, with_topology_yaml

SITE_JOBS = ("-N1", "-N2", "-N2 --contiguous", "-N2 --spread-job", "-N2 --switches=1", "--mem=1T")
BIG = {"big": {"accelerator": "v5p-16", "slices": 2}}
"""Two slices of two hosts."""
TREE = {"TopologyPlugin": "topology/tree"}
TWO_ISLANDS = "SwitchName=left Nodes=cpu0 LinkSpeed=10\nSwitchName=right Nodes=cpu1\n"
HAS_BLOCKS = slurm_version() >= TOPOLOGY_PER_PARTITION


@pytest.fixture
def site(bare_lab):
    return bare_lab


def outcomes(site, jobs):
    """For each job, how many nodes it ran on, or why it was refused."""
    submitted = {it: site.attempt("sbatch", "--parsable", *it.split(), "--wrap", "true") for it in jobs}
    return {
        args: done.stderr if done.returncode else len(site.wait_for_job(int(done.stdout), "COMPLETED").nodes)
        for args, done in submitted.items()
    }


@contextmanager
def installed(site, jobs=SITE_JOBS):
    """Applies, and afterwards uninstalls. Gives the outcomes of the site's jobs, which must not change."""
    files, before = site.slurm_files(), outcomes(site, jobs)
    assert before[jobs[0]] == 1
    site.tpu("apply")
    assert outcomes(site, jobs) == before
    assert site.tpu("plan") == "nothing to change\n"
    assert not findings(site, "fail")
    yield before
    site.tpu("cleanup", "--all", "--yes")
    site.tpu("apply", "--uninstall")
    assert site.slurm_files() == files
    assert outcomes(site, jobs[:1]) == {jobs[0]: 1}


def findings(site, status):
    checks = json.loads(site.try_tpu("doctor", "--json").stdout)["checks"]
    return [check["detail"] for check in checks if check["status"] == status]


def open_files(site, *args):
    """The soft and hard limits of a batch job whose submitter may open 300 files."""
    submit = ("prlimit", "--nofile=300:", "sbatch", "--parsable", *args)
    job = int(site.run(*submit, "--wrap", "srun sh -c 'ulimit -Sn; ulimit -Hn'"))
    site.wait_for_job(job, "COMPLETED")
    return [int(it) for it in site.output(job).split()]


def slices_of(nodes):
    return dict(Counter(name.rpartition("-")[0] for name in nodes))


def assert_runs_on_one_whole_slice(site, *args):
    job = site.sbatch("-p", "big", *args, script="srun printenv SLURMD_NODENAME")
    site.wait_for_job(job, "COMPLETED")
    assert list(slices_of(site.output(job).split()).values()) == [2]


def assert_waits_for_a_whole_slice(site, *variants):
    """While one host of each slice is drained, the two that are left are next to each other."""
    site.update("big-0-0,big-1-1", state="drain", reason="bad fan")
    jobs = [site.sbatch("-p", "big", *it.split(), script="true") for it in variants]
    # Slurm takes the queue in order, so it has considered those when it starts this one.
    site.wait_for_job(site.sbatch(script="true"), "COMPLETED")
    assert [site.job(job).state for job in jobs] == ["PENDING"] * len(jobs)
    assert "every slice of big has a drained host, so no job can run there" in findings(site, "fail")
    site.update("big-1-1", state="idle")
    for job in jobs:
        assert slices_of(site.wait_for_job(job, "COMPLETED").nodes) == {"big-1": 2}
    site.update("big-0-0", state="idle")


def edit_slurm_conf(site, old, new):
    conf = site.cluster.slurm_conf
    assert old in conf.read_text()
    conf.write_text(conf.read_text().replace(old, new, 1))


def add_dynamic_node(site, name, address):
    """Only its own slurmd has a line for it."""
    conf = site.dir / f"{name}.conf"
    conf.write_text(f"{site.cluster.slurm_conf.read_text()}NodeName={name} CPUs=2\n")
    site.run("scontrol", "create", f"nodename={name}", "cpus=2", "feature=dynamic", "state=future")
    site.update(name, nodeaddr=address, nodehostname=name, state="resume")
    site.start_hosts([Host(conf, name, address)], just_booted=False)
    site.wait_for(lambda: "NOT_RESPONDING" not in site.node(name).states)


def without_plugins(site, *names):
    """Options for `start`: a PluginDir like that of a Slurm that was built without these."""
    built_in = Path(re.search(r"=> (\S+)/libslurmfull", site.run("ldd", program("scontrol")))[1])
    (folder := site.dir / "plugins").mkdir()
    for plugin in built_in.glob("*.so"):
        if plugin.stem not in names:
            (folder / plugin.name).symlink_to(plugin)
    mount = {"source": "files:/plugins", "target": str(folder)}
    return {"slurm_conf": {"PluginDir": folder}, "config": {"worker": {"mounts": [mount]}}}


def test_a_site_with_gpus_strict_limits_cloud_dns_and_dynamic_nodes(site):
    site.start(
        BIG,
        site_nodes=2,
        slurm_conf={
            "EnforcePartLimits": "ALL",
            "MaxNodeCount": 3,
            "GresTypes": "gpu",
            "SlurmctldParameters": "power_save_interval=1,cloud_dns",
        },
        lines=[
            "NodeSet=dynamic Feature=dynamic",
            "PartitionName=DEFAULT LLN=YES",
            "PartitionName=any Nodes=cpu0,dynamic",
        ],
        files={"gres.conf": "AutoDetect=nvml\nNodeName=cpu[0-1],dyn0 AutoDetect=off"},
    )
    add_dynamic_node(site, "dyn0", "127.1.0.9")
    [not_yet] = findings(site, "fail")
    assert "not applied yet" in not_yet
    notes = site.tpu("plan")
    assert all(it in notes for it in ("placed as before", "cloud_dns is switched off", "from 3 to 7"))

    with installed(site, (*SITE_JOBS, "-p any -w dyn0", "-p any -N2 --switches=1")) as before:
        assert (before["-p any -w dyn0"], before["-p any -N2 --switches=1"]) == (1, 2)
        assert_waits_for_a_whole_slice(site, "", "--spread-job", "--contiguous")
        assert site.run("srun", "-p", "big", "printenv", "SLURMD_NODENAME").count("big-1-") == 2
        assert_runs_on_one_whole_slice(site, "--nodes=1", "--gres=tpu:v5p:4")


@pytest.mark.long
def test_a_site_with_a_tree_and_only_pools_of_one_host(site):
    files = {"topology.conf": "Include islands.conf\n", "islands.conf": TWO_ISLANDS}
    site.start({"one": ONE_HOST}, site_nodes=2, slurm_conf=TREE | {"EnforcePartLimits": "ANY"}, files=files)
    with installed(site) as before:
        assert isinstance(before["-N2"], str), "no switch joins the site's two nodes"
        assert site.wait_for_job(site.sbatch("-p", "one", script="srun true"), "COMPLETED").nodes == ["one-0"]
        assert open_files(site)[0] == 300
        soft, hard = open_files(site, "-p", "one")
        assert soft == min(hard, 2**20)
        assert open_files(site, "-p", "one", "--propagate=NOFILE")[0] == 300


@pytest.mark.long
def test_a_node_that_the_site_adds_later_runs_jobs_without_another_apply(site):
    site.start(BIG, site_nodes=1).tpu("apply")
    more = "NodeName=late NodeAddr=127.1.0.9 CPUs=2\nPartitionName=both Nodes=cpu0,late\n"
    edit_slurm_conf(site, "Include slurm-tpu.conf", f"{more}Include slurm-tpu.conf")
    site.restart_slurmctld()
    site.start_hosts([Host(site.cluster.slurm_conf, "late", "127.1.0.9")], just_booted=False)
    assert outcomes(site, ["-p both -w late", "-p both -N2"]) == {"-p both -w late": 1, "-p both -N2": 2}


@pytest.mark.long
def test_a_site_that_prefers_its_least_loaded_nodes(site):
    pools = {"big": BIG["big"] | {"partition": {"LLN": "YES"}}}
    site.start(pools, site_nodes=2, slurm_conf={"SelectTypeParameters": "CR_Core,CR_LLN"})
    if not HAS_BLOCKS:
        refused = site.try_tpu("apply")
        assert refused.returncode == 2
        setting, line = re.search(r"write (\S+), and add the line `(.*?)`", refused.stderr).groups()
        edit_slurm_conf(site, "SelectTypeParameters=CR_Core,CR_LLN", f"{setting}\n{line}")
        site.restart_slurmctld()
    with installed(site):
        jobs = [site.hold_job("-n1"), site.hold_job("-n1")]
        assert sorted(site.wait_for_job(job, "RUNNING").nodes for job in jobs) == [["cpu0"], ["cpu1"]]
        site.run("scancel", *jobs)
        assert_waits_for_a_whole_slice(site, "", *(["--segment=1"] if HAS_BLOCKS else []))


@pytest.mark.long
def test_a_site_that_gives_out_whole_nodes_with_select_linear(site):
    site.start(BIG, site_nodes=2, slurm_conf={"SelectType": "select/linear"})
    if slurm_version() >= (24, 5):
        refused = site.try_tpu("apply")
        assert refused.returncode == 2
        lines = re.search(r"write (\S+) and (\S+), and add the line `(.*?)`", refused.stderr).groups()
        edit_slurm_conf(site, "SelectType=select/linear", "\n".join(lines))
        site.restart_slurmctld()
    with installed(site):
        assert_waits_for_a_whole_slice(site, "", "--contiguous")


@pytest.mark.long
def test_a_slurm_without_lua_still_gives_whole_slices_and_plan_says_what_is_lost(site):
    site.start(BIG, site_nodes=2, **without_plugins(site, "job_submit_lua"))
    planned = site.tpu("plan", "--json")
    assert any("cannot load Lua" in it and "--nodes=1" in it for it in planned["warnings"])
    assert any("runs no job until the next" in it for it in planned["notes"]) != HAS_BLOCKS
    with installed(site):
        assert not (site.dir / "job_submit.lua").exists()
        assert_waits_for_a_whole_slice(site, "")
        assert_runs_on_one_whole_slice(site)


@pytest.mark.long
def test_doctor_fails_once_the_filter_or_its_plugin_is_gone_and_its_fixes_work(site):
    site.start(BIG, site_nodes=1, **without_plugins(site)).tpu("apply")
    (site.dir / "job_submit.lua").write_text("-- Put back by the site's configuration management.\n")
    assert [it for it in findings(site, "fail") if "lacks our part" in it]
    site.tpu("apply")
    site.run("scontrol", "update", "partition=big", "state=down")
    assert findings(site, "fail") == ["big is DOWN, so it runs no new job"]

    site.cluster.stop()
    (site.dir / "plugins/job_submit_lua.so").unlink()
    assert [it for it in findings(site, "fail") if "slurmctld will not start" in it]
    site.tpu("render", "--out", site.dir)
    site.cluster.start()
    assert_runs_on_one_whole_slice(site)


@pytest.mark.long
def test_a_partition_of_all_nodes_is_refused_with_lines_that_keep_its_dynamic_nodes(site):
    site.start(BIG, slurm_conf={"MaxNodeCount": 2}, lines=["PartitionName=cpu Default=YES Nodes=ALL"])
    add_dynamic_node(site, "dyn0", "127.1.0.9")
    refused = site.try_tpu("apply")
    nodes, line = re.search(r"write (\S+), add the line `(.*?)`", refused.stderr).groups()
    edit_slurm_conf(site, "Nodes=ALL", nodes)
    edit_slurm_conf(site, "PartitionName=cpu", f"{line}\nPartitionName=cpu")
    with installed(site, ["-w dyn0"]):
        assert_runs_on_one_whole_slice(site)


@pytest.mark.long
def test_the_sites_defaults_for_its_nodes_do_not_reach_ours(site):
    defaults, files = "CPUSpecList=1", {}
    if HAS_BLOCKS:
        defaults += " Topology=racks:r1 Parameters=l3cache_as_socket SuspendTime=INFINITE"
        files["topology.yaml"] = "- topology: racks\n  tree: {switches: [{switch: r1, nodes: 'cpu[0-1]'}]}\n"
    pools = {"big": BIG["big"] | {"cpus": 4, "idle_time": "2s"}, "one": ONE_HOST}
    site.start(pools, site_nodes=2, lines=[f"NodeName=DEFAULT {defaults}"], files=files)
    with installed(site):
        assert_waits_for_a_whole_slice(site, "-c4")
        shown = site.run("scontrol", "show", "node", "big-1-0,one-0")
        assert not re.search(r"CPUSpecList=\d|l3cache|racks", shown)
        site.wait_for(lambda: not site.cloud.slices(), "the slice to idle out")


@with_topology_yaml
@pytest.mark.long
@pytest.mark.parametrize(
    ("settings", "name", "text"),
    [
        (
            {},
            "topology.yaml",
            "---\n  - topology: racks\n    tree:\n      switches:\n        - {switch: left, nodes: cpu0}\n"
            "        - {switch: right, nodes: cpu1}\n...",
        ),
        (
            {"TopologyPlugin": "topology/block"},
            "topology.conf",
            "BlockName=left Nodes=cpu0\nBlockName=right Nodes=cpu1\nBlockSizes=2\n",
        ),
    ],
    ids=["an indented list that ends in dots", "blocks in topology.conf"],
)
def test_a_site_keeps_its_own_topology_beside_ours(site, settings, name, text):
    site.start(BIG | {"one": ONE_HOST}, site_nodes=2, slurm_conf=settings, files={name: text})
    shown = site.run("scontrol", "show", "topology")
    with installed(site, ["-N1", "-N1 -w cpu1"]):
        assert site.run("scontrol", "show", "topology") == shown
        assert_waits_for_a_whole_slice(site, "--spread-job")
        assert site.wait_for_job(site.sbatch("-p", "one", script="true"), "COMPLETED").nodes == ["one-0"]


@with_topology_yaml
@pytest.mark.long
def test_a_slurm_that_cannot_read_yaml_gets_the_tree(site):
    site.start(BIG, site_nodes=2, **without_plugins(site, "serializer_yaml"))
    with installed(site):
        assert not (site.dir / "topology.yaml").exists()
        assert_waits_for_a_whole_slice(site, "--spread-job")


@under_a_tree
@pytest.mark.long
def test_plan_names_an_srun_that_a_restart_would_strand(site):
    site.start(BIG, site_nodes=1).tpu("apply")
    site.machines.hold()
    srun = site.cluster.daemon("srun", program("srun"), "-p", "big", "touch", site.work / "ran")
    try:
        job = site.wait_for(lambda: site.run("squeue", "-h", "-tCONFIGURING", "-o%i").strip())
        site.wait_for(lambda: site.cloud.slices())
        site.edit(pools=BIG | {"one": ONE_HOST})
        named = any(f"interactive job {job} of" in it for it in site.tpu("plan", "--json")["warnings"])
        assert named == site.must_restart
        if not named:
            site.tpu("apply")
            site.machines.release()
            site.wait_for((site.work / "ran").exists)
    finally:
        srun.kill()


@pytest.mark.long
@pytest.mark.parametrize("tree", [False, True], ids=["no topology", "a tree"])
def test_the_first_releases_files_give_way_in_one_apply_under_running_jobs(site, tree, tmp_path):
    files = {"topology.conf": "SwitchName=rack Nodes=cpu[0-1]"} if tree else {}
    pools = {"big": BIG["big"] | {"slices": 3}}
    shared_nodes = {"SelectTypeParameters": "CR_Core"}  # Or the job that keeps running takes all the memory.
    site.start(pools, site_nodes=2, slurm_conf=shared_nodes | (TREE if tree else {}), files=files)
    original, before = site.slurm_files(), outcomes(site, SITE_JOBS)
    release = {"PYTHONPATH": f"{export(FIRST_RELEASE, tmp_path) / 'src'}:{site.environ['PYTHONPATH']}"}
    done = site.attempt(sys.executable, "-m", "slurm_tpu", "apply", env=release)
    assert done.returncode == 0, done.stderr
    assert "slurm-tpu-big-0" in (site.dir / "topology.conf").read_text()
    assert not (site.dir / "job_submit.lua").exists()
    running = [site.hold_job("-p", "big", "-w", "big-2-[0-1]"), site.hold_job("-n1")]
    for job in running:
        site.wait_for_job(job, "RUNNING")
    site.update("big-0-0,big-1-1", state="drain", reason="bad fan")
    waiting, slices = site.sbatch("-p", "big", script="true"), site.cloud.slices()

    assert "parts of slices" not in (done := site.try_tpu("apply")).stderr
    assert done.returncode == 0, done.stderr
    assert (site.dir / "topology.yaml").exists() == HAS_BLOCKS
    assert site.tpu("plan") == "nothing to change\n"
    assert outcomes(site, SITE_JOBS) == before
    assert (site.job(waiting).state, site.cloud.slices()) == ("PENDING", slices)
    for job in running:
        site.finish(job)
        assert site.wait_for_job(job, "COMPLETED").restarts == 0
    assert slices_of(site.wait_for_job(waiting, "COMPLETED").nodes) == {"big-2": 2}

    site.tpu("cleanup", "--all", "--yes")
    site.tpu("apply", "--uninstall")
    assert site.slurm_files() == original
