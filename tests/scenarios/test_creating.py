"""What can get in the way of a slice between the first request for it and its boot."""

import re

import pytest

from slurm_tpu.gcp.client import Pages
from slurm_tpu.gcp.compute.backend import ComputeBackend
from slurm_tpu.gcp.compute.parts import GROUPS
from tests.support.emulator import ok, send
from tests.support.world import A, B


@pytest.mark.parametrize("gets_fail", [False, True])
def test_a_booting_group_missing_from_one_listing_is_kept(world_with, monkeypatch, gets_fail):
    world = world_with({"a": {"api": "compute"}})
    job = world.slurm.submit("a")
    world.until(lambda: world.workers.running)
    real = ComputeBackend._list

    def without_groups(backend, wanted):
        return {key: Pages() if key[1] == GROUPS else pages for key, pages in real(backend, wanted).items()}

    with monkeypatch.context() as patch:
        patch.setattr(ComputeBackend, "_list", without_groups)
        world.google.fail("instanceGroupManagers.get", times=int(gets_fail))
        world.sync()
    world.until(lambda: job.state == "RUNNING")
    assert (job.restarts, world.google.deletions()) == (0, [])


@pytest.mark.parametrize("waiting", [False, True])
def test_a_slice_that_vanishes_on_its_way_is_made_again(world_of, waiting):
    world = world_of(zones=[A, B], wait_for_capacity="2h" if waiting else 0)
    world.google.stockout(A, times=None if waiting else 0)
    job = world.slurm.submit("a")
    world.run(30, every=5)
    world.befall("vanish", "a-0")
    world.google.restock(A)
    world.until(lambda: job.state == "RUNNING", within=150)
    assert (job.restarts, world.duplicates()) == (0, [])


@pytest.mark.parametrize("accelerator", ["v6e-8", "v6e-16"])
def test_a_request_that_fails_as_it_is_filled_is_deleted_and_the_next_zone_tried(world_of, accelerator):
    world = world_of(zones=[A, B], wait_for_capacity="2h", accelerator=accelerator)
    world.google.fail("queuedResources.create|instances.insert|createInstances", mode="provisioning")
    job = world.slurm.submit("a")
    world.until(lambda: world.duplicates() or job.state == "RUNNING", within=200)
    assert (job.restarts, world.zones_of("a-0")) == (0, [B])
    assert not [it for it in world.google.resources() if A in (it.location, it.name[-len(A) :])]


def test_a_template_that_is_deleted_before_its_group_is_made_is_made_again(world_with):
    world = world_with({"a": {"api": "compute"}})
    job = world.slurm.submit("a")
    world.run(1, every=1)
    world.tick(1)
    path = f"compute/v1/projects/my-project/global/instanceTemplates/lab-a-0-{A}"
    ok(send(world.google, "DELETE", path))
    world.until(lambda: job.state == "RUNNING", within=150)
    assert job.restarts == 0


@pytest.mark.parametrize("part", ["worker", "policy"])
def test_a_stranger_with_the_name_of_one_part_fails_the_slice_and_is_named(world_with, part):
    world = world_with({"a": {"api": "compute"}})
    name = "lab-a-0-1" if part == "worker" else f"lab-a-0-{A}"
    if part == "worker":
        world.google.plant(A, name, {"owner": "colleague"}, api="compute")
    else:
        world.google.plant_policy("us-east5", name, kind="workload")
    theirs = world.google.resources()
    job = world.slurm.submit("a")
    world.until(lambda: job.restarts, within=100)
    assert f"{name}' already exists" in job.comment
    world.until(lambda: world.google.resources() == theirs, within=100)


def test_an_ordinary_vm_with_the_slices_name_fails_that_slice_once(world_with, monkeypatch):
    # The emulator has only TPU machine types, so the backend is told that these are none.
    monkeypatch.setattr("slurm_tpu.gcp.compute.slices._TPU_MACHINE", re.compile("none"))
    world = world_with({"a": {"api": "compute", "accelerator": "v6e-8"}})
    world.google.plant(A, "lab-a-0", {"owner": "colleague"}, api="compute")
    job = world.slurm.submit("a")
    world.run(300, every=5)
    assert (job.restarts, "is taken" in job.comment, world.google.deletions()) == (1, True, [])
    world.befall("vanish", "a-0")
    world.until(lambda: job.state == "RUNNING", within=100)
