"""A real pair of slurmctlds, each with a lock and a state database of its own."""

import sysconfig
from contextlib import ExitStack

import pytest

from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from tests.support.failure_logs import logs_on_failure
from tests.support.racked import RackedSite
from tests.support.waiting import wait_for

pytestmark = pytest.mark.root

SUSPEND = f"{sysconfig.get_path('scripts')}/slurm-tpu-suspend"
POOLS = {"a": {"accelerator": "v6e-4", "slices": 2, "orphan_grace": "1s"}}


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        site = RackedSite(stack, tmp_path, POOLS, backup=True)
        site.start_slurmctld(site.controller)
        site.start_slurmctld(site.backup)
        stack.enter_context(logs_on_failure(site.logs))
        yield site


def running_job(site, node):
    job = site.sbatch("a", "echo started; until [ -e finish-$SLURM_JOB_ID ]; do sleep 0.5; done", "-w", node)
    wait_for(lambda: "started" in site.output(job))
    return job


def finish_and_power_down(site, job, node):
    site.run("touch", f"finish-{job}", user="ada")
    wait_for(lambda: site.show("job", job, "JobState") == "COMPLETED")
    assert site.show("job", job, "Restarts") == "0"
    site.run("scontrol", "update", f"nodename={node}", "state=power_down")


def assert_in_charge(site, host, other):
    wait_for(lambda: "RUNNING" in site.run("squeue", "-o%T", check=False))
    assert "standing by" not in site.run(*SLURM_TPU, "sync", on=host)
    site.cloud.clear_logs()
    assert f"standing by: {host.name} is the controller in charge" in site.run(*SLURM_TPU, "sync", on=other)
    assert "run this there" in site.run(SUSPEND, "a-0", on=other, check=False)
    assert site.cloud.calls() == []


@pytest.mark.long
def test_only_the_controller_in_charge_acts_and_each_deletes_what_the_other_made(site):
    def slices():
        return {it.name for it in site.cloud.slices()}

    first = running_job(site, "a-0")
    assert_in_charge(site, site.controller, site.backup)

    site.controller.run("sh", "-c", "kill $(cat /run/slurmctld/pid)")
    wait_for(lambda: "at ctl is DOWN" in site.run("scontrol", "ping", check=False))
    assert_in_charge(site, site.backup, site.controller)
    second = running_job(site, "a-1")
    finish_and_power_down(site, first, "a-0")
    wait_for(lambda: slices() == {"lab-a-1"} and "POWERED_DOWN" in site.show("node", "a-0", "State"))

    site.start_slurmctld(site.controller)
    assert_in_charge(site, site.controller, site.backup)
    finish_and_power_down(site, second, "a-1")
    wait_for(lambda: not slices())
    site.prove_it_still_works("a")
