"""`plan` and `apply` as processes, on a live cluster."""

import subprocess
from contextlib import ExitStack

import pytest

from slurm_tpu.admin.apply.drain import REASON
from slurm_tpu.core.site import INCLUDE_NAME
from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from slurm_tpu.render.scheduling import TOPOLOGY_PER_PARTITION
from slurm_tpu.slurm import bundle_record
from slurm_tpu.slurm.conf_dir import ConfDir, Edit
from tests.support.lab import ZONE
from tests.support.site import ONE_HOST, slurm_version, under_a_tree
from tests.support.still_works import proving_it_still_works

NO_FILTER = "function slurm_job_submit() return 0 end function slurm_job_modify() return 0 end\n"


@pytest.fixture
def site(bare_lab, request):
    with proving_it_still_works(request, bare_lab):
        yield bare_lab


@pytest.fixture
def background(site):
    """Starts `slurm-tpu ARGS`, and ends it with the test."""
    with ExitStack() as stack:

        def start(*args):
            process = subprocess.Popen(
                [*SLURM_TPU, *args],
                env=site.environ,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def drained(lab):
    return {name for name, node in lab.nodes().items() if "DRAIN" in node.states}


def refusal(lab, *args):
    """What `apply` says, having changed no file."""
    files = lab.slurm_files()
    done = lab.try_tpu("apply", *args)
    assert done.returncode == 1, done.stdout + done.stderr
    assert lab.slurm_files() == files
    return done.stderr


def test_a_first_install_leaves_the_sites_job_running_and_can_be_undone_to_the_byte(site):
    site.start(
        {"big": {}},
        site_nodes=1,
        slurm_conf={"TopologyPlugin": "topology/tree"},
        files={"topology.conf": "SwitchName=rack Nodes=cpu0"},
    )
    job, original = site.hold_job(), site.slurm_files()
    site.wait_for_job(job, "RUNNING")

    planned = site.tpu("plan", "--json", "--diff")
    assert [change["key"] for change in planned["changes"]] == ["pools.big"]
    assert planned["slurmctld"] == ("restart" if site.must_restart else "reconfigure")
    assert "+Include slurm-tpu.conf\n" in planned["files"][-1]["diff"]
    assert site.slurm_files() == original

    if site.must_restart:
        site.edit(slurm={})
        assert "restart_command: [systemctl, restart, slurmctld]" in refusal(site)
        site.edit(slurm={"restart_command": "sh -c 'echo no such unit; exit 5'"})
        assert "failed: no such unit\nslurm-tpu: rolled back" in refusal(site)
        site.edit(slurm={"restart_command": [str(site.restart_command)]})

    assert site.tpu("apply", "--json")["changed"]
    assert set(site.nodes()) == {"cpu0", "big-0-0", "big-0-1", "big-0-2", "big-0-3"}
    installed = site.slurm_files()
    assert not site.tpu("apply", "--json")["changed"]
    assert site.tpu("plan") == "nothing to change\n"
    assert site.slurm_files() == installed

    site.edit(pools={"big": {"partition": {"MaxTime": "4:00:00"}}})
    site.tpu("apply")
    assert "MaxTime=04:00:00" in site.run("scontrol", "show", "partition", "big")
    assert site.restarts == site.must_restart

    # A reconfigure would be the end of a slurmctld before 23.11, though our own nodes stay the same.
    conf, more = site.cluster.slurm_conf, "NodeName=cpu1 NodeAddr=127.0.0.1 State=DOWN\n"
    without = conf.read_text()
    conf.write_text(without + more)
    site.edit(pools={"big": {}})
    assert site.tpu("plan", "--json")["slurmctld"] == planned["slurmctld"]
    conf.write_text(without)

    if site.must_restart:
        site.edit(slurm={})
        site.tpu("apply")
        site.edit(slurm={"restart_command": [str(site.restart_command)]})
        assert "and apply that first" in refusal(site, "--uninstall")
        site.tpu("apply")

    (site.dir / bundle_record.NAME).write_text("{}")
    site.tpu("apply", "--uninstall")
    assert site.slurm_files() == original
    assert set(site.nodes()) == {"cpu0"}
    assert not site.tpu("apply", "--uninstall", "--json")["changed"]
    site.finish(job)
    assert site.wait_for_job(job, "COMPLETED").restarts == 0


@pytest.mark.long
def test_a_pool_grows_under_a_running_job_but_shrinks_only_once_the_job_is_done(site, background):
    site.start({"a": ONE_HOST | {"slices": 3}}, site_nodes=1).tpu("apply")
    site.update("a-2", state="power_up")
    site.wait_for(lambda: site.node("a-2").states == {"IDLE", "CLOUD"})
    early = site.hold_job("-p", "a", "-w", "a-2")
    site.wait_for_job(early, "RUNNING")
    site.edit(pools={"a": ONE_HOST | {"slices": 4}})
    site.tpu("apply")
    job = site.hold_job("-p", "a", "-w", "a-3")
    site.wait_for_job(job, "RUNNING")
    site.finish(early)
    assert site.wait_for_job(early, "COMPLETED").restarts == 0
    site.edit(pools={"a": ONE_HOST | {"slices": 2}})

    assert f"job {job} of " in site.tpu("plan")
    assert f"job {job} of " in refusal(site)
    assert "still in the way after 1s" in refusal(site, "--drain", "--drain-timeout", "1s")
    site.wait_for(lambda: not drained(site))

    interrupted = background("apply", "--drain")
    site.wait_for(lambda: "a-3" in drained(site) and site.node("a-3").reason == REASON.text)
    assert "another `slurm-tpu apply`" in refusal(site)
    interrupted.terminate()
    assert interrupted.wait(60) == 1
    assert not drained(site)

    killed = background("apply", "--drain")
    site.wait_for(lambda: "a-3" in drained(site) and site.node("a-3").reason == REASON.text)
    killed.kill()
    killed.wait()
    refusal(site)
    assert not drained(site)

    applying = background("apply", "--drain")
    site.wait_for(lambda: drained(site) == {"a-2", "a-3"})
    site.wait_for(lambda: [it.name for it in site.cloud.slices()] == ["lab-a-3"])
    late = site.sbatch("-p", "a", "-w", "a-2", script="true")
    site.wait_for(lambda: site.job(late).reason)
    site.finish(job)
    assert applying.wait(60) == 0, applying.stdout.read()
    ended = site.job(job)
    assert (ended.state, ended.restarts) == ("COMPLETED", 0)
    assert (set(site.nodes("a-[0-3]")), drained(site)) == ({"a-0", "a-1"}, set())
    assert site.cloud.slices() == []
    assert not (site.work / f"slurm-{late}.out").exists()


@pytest.mark.long
def test_each_policy_has_its_effect_on_a_slice_that_is_up(site):
    pool = ONE_HOST | {"static_slices": 1}
    site.start({"a": pool, "b": ONE_HOST}, site_nodes=1).tpu("apply")
    site.wait_for(lambda: site.node("a-0").states == {"IDLE", "CLOUD"})
    site.update("b-0", state="drain", reason="the admin's")

    site.edit(cluster="renamed")
    assert "a change of cluster is refused until every slice is gone (still there: a-0)" in refusal(site)
    assert "set every static_slices to 0" in refusal(site, "--uninstall")

    site.edit(cluster="lab", pools={"a": pool | {"labels": {"team": "x"}}, "b": ONE_HOST})
    assert "next slice" in site.tpu("apply")
    site.wait_for(lambda: [it.labels.get("team") for it in site.cloud.slices()] == ["x"])

    site.edit(pools={"a": ONE_HOST | {"cpus": 3}, "b": ONE_HOST | {"cpus": 5}})
    site.tpu("apply")
    assert site.cloud.slices() == []
    assert site.run("sinfo", "-hN", "-p", "a,b", "-o", "%N %c").split() == ["a-0", "3", "b-0", "5"]
    site.wait_for(lambda: "a-0" not in drained(site))  # SuspendProgram may not have resumed it yet.
    assert (drained(site), site.node("b-0").reason) == ({"b-0"}, "the admin's")

    site.cloud.set_unreachable(ZONE)
    site.edit(cluster="renamed")
    assert f"cannot list {ZONE}" in refusal(site)
    site.cloud.clear_faults()
    site.tpu("apply")
    assert drained(site) == {"b-0"}
    site.edit(cluster="lab")
    site.tpu("apply")


def test_jobs_from_before_a_pool_allowed_several_slices_still_get_whole_ones(site):
    site.start({"big": {"slices": 2}}, site_nodes=1).tpu("apply")
    (site.dir / "job_submit.lua").write_text(NO_FILTER)  # As for jobs from before there was one.
    site.restart_slurmctld()
    running = site.hold_job("-p", "big")
    site.wait_for_job(running, "RUNNING")
    waiting, odd = site.hold_job("--hold", "-p", "big"), site.hold_job("-p", "big", "-N6")
    array = site.hold_job("--hold", "--array=1-2", "-p", "big")
    site.edit(pools={"big": {"slices": 2, "slices_per_job": 2}})

    assert f"could start on parts of slices: {odd};" in refusal(site)
    site.run("scancel", odd)
    done = site.try_tpu("apply")
    assert (done.returncode, "parts of slices" in done.stderr) == (0, False)
    for job in (running, waiting, array) if slurm_version() < TOPOLOGY_PER_PARTITION else ():
        assert "Switches=1@365-00:00:00" in site.run("scontrol", "show", "job", job)
    assert site.job(running).state == "RUNNING"


@under_a_tree
def test_a_waiting_job_does_not_keep_its_limit_on_switches_when_the_slices_change_size(site):
    pool = {"slices": 2, "slices_per_job": 2}
    site.start({"big": pool}, site_nodes=1).tpu("apply")
    job = site.hold_job("--hold", "-p", "big", "-N8")
    site.edit(pools={"big": pool | {"accelerator": "v6e-32"}})
    site.tpu("apply")
    assert "Switches=1@365-00:00:00" in site.run("scontrol", "show", "job", job)


def test_files_that_slurm_will_not_take_are_refused_or_rolled_back(site):
    site.start({"a": ONE_HOST}, site_nodes=1).tpu("apply")
    job = site.hold_job()
    site.wait_for_job(job, "RUNNING")
    site.restart_slurmctld()  # This saves the job. slurmctld is about to die without doing so.

    site.edit(pools={"a": ONE_HOST | {"partition": {"MaxTime": "soon"}}})
    assert "Slurm would refuse the new files" in refusal(site)

    # Only slurmctld looks a TRES up, and it ends when there is no such one.
    site.edit(pools={"a": ONE_HOST | {"partition": {"TRESBillingWeights": "gres/missing=1"}}})
    assert "rolled back" in refusal(site, "--slurm-timeout", "10s")
    assert "fatal" in (site.cluster.log_dir / "slurmctld.log").read_text()

    # Only slurmctld knows what a NodeSet takes in.
    with site.cluster.slurm_conf.open("a") as conf:
        conf.write("NodeSet=four Feature=slurm-tpu-hosts-4\nPartitionName=any Nodes=cpu0,four\n")
    site.edit(pools={"a": ONE_HOST, "big": {}})
    said = refusal(site)
    assert "partition any takes in big-0-[0-3]" in said
    assert "rolled back" in said

    assert set(site.nodes()) == {"cpu0", "a-0"}
    assert site.job(job).state == "RUNNING"


def test_the_next_apply_finishes_or_undoes_one_that_was_killed(site, background):
    site.start({"a": ONE_HOST}, site_nodes=1).tpu("apply")

    site.edit(pools={"a": ONE_HOST | {"slices": 2}})
    killed = background("apply")
    next(line for line in killed.stdout if line.startswith("slurm-tpu: re"))
    site.wait_for(lambda: "a-1" in site.attempt("sinfo", "-hN").stdout, interval=0.05)
    killed.kill()
    killed.wait()
    conf = ConfDir(site.cluster.slurm_conf)
    include = conf.read(INCLUDE_NAME)
    if not conf.unfinished:  # On a busy machine the kill may come too late.
        conf.write([])
    assert "finishing it" in site.try_tpu("apply").stderr
    finished = site.slurm_files()

    def undone():
        done = site.try_tpu("apply")
        return done.returncode == 0 and "undoing it" in done.stderr and site.slurm_files() == finished

    conf.write([Edit(INCLUDE_NAME, include, include.replace("a-[0-1]", "a-[0-2]"))])
    assert undone(), "files that Slurm never took"
    conf.write([Edit(INCLUDE_NAME, include, include + "PartitionName=bad Nodes=nowhere\n")])
    site.cluster.stop()
    assert undone(), "files on which Slurm does not start"
    assert set(site.nodes()) == {"cpu0", "a-0", "a-1"}
