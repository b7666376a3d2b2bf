"""A routine listing skips the kinds of resource that a zone's pools do not make. Nothing is lost by that."""

import pytest

from slurm_tpu.reconciler.sync import SCAN_EVERY
from tests.support.world import A

MADE_THEN_NOT = {
    "a queued request": ({"wait_for_capacity": 36000}, {"wait_for_capacity": 0}),
    "a group": ({"api": "compute", "wait_for_capacity": 36000}, {"api": "compute", "accelerator": "v6e-4"}),
}


@pytest.fixture(params=MADE_THEN_NOT)
def world(request, world_with):
    """Something without a VM waits for capacity. Its job has gone, and its pool makes such things no more."""
    before, after = MADE_THEN_NOT[request.param]
    world = world_with({"a": before})
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.run(100)
    assert world.google.resources()
    world.slurm.end(job, "CANCELLED")
    world.configure({"a": after})
    return world


def test_what_has_a_record_is_deleted_though_its_pool_has_changed(world):
    world.until(lambda: not world.google.resources(), within=300)


def test_so_is_what_a_lost_state_database_had_a_record_of(world):
    world.lose_state_database()
    world.until(lambda: not world.google.resources(), within=600)


def test_what_never_had_a_record_is_found_by_the_next_scan(world):
    store = world.cluster.store
    store.database.transact(lambda db: db.execute("DELETE FROM slices"), writes=True)
    world.until(lambda: not world.google.resources(), within=SCAN_EVERY + 600, every=100)
