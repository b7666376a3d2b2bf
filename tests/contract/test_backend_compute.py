"""What only Compute Engine has: slices of several parts, among VMs that are not slices."""

from dataclasses import replace
from functools import partial

import pytest

from slurm_tpu.core.cloud import Phase
from slurm_tpu.core.faults import Cause
from tests.support import create_requests
from tests.support.create_requests import PROJECT, ZONE, Bench, ownership
from tests.support.emulator import send

order = partial(create_requests.order, api="compute")
REF = order().ref
ROOT = f"compute/v1/projects/{PROJECT}"


@pytest.fixture
def bench():
    return Bench()


def test_tpu7x_goes_through_compute_by_default(bench):
    wanted = create_requests.order(accelerator="tpu7x-16")
    assert bench.create(wanted) is None
    assert len(bench.see(wanted.ref).addresses) == 2


def test_one_listing_covers_both_apis(bench):
    wanted = [order(0), create_requests.order(1, api="tpu")]
    for each in wanted:
        bench.create(each)
    listing = bench.cloud.list([each.ref.location for each in wanted])
    assert {found.ref for found in listing.slices} == {each.ref for each in wanted}


@pytest.mark.parametrize(
    "step", ["resourcePolicies.insert", "instanceTemplates.insert", "Managers.insert", "createInstances"]
)
def test_a_step_that_failed_is_taken_up_again_from_the_listing(bench, step):
    bench.google.fail(f"*{step}")
    assert bench.create(order()).cause is Cause.UNKNOWN
    assert bench.see(REF).phase is Phase.UNFINISHED
    assert bench.create(order()) is None
    assert bench.see(REF).phase is Phase.READY


def test_leftovers_belong_to_their_own_zone_and_do_not_block_the_next(bench):
    sibling = order(zone="europe-west4-b")
    bench.finish(bench.step(order()))
    assert bench.see(sibling.ref) is None
    assert bench.create(sibling) is None
    bench.delete(REF)
    assert bench.see(sibling.ref).phase is Phase.READY


def test_the_longest_name_still_fits(bench):
    wanted = order(labels=ownership(cluster="c" * 28, pool="p" * 30))
    assert bench.create(wanted) is None
    bench.delete(wanted.ref)
    assert bench.google.resources() == []


def test_a_template_without_the_mark_is_neither_used_nor_deleted(bench):
    body = {
        "name": f"{REF.name}-{ZONE}",
        "properties": {
            "machineType": "ct6e-standard-4t",
            "scheduling": {"onHostMaintenance": "TERMINATE"},
            "disks": [{"boot": True, "initializeParams": {"sourceImage": order().pool.runtime}}],
            "networkInterfaces": [{}],
        },
    }
    assert send(bench.google, "POST", f"{ROOT}/global/instanceTemplates", body)[0] == 200
    for _ in range(2):
        assert bench.create(order()).cause is Cause.EXISTS
    bench.delete(REF)
    assert [resource.kind for resource in bench.google.resources()] == ["instanceTemplate"]


def test_what_another_controller_began_is_not_continued(bench):
    bench.finish(bench.step(replace(order(), labels=ownership() | {"slurm-tpu-controller": "theirs"})))
    assert bench.step(order()).fault.cause is Cause.EXISTS


def test_a_vm_that_is_merely_named_like_a_worker_is_no_part_of_the_slice(bench):
    bench.create(order())
    bench.google.plant(ZONE, f"{REF.name}-4", api="compute")
    assert len(bench.see(REF).addresses) == 4
    bench.delete(REF)
    assert [resource.name for resource in bench.google.resources()] == [f"{REF.name}-4"]


def test_a_group_that_has_lost_its_mark_keeps_running_and_is_no_part_to_delete(bench):
    bench.google.plant(ZONE, REF.name, ownership(), api="compute", accelerator="v6e-16")
    found = bench.see(REF)
    assert found.phase is Phase.READY
    assert all("/instances/" in part for part in found.parts)


@pytest.mark.parametrize("state", ["FAILED", "INCOMPLETE"])
def test_a_group_whose_vms_ran_out_of_time_is_lost(state):
    bench = Bench(lost_group_state=state)
    bench.create(order(capacity="flex-start", max_run_time="1h"))
    bench.clock.advance(3700)
    assert bench.see(REF).phase is Phase.LOST


def test_workers_whose_group_is_gone_are_lost_and_can_be_deleted(bench):
    for worker in range(2):
        bench.google.plant(ZONE, f"{REF.name}-{worker}", ownership(), api="compute")
    assert bench.see(REF).phase is Phase.LOST
    bench.delete(REF)
    assert bench.google.resources() == []


@pytest.mark.parametrize(
    "kind", ["instances", "instanceGroupManagers", "instanceTemplates", "resourcePolicies"]
)
def test_a_zone_is_unreadable_if_any_kind_of_part_is(bench, kind):
    bench.create(order())
    bench.google.fail(f"{kind}.list")
    listing = bench.cloud.list([REF.location])
    assert (listing.slices, list(listing.unreadable)) == ((), [REF.location])


def test_a_group_that_has_capacity_is_creating_and_not_queued():
    bench = Bench(create_seconds=600)
    bench.create(order())
    assert bench.see(REF).phase is Phase.CREATING


@pytest.mark.parametrize("accelerator", ["v6e-4", "v6e-16"])
def test_a_slice_is_never_stopped_since_it_could_not_start_again(bench, accelerator):
    bench.create(order(accelerator=accelerator))
    assert bench.cloud.stop([bench.see(REF)])[REF].fault.cause is Cause.INVALID
