"""Moments that the emulator cannot be held at: a group and its VMs, listed a little apart."""

import pytest

from slurm_tpu.core.cloud import Phase
from slurm_tpu.gcp.compute.phases import read_group

STOCKOUT = {"lastProgressCheck": {"error": {"errors": [{"code": "ZONE_RESOURCE_POOL_EXHAUSTED"}]}}}


@pytest.mark.parametrize(
    ("topology", "bulk", "size", "vms", "phase"),
    [
        ("ACTIVE", {}, 2, "RUNNING STAGING", Phase.CREATING),
        ("ACTIVE", {}, 2, "RUNNING", Phase.REPAIRING),
        ("ACTIVE", {}, 1, "RUNNING", Phase.LOST),
        ("ACTIVE", {}, 2, "RUNNING STOPPING", Phase.LOST),
        ("ACTIVE", STOCKOUT, 2, "RUNNING RUNNING", Phase.READY),
        ("ACTIVE_DEGRADED", {}, 2, "RUNNING RUNNING", Phase.READY),
        ("ACTIVATING", STOCKOUT, 2, "STAGING STAGING", Phase.CREATING),
        ("ACTIVATING", STOCKOUT, 2, "PENDING PENDING", Phase.QUEUED),
        ("ACTIVATING", {}, 2, "RUNNING RUNNING", Phase.CREATING),
        ("INCOMPLETE", {"inProgress": True}, 2, "", Phase.CREATING),
        ("INCOMPLETE", {}, 2, "RUNNING", Phase.LOST),
        ("INCOMPLETE", {}, 0, "", Phase.UNFINISHED),
        ("REACTIVATING", {}, 2, "RUNNING RUNNING", Phase.REPAIRING),
        ("DEACTIVATING", {}, 2, "RUNNING RUNNING", Phase.LOST),
        ("FAILED", {}, 2, "RUNNING RUNNING", Phase.LOST),
    ],
)
def test_the_phase_of_a_group_of_two(topology, bulk, size, vms, phase):
    status = {"appliedAcceleratorTopologies": [{"state": topology}], "bulkInstanceOperation": bulk}
    group = {"targetSize": size, "status": status}
    assert read_group(group, [{"status": state} for state in vms.split()], hosts=2).phase is phase
