"""`slurm.fast_start`, on a stock cluster."""

import json
import re
from contextlib import ExitStack

import pytest

from tests.support.failure_logs import logs_on_failure
from tests.support.site import StockLab

SITES_PROLOG = """#!/bin/sh
echo "$SLURM_JOB_ID" >> {dir}/log/sites-prolog
[ "$SLURM_JOB_NAME" != refused ]
"""


@pytest.fixture
def stock():
    with ExitStack() as stack:
        lab = StockLab(stack)

        def start(slurm_conf=None):
            stack.enter_context(logs_on_failure(lab.logs))
            files = {"sites-prolog": SITES_PROLOG.format(dir=lab.dir)}
            pools = {"a": {"accelerator": "v6e-16", "slices": 2, "idle_time": "1h"}}
            settings = {"PrologSlurmctld": lab.dir / "sites-prolog", **(slurm_conf or {})}
            lab.start(pools, config={"slurm": {"fast_start": True}}, slurm_conf=settings, files=files)
            lab.wait_until_sync_serves_prologs()
            return lab

        yield start


def waiting(lab, job):
    return list(lab.dir.glob(f"state/prologs/*/{job}-*.fifo"))


def started_by_the_prolog(lab, job):
    """Slurm's 30 s check logs `job_time_limit` instead."""
    log = (lab.cluster.log_dir / "slurmctld.log").read_text()
    return bool(re.search(rf"prolog_running_decr: Configuration for JobId={job} is complete", log))


def submit_to_a_slice_that_does_not_boot(lab):
    lab.machines.hold("a-0-3", "a-1-3")
    job = lab.sbatch("-p", "a", script="srun true; echo ran")
    lab.wait_for(lambda: waiting(lab, job) and lab.cloud.slices(), f"the prolog of job {job} to wait")
    return job


def runs_once_when_its_slice_boots(lab, job, *, restarts=0):
    lab.machines.release()
    return (lab.wait_for_job(job, "COMPLETED", timeout=200).restarts, lab.output(job)) == (restarts, "ran\n")


def test_a_job_starts_at_the_end_of_its_prolog_and_the_sites_own_still_runs(stock):
    lab = stock()
    cold = lab.sbatch("-p", "a", script="srun true")
    assert lab.wait_for_job(cold, "COMPLETED").restarts == 0
    warm, theirs = lab.sbatch("-p", "a", script="srun true"), lab.sbatch(script="true")
    refused = lab.sbatch("-J", "refused", script="echo ran")
    for job in (warm, theirs):
        assert lab.wait_for_job(job, "COMPLETED").restarts == 0
    lab.wait_for(lambda: lab.job(refused).restarts)

    assert started_by_the_prolog(lab, cold) and not lab.output(refused)
    called_for = (lab.cluster.log_dir / "sites-prolog").read_text().split()
    assert set(map(int, called_for)) == {cold, warm, theirs, refused}
    checks = json.loads(lab.try_tpu("doctor", "--json").stdout)["checks"]
    assert [it["status"] for it in checks if it["name"] == "PrologSlurmctld"] == ["ok"]
    lab.wait_for(lambda: [path.name for path in lab.dir.glob("state/prologs/*/*")] == ["lock"])

    lab.edit(slurm={"restart_command": [str(lab.restart_command)]})
    lab.tpu("apply")
    assert not (lab.dir / "slurm-tpu-prolog").exists()
    assert lab.wait_for_job(lab.sbatch("-p", "a", script="true"), "COMPLETED").restarts == 0


@pytest.mark.long
def test_a_waiting_job_outlives_a_reconfigure_a_restart_and_a_crash_of_slurmctld(stock):
    lab = stock()
    job = submit_to_a_slice_that_does_not_boot(lab)
    lab.reconfigure()
    lab.restart_slurmctld()
    lab.cluster.kill()
    lab.cluster.start()
    assert runs_once_when_its_slice_boots(lab, job)


@pytest.mark.long
def test_a_job_starts_although_sync_ends_while_it_waits_or_is_not_running(stock):
    lab = stock()
    job = submit_to_a_slice_that_does_not_boot(lab)
    lab.stop_sync()
    assert runs_once_when_its_slice_boots(lab, job)
    assert lab.wait_for_job(lab.sbatch("-p", "a", script="true"), "COMPLETED").restarts == 0


@pytest.mark.long
def test_slurms_timeout_for_prologs_does_not_fail_a_job_that_waits_longer(stock):
    lab = stock({"PrologEpilogTimeout": 30})
    job = submit_to_a_slice_that_does_not_boot(lab)
    lab.wait_for(lambda: not waiting(lab, job), "the prolog to end")
    assert runs_once_when_its_slice_boots(lab, job)


@pytest.mark.long
def test_a_job_whose_slice_is_lost_while_it_waits_is_requeued_once(stock):
    lab = stock()
    job = submit_to_a_slice_that_does_not_boot(lab)
    (booting,) = lab.wait_for(lambda: [it for it in lab.cloud.slices() if it.state == "READY"])
    lab.cloud.terminate(booting.zone, booting.name)
    lab.wait_for(lambda: lab.job(job).restarts)
    assert runs_once_when_its_slice_boots(lab, job, restarts=1)
