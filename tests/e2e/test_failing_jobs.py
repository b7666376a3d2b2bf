"""Jobs that Slurm, or we, would otherwise lose or retry for ever."""

from contextlib import ExitStack

import pytest

from tests.support.failure_logs import logs_on_failure
from tests.support.site import ONE_HOST, StockLab
from tests.support.stories import side_by_side, story

PROLOG = """#!/bin/sh
[ ! -e "$SLURM_JOB_WORK_DIR/break-$SLURM_JOB_ID" ]
"""
LINGERING_PROLOG = """#!/bin/sh
while [ -e {dir}/linger ]; do sleep 0.2; done
"""


@pytest.fixture(scope="module")
def stories(request, tmp_path_factory):
    prolog = tmp_path_factory.mktemp("site") / "prolog"
    prolog.write_text(PROLOG)
    prolog.chmod(0o755)
    options = {"config": {"sync": {"interval": "2s"}}, "slurm_conf": {"JobRequeue": 0, "Prolog": prolog}}
    with side_by_side(request, sync=True, **options) as started:
        yield started


def may_requeue(pool, job):
    return pool.lab.run("squeue", "-h", "-tall", "-j", job, "-O", "Requeue:").strip() == "1"


@story(cooldown="1s", capacity="spot")
def test_without_requeues_a_job_outlives_a_stockout_but_not_a_preemption(pool):
    pool.cloud.stockout(pool.zone, times=1)
    job = pool.running_job()
    assert (pool.lab.job(job).restarts, may_requeue(pool, job)) == (1, False)
    pool.cloud.preempt(pool.zone, pool.slice())
    pool.wait_for_job(job, "NODE_FAIL")


@story(slices=2, slices_per_job=2, cooldown="1s")
def test_a_job_that_can_never_fit_the_quota_is_held_until_its_owner_releases_it(pool):
    too_small = f"Quota 'TPUV6EPerProjectPerZoneForTPUAPI' exhausted. Limit 4 in zone {pool.zone}"
    pool.cloud.fail("nodes.create", name=pool.slice(1), status=429, message=too_small)
    job = pool.submit("-N2")
    pool.wait_for(lambda: pool.lab.job(job).reason == "JobHeldUser")
    assert "for you to release it" in pool.why(job)
    assert f"it needs 8 chips at once, and the quota is 4 in {pool.zone}" in pool.why(job)
    pool.lab.run("scontrol", "update", f"jobid={job}", "starttime=now")
    pool.lab.run("scontrol", "release", job)
    assert pool.wait_for_job(job, "COMPLETED").restarts == 1


def test_the_hold_is_the_owners_although_a_prolog_of_slurmctld_outlasts_the_requeue():
    with ExitStack() as stack:
        lab = StockLab(stack, emulator={"tpu_chip_quota": 4})
        stack.enter_context(logs_on_failure(lab.logs))
        lab.start(
            {"a": {**ONE_HOST, "slices": 2, "slices_per_job": 2}},
            slurm_conf={"PrologSlurmctld": lab.dir / "prolog", "SchedulerParameters": "sched_interval=1"},
            files={"prolog": LINGERING_PROLOG.format(dir=lab.dir), "linger": ""},
        )
        job = lab.sbatch("-p", "a", "-N2", script="true")
        lab.wait_for(lambda: "chips at once" in lab.job(job).admin_comment)
        lab.try_tpu("sync")  # It waits for the reconcile that wrote the comment.
        lab.wait_for(lambda: lab.job(job).reason == "Cleaning")
        (lab.dir / "linger").unlink()
        lab.wait_for(lambda: lab.job(job).reason.startswith("JobHeld"))
        assert lab.job(job).reason == "JobHeldUser"


@story()
def test_why_names_the_prolog_for_which_slurm_holds_a_job(pool):
    job = pool.submit("--hold", "--requeue")
    (pool.lab.work / f"break-{job}").touch()
    pool.lab.run("scontrol", "release", job)
    said = pool.wait_for(lambda: "is held because" in (said := pool.why(job)) and said)
    assert "/prolog failed or is missing" in said and f"`scontrol release {job}`" in said
