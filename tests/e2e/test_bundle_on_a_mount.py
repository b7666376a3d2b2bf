"""A bundle in a shared folder, on a host that reboots before its first job."""

from contextlib import ExitStack

import pytest

from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from slurm_tpu.slurm.version import installed_version
from tests.support.failure_logs import logs_on_failure
from tests.support.racked import RackedSite
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.root, pytest.mark.long]


@pytest.mark.parametrize("munge", [True, False], ids=["munge", "auth/slurm"])
def test_a_bare_host_joins_after_a_reboot_with_the_bundle_that_it_first_fetched(tmp_path, munge):
    if not munge and installed_version(None) < (23, 11):
        pytest.skip("auth/slurm came with Slurm 23.11")
    pools, worker = {"one": {"accelerator": "v6e-4"}}, {"bundle": "/home/slurm", "retry_time": "1s"}
    with ExitStack() as stack:
        site = RackedSite(stack, tmp_path, pools, worker, chipless=["one"], munge=munge)
        stack.enter_context(logs_on_failure(site.logs))
        site.vms.bare = True
        site.start_slurmctld(site.controller)
        site.run(*SLURM_TPU, "bundle", "--upload")
        job = site.sbatch("one", "srun sh -c 'echo $(whoami) $(ls /home/tpu-runtime)'")
        [vm] = wait_for(lambda: site.vms.of("lab-one-0"))
        assert vm.boot_status() == 1
        site.run("rm", "-r", "/home/slurm")

        vm.reboot()

        assert vm.boot_status() == 0
        wait_for(lambda: site.show("job", job, "JobState") in ("COMPLETED", "FAILED"))
        assert site.output(job).splitlines()[-1] == "ada tpu-env"
        assert site.cloud.storage.objects == {}
