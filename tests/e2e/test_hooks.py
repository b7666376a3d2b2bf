"""The three programs: as slurmctld starts them, by hand, beside the site's own, and with things broken."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.lab import ZONE
from tests.support.stories import ONE_HOST, TWO_HOSTS, Pool

SCRIPTS = Path(__file__).parents[2] / "scripts"
POOLS = ("byhand", "launched", "bare", "mixed", "late", "config", "key", "log")

# The site's program says what it was given, and then takes as long as the test likes.
SITES_PROGRAM = """#!/bin/sh
cd "${0%/*}"
echo "$1" >> "$0.calls"
while [ -e slow ]; do sleep 0.2; done
"""


@pytest.fixture(scope="module")
def cluster(module_lab, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    programs = {f"other_{hook}_program": site / hook for hook in ("resume", "suspend", "resume_fail")}
    for path in programs.values():
        path.write_text(SITES_PROGRAM)
        path.chmod(0o755)
    lab = module_lab(
        {name: {"accelerator": TWO_HOSTS if name == "byhand" else ONE_HOST} for name in POOLS},
        config={"slurm": {key: str(path) for key, path in programs.items()}},
        lines=[
            "NodeName=site[0-1] NodeAddr=127.1.0.[1-2] State=CLOUD",
            "PartitionName=site Nodes=site[0-1] SuspendTime=600 ResumeTimeout=600",
        ],
    )
    lab.site = site
    return lab


@pytest.fixture
def pool(cluster):
    return lambda name: Pool(cluster, name, [ZONE])


@pytest.fixture
def rewrite_config(cluster):
    before = cluster.cluster.config.read_text()

    def rewrite(more="", **keys):
        draft = cluster.dir / "draft.yaml"
        draft.write_text(yaml.safe_dump(yaml.safe_load(before) | keys) + more)
        draft.replace(cluster.cluster.config)

    yield rewrite
    rewrite()


def log(lab):
    return (lab.cluster.log_dir / "slurm-tpu.log").read_text()


def calls(lab, hook):
    path = lab.site / f"{hook}.calls"
    return path.read_text().split() if path.exists() else []


def test_by_hand_a_hook_asks_slurm_first_and_slurmctlds_own_call_does_not(cluster, pool):
    ours = pool("byhand")
    resumed = cluster.attempt("slurm-tpu-resume", "byhand-0-1")
    assert resumed.returncode == 0, resumed.stderr
    assert "called by hand for byhand-0-1" in resumed.stderr
    job = ours.running_job()

    suspended = cluster.attempt("slurm-tpu-suspend", "byhand-0-[0-1]")
    assert (suspended.returncode, ours.deletes()) == (0, [])
    assert ours.complete(job).restarts == 0
    ours.wait_for_rest()

    callers = [line.split(" INFO ")[1] for line in log(cluster).splitlines() if " called " in line]
    assert [it for it in callers if "by hand" in it and "byhand" in it] == [
        "called by hand for byhand-0-1",
        "called by hand for byhand-0-[0-1]",
    ]
    assert len([it for it in callers if it.startswith("called for byhand")]) >= 2


def test_the_launchers_do_the_same_and_load_nothing_that_a_hook_does_not_need(cluster, pool):
    cluster.machines.hold("launched-0")
    for script, slices in (("resume.py", 1), ("suspend.py", 0), ("resume_fail.py", 0)):
        done = cluster.attempt(sys.executable, "-v", SCRIPTS / script, "launched-0", "-d", "-t")
        assert (done.returncode, len(pool("launched").slices())) == (0, slices)
        loaded = [line.split("'")[1] for line in done.stderr.splitlines() if line.startswith("import '")]
        assert "slurm_tpu.gcp.tpu.backend" in loaded
        unneeded = ("rich", "jinja2", "prometheus_client", "slurm_tpu.gcp.compute", "slurm_tpu.emulator")
        assert [name for name in loaded if name.startswith(unneeded)] == []
    assert [call for call in cluster.cloud.calls() if call.method.startswith("compute")] == []


def test_a_hook_works_with_no_descriptors_signals_or_path(cluster, pool):
    start_bare = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
os.closerange(0, 3)
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""
    command = [sys.executable, "-c", start_bare, SCRIPTS / "resume.py", "bare-0"]
    environ = {"SLURM_CONF": cluster.cluster.slurm_conf}
    assert subprocess.run(command, env=environ, start_new_session=True, timeout=100).returncode == 0
    assert [it.addresses for it in pool("bare").slices()] == [(cluster.node("bare-0").address,)]


def test_neither_the_sites_program_nor_ours_waits_for_the_other(cluster, pool):
    ours = pool("mixed")
    (cluster.site / "slow").touch()
    cluster.cloud.fail("nodes.create", ours.slice(), times=None)
    cluster.update("mixed-0,site0", state="power_up")
    ours.wait_for(lambda: calls(cluster, "resume") == ["site0"] and ours.creates())
    assert ours.slices() == []

    cluster.cloud.clear_faults()
    ours.wait_for_job(ours.submit(), "COMPLETED")
    (cluster.site / "slow").unlink()

    cluster.update("mixed-0,site0", state="power_down_force")
    ours.wait_for_rest()
    assert calls(cluster, "suspend") == ["site0"]
    assert "POWERING_DOWN" in cluster.node("site0").states


@pytest.mark.parametrize(
    ("job", "status", "said"), [("999", 1, "no job 999"), ("999_1", 1, "no job"), ("1,2", 2, "not a job id")]
)
def test_why_says_when_there_is_no_such_job(cluster, job, status, said):
    done = cluster.attempt("slurm-tpu", "why", job)
    assert (done.returncode, said in done.stderr) == (status, True)


def test_a_name_that_is_nobodys_is_refused(cluster, rewrite_config):
    rewrite_config(slurm={})
    done = cluster.attempt("slurm-tpu-resume", "typo-0")
    assert done.returncode == 1
    assert "typo-0: not in any pool" in done.stderr


def test_a_broken_config_fails_our_nodes_at_once_and_still_wakes_the_sites(cluster, pool, rewrite_config):
    ours = pool("config")
    rewrite_config("worker: [unclosed\n")
    job = ours.submit()
    cluster.update("site1", state="power_up")

    assert "the config cannot be used" in ours.wait_for_requeue(job).admin_comment
    assert "the config cannot be used" in ours.why(job)
    ours.wait_for(lambda: "site1" in calls(cluster, "resume"))
    ours.wait_for(lambda: f"ERROR {cluster.cluster.config}:" in log(cluster))
    assert ours.creates() == []

    rewrite_config()
    cluster.tpu("sync")
    cluster.attempt("scontrol", "update", f"jobid={job}", "starttime=now")
    ours.wait_for_job(job, "COMPLETED")


def test_a_mistyped_config_by_hand_fails_no_node(cluster, pool):
    ours = pool("late")
    cluster.machines.hold("late-0")
    job = ours.submit()
    ours.wait_for(ours.slices)
    done = cluster.attempt("slurm-tpu-resume", "late-0", "--config", "typo.yaml")
    assert (done.returncode, "typo.yaml" in done.stderr) == (2, True)

    cluster.machines.release()
    assert ours.wait_for_job(job, "COMPLETED").restarts == 0


def test_a_log_that_cannot_be_written_stops_nothing(cluster, pool, rewrite_config):
    rewrite_config(log_dir=str(cluster.cluster.slurm_conf / "log"))
    ours = pool("log")
    ours.wait_for_job(ours.submit(), "COMPLETED")
    done = cluster.attempt("slurm-tpu-suspend", "log-0")
    assert (done.returncode, ours.slices()) == (0, [])
    assert "cannot write the log" in done.stderr


def test_a_missing_key_file_fails_the_job_at_once_with_the_reason(cluster, pool, rewrite_config):
    ours = pool("key")
    endpoint = cluster.url.replace("http:", "https:")
    rewrite_config(cloud={"credentials": str(cluster.dir / "missing.json"), "endpoint": endpoint})
    job = ours.submit()
    assert "missing.json" in ours.wait_for_requeue(job).admin_comment
    assert "cannot use the credentials" in ours.why(job)
    assert "missing.json" in log(cluster)

    rewrite_config()
    cluster.tpu("sync")
    ours.wait_for_job(job, "COMPLETED")
