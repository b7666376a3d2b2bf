"""The real hooks and `sync`, beside a zone that answers late or never."""

import time

from slurm_tpu.gcp.late_zones import GRACE

OTHER = "us-west4-a"
POOLS = {"healthy": {"accelerator": "v6e-4"}, "other": {"accelerator": "v6e-4", "zones": [OTHER]}}
PATIENT = {"cloud": {"request_timeout": "1h"}}


def test_a_zone_that_never_answers_does_not_hold_up_another_pools_job(lab):
    lab = lab(POOLS, config=PATIENT)
    lab.cloud.fail("*", zone=OTHER, mode="silence", times=None)
    lab.wait_for_job(lab.sbatch("-p", "healthy", script="true"), "COMPLETED", timeout=120)


def test_a_sync_from_cron_reads_a_zone_that_is_merely_slow(lab, monkeypatch):
    lab = lab(POOLS, config=PATIENT)
    lab.tpu("sync")
    handle = lab.cloud.handle

    def slowly(method, url, *rest):
        time.sleep(3 * GRACE if OTHER in url else 0)
        return handle(method, url, *rest)

    monkeypatch.setattr(lab.cloud, "handle", slowly)
    done = lab.attempt(*lab.cluster.slurm_tpu, "sync")
    assert done.returncode == 0, done.stderr
