"""Slices that Slurm did not ask for: which are ours to delete, and which are not."""

import pytest

from slurm_tpu.reconciler.metrics import exposition
from tests.support.emulator import ok, send
from tests.support.world import A, B, C


def test_an_orphan_is_deleted_after_its_grace(world_of, api):
    world = world_of()
    world.google.plant(A, "lab-a-0", world.labels("a-0"), api=api, boot=False)
    world.run(280)
    assert world.google.deletions() == []
    world.until(lambda: not world.google.resources(), within=100)


def test_an_orphan_in_a_zone_that_nobody_remembers_is_found(world_of, api):
    world = world_of()
    world.google.plant(C, "lab-old-3", world.labels("a-0", pool="old", slice="3"), api=api, boot=False)
    world.until(lambda: not world.google.resources(), within=400)


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("lab-a-0", {"cluster": "lab2"}),
        ("lab-a-0", {"controller": "0123456789abcdef"}),
        ("lab-a-0", {"slice": "00"}),
        ("lab-a-0", {"pool": ""}),
        ("a-copy-of-lab-a-0", {}),
    ],
    ids=str,
)
def test_what_lacks_our_exact_labels_is_never_deleted(world_of, api, name, labels):
    world = world_of(orphan_grace=0)
    world.google.plant(A, name, world.labels("a-0", **labels), api=api, boot=False)
    world.run(100)
    assert world.google.deletions() == []


def test_our_slice_from_before_the_request_is_replaced_within_one_attempt(world_of, api):
    world = world_of()
    world.google.plant(A, "lab-a-0", world.labels("a-0"), api=api)
    world.tick(30)
    assert world.running_job("a").restarts == 0


def test_of_two_slices_with_one_name_the_registered_one_is_kept(world_of, api):
    world = world_of(zones=[A, B])
    world.google.stockout(A, times=1)
    job = world.running_job("a")
    zones = world.zones_of("a-0")
    world.google.plant(
        B if zones == [A] else A, "lab-a-0", world.labels("a-0"), api=api, age=9999, boot=False
    )
    world.lose_state_database()
    world.until(lambda: world.zones_of("a-0") == zones, within=100)
    assert (job.state, job.restarts) == ("RUNNING", 0)


def test_a_duplicate_that_cannot_be_deleted_is_reported_and_keeps_no_hook_waiting(world_with):
    world = world_with({"a": {"zones": [A, B]}})
    world.running_job("a")
    world.google.plant(B, "lab-a-0", world.labels("a-0"))
    world.google.fail("nodes.delete", status=403, times=None)
    world.tick(1)
    (problem,) = world.hook("a-0")
    assert (f"delete a-0 in {B} failed" in problem, world.calls("nodes.delete")) == (True, 1)


def test_a_zone_that_cannot_be_listed_loses_no_slice(world_of):
    world = world_of()
    job = world.running_job("a")
    world.google.set_unreachable(A)
    world.lose_state_database()
    world.run(600, every=60)
    assert (job.state, job.restarts) == ("RUNNING", 0)


@pytest.mark.parametrize("state", ["SUSPENDED", "FAILED"])
def test_our_dead_request_is_deleted_and_a_colleagues_beside_it_is_left(world_with, state):
    world = world_with({"a": {}})
    owners = {"lab-a-0": world.labels("a-0"), "lab-a-1": {"owner": "colleague"}}
    parent = f"projects/my-project/locations/{A}"
    world.google.stockout(A, times=None if state == "FAILED" else 0)
    for name, labels in owners.items():
        node = {"acceleratorType": "v6e-16", "runtimeVersion": "v2-alpha-tpuv6e", "labels": labels}
        body = {"tpu": {"nodeSpec": [{"parent": parent, "nodeId": name, "node": node}]}}
        ok(send(world.google, "POST", f"v2/{parent}/queuedResources", body, queuedResourceId=name))
    world.tick(60)
    for name in owners:
        world.google.terminate(A, name)
    world.tick(60)
    assert world.slices() == {"a-0": state, "a-1": state}
    world.until(lambda: world.slices() == {"a-1": state}, within=400, every=20)
    assert [it.name for it in world.google.deletions()] == ["lab-a-0"]


def test_an_orphan_that_cannot_be_deleted_stays_in_the_metric(world_of, api):
    world = world_of(orphan_grace=0)
    world.google.plant(A, "lab-a-0", world.labels("a-0"), api=api, boot=False)
    world.google.fail("*delete", status=403, times=None)
    world.until(lambda: world.calls("delete") > 1)
    metrics = exposition(world.cluster.fleet, world.sync())
    assert 'slurm_tpu_orphan_slices{cluster="lab",pool="a"} 1.0' in metrics
