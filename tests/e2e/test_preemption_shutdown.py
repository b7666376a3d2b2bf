"""Time to checkpoint on hosts that booted bare: the notice comes from their metadata, and they shut down."""

from contextlib import ExitStack

import pytest

from tests.support.failure_logs import logs_on_failure
from tests.support.racked import ZONE, RackedSite
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.root, pytest.mark.long]

POOLS = {"spot": {"accelerator": "v5p-16", "api": "tpu", "capacity": "spot"}}
# The shutdown's own SIGTERM would end it before it has saved.
TASK = "trap 'sleep 3; echo $SLURMD_NODENAME saved; exit 0' USR1; echo training; while :; do sleep 0.5; done"


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        site = RackedSite(stack, tmp_path, POOLS)
        stack.enter_context(logs_on_failure(site.logs))
        site.start_slurmctld(site.controller)
        yield site


@pytest.mark.parametrize("workers", [None, [1]], ids=["every host", "one that is not the first"])
def test_the_shutdown_waits_until_every_task_has_saved(site, workers):
    site.run("bash", "-c", 'echo "$0" >task', TASK, user="ada")
    submit = ("sbatch", "--parsable", "-pspot", "-N2", "--wrap", "slurm-tpu run -- bash task")
    job = site.run("env", "SBATCH_SIGNAL=USR1@0", *submit, user="ada").strip()
    wait_for(lambda: site.output(job).count("training") == 2, timeout=300)
    for vm in site.vms.of("lab-spot-0"):
        assert vm.metadata.watched.wait(60)

    site.cloud.give_notice(ZONE, "lab-spot-0", workers)

    wait_for(lambda: site.show("job", job, "JobState") == "PENDING")
    saved = sorted(line for line in site.output(job).splitlines() if line.endswith("saved"))
    assert saved == ["spot-0-0 saved", "spot-0-1 saved"]
    assert site.show("job", job, "Restarts") == "1"
