"""What only the TPU API has: queued resources."""

import subprocess
import sys
from dataclasses import replace

import pytest

from slurm_tpu.core.cloud import Phase
from slurm_tpu.core.faults import Cause
from slurm_tpu.emulator.cloud import Cloud, Server
from slurm_tpu.gcp.backend import Focus
from tests.support.create_requests import ZONE, Bench, order, ownership

REF = order().ref
NO_QUEUES = {REF.location: Focus([order().pool])}


def test_an_expired_request_has_failed_for_want_of_capacity():
    bench = Bench()
    bench.google.stockout(ZONE)
    bench.create(order(wait=60))
    bench.clock.advance(60)
    found = bench.see(REF)
    assert (found.phase, found.fault.cause) == (Phase.FAILED, Cause.STOCKOUT)
    bench.delete(REF)
    assert bench.google.resources() == []


def test_a_request_that_is_provisioning_is_a_conflict_until_it_can_be_deleted():
    bench = Bench(create_seconds=600)
    bench.create(order(wait=60))
    found = bench.see(REF)
    assert found.phase is Phase.CREATING
    assert bench.cloud.delete([found])[REF].fault.cause is Cause.CONFLICT
    bench.clock.advance(600)
    bench.delete(REF)
    assert bench.google.resources() == []


@pytest.mark.parametrize("preempted", [False, True])
def test_a_request_goes_with_its_node(preempted):
    bench = Bench()
    bench.create(order(wait=60, capacity="spot"))
    if preempted:
        bench.google.preempt(ZONE, REF.name)
        assert bench.see(REF).phase is Phase.LOST
    bench.delete(REF)
    assert bench.google.resources() == []


def test_a_request_goes_with_its_node_even_when_queues_are_not_listed():
    bench = Bench()
    bench.create(order(wait=60))
    assert bench.cloud.get([REF], queues=False)[REF] == bench.see(REF)
    bench.delete(REF, focus=NO_QUEUES)
    assert bench.google.resources() == []


def test_without_queues_a_listing_is_one_call_for_each_zone():
    bench = Bench()
    bench.create(order())
    bench.google.clear_logs()
    assert bench.see(REF, focus=NO_QUEUES).phase is Phase.READY
    assert bench.google.counts().api_calls == 1


@pytest.mark.parametrize("ours", ["node", "request"])
def test_a_node_and_a_request_of_one_name_and_two_owners_are_deleted_apart(ours):
    bench, theirs = Bench(), ownership(cluster="other")
    bench.google.stockout(ZONE)
    bench.create(replace(order(wait=3600), labels=ownership() if ours == "request" else theirs))
    bench.google.plant(ZONE, REF.name, ownership() if ours == "node" else theirs)
    (found,) = [each for each in bench.cloud.list([REF.location]).slices if each.labels == ownership()]
    assert bench.finish(bench.cloud.delete([found])[REF]) is None
    assert [each.labels for each in bench.cloud.list([REF.location]).slices] == [theirs]


def test_a_topology_that_the_type_does_not_imply_is_asked_for_by_config():
    bench = Bench()
    assert bench.create(order(accelerator="v5p", topology="4x4x16")) is None
    assert len(bench.see(REF).addresses) == 64


@pytest.mark.parametrize("wording", ["exceeded", "exhausted"])
@pytest.mark.parametrize("accelerator", ["v6e-16", "v5e-16", "v4-32", "v5p-32"])
@pytest.mark.parametrize("chips", [0, 8])
def test_the_quota_is_read_from_the_refusal_in_chips(wording, accelerator, chips):
    fault = Bench(tpu_chip_quota=chips, quota_wording=wording).create(order(accelerator=accelerator))
    assert (fault.cause, fault.chip_limit) == (Cause.QUOTA, chips)


@pytest.mark.parametrize("wait", [0, 60])
@pytest.mark.parametrize(
    "missing", [{"unentitled_accelerators": (f"{ZONE}/v6e",)}, {"forbidden_zones": (ZONE,)}]
)
def test_a_missing_entitlement_is_not_a_missing_role(missing, wait):
    bench = Bench(**missing)
    fault = bench.finish(bench.cloud.create([order(wait=wait)])[REF])
    assert (fault.cause, "no IAM role gives this" in str(fault)) == (Cause.NOT_ENTITLED, True)
    fault = Bench(denied_permissions=("tpu.nodes.create",)).create(order(wait=wait))
    assert (fault.cause, "no IAM role" in str(fault)) == (Cause.DENIED, False)


def test_two_calls_find_the_zones_that_hold_a_node_or_a_request_or_cannot_be_reached():
    bench = Bench(unreachable_zones=("us-west4-a",), forbidden_zones=("us-central2-b",))
    bench.google.plant("us-east5-a", "node")
    bench.google.stockout(ZONE)
    bench.create(order(wait=600))
    bench.google.clear_logs()
    assert [it.zone for it in bench.cloud.locations("tpu")] == [ZONE, "us-east5-a", "us-west4-a"]
    assert [call.location for call in bench.google.calls()] == ["-", "-"]


@pytest.mark.parametrize("status", [429, 403])
def test_throttling_is_not_quota_whatever_its_status(status):
    results = Bench(creates_per_minute=1, throttle_status=status).cloud.create([order(0), order(1)])
    assert [result.fault.cause for result in results.values() if result.fault] == [Cause.THROTTLED]


def test_a_cluster_on_the_tpu_api_never_loads_compute():
    program = """
import sys
from slurm_tpu.config.schema import CloudConfig
from slurm_tpu.core.cloud import Location
from slurm_tpu.gcp.cloud import connect
cloud = connect("my-project", CloudConfig(credentials="anonymous", endpoint=sys.argv[1]))
print([found.name for found in cloud.list([Location("tpu", sys.argv[2])]).slices])
print([name for name in sys.modules if name.startswith("slurm_tpu.gcp.compute")])
"""
    google = Cloud()
    google.plant(ZONE, "one")
    with Server(google) as server:
        assert subprocess.check_output([sys.executable, "-c", program, server.url, ZONE]) == b"['one']\n[]\n"


@pytest.mark.parametrize(("health", "unhealthy"), [("UNHEALTHY_MAINTENANCE", True), ("TIMEOUT", False)])
def test_a_ready_node_shows_its_health_and_symptoms(health, unhealthy):
    bench = Bench()
    bench.create(order())
    bench.google.set_health(ZONE, REF.name, health, ["MESH_BUILD_FAIL"])
    found = bench.see(REF)
    assert (found.phase, found.health, found.unhealthy) == (Phase.READY, health, unhealthy)
    assert found.symptoms == ("MESH_BUILD_FAIL on worker 0",)


def test_a_suspending_request_has_yet_to_say_whether_it_failed():
    bench = Bench(failing_seconds=60)
    bench.google.fail("create", mode="provisioning")
    bench.create(order(wait=600))
    assert (bench.see(REF).phase, bench.see(REF).cause_pending) == (Phase.LOST, True)
    bench.clock.advance(60)
    found = bench.see(REF)
    assert (found.phase, found.cause_pending, found.fault.cause) == (Phase.FAILED, False, Cause.INTERNAL)


def test_a_request_without_labels_is_ours_if_our_node_names_it():
    bench = Bench(labels_vanish_from="request")
    bench.create(order(wait=60))
    assert (bench.see(REF).labels, bench.see(REF).labels_lost) == (ownership(), False)
    bench.delete(REF)
    assert bench.google.resources() == []


def test_a_request_without_labels_is_not_ours_for_sharing_our_nodes_name():
    bench = Bench()
    bench.google.stockout(ZONE)
    bench.create(replace(order(wait=3600), labels={}))
    bench.google.plant(ZONE, REF.name, ownership())
    node, request = bench.cloud.list([REF.location]).slices
    assert (node.parts, request.labels) == (("nodes",), {})


@pytest.mark.parametrize("vanish_from", ["request", "request_and_node"])
def test_a_request_that_nothing_labeled_vouches_for_is_marked(vanish_from):
    bench = Bench(labels_vanish_from=vanish_from)
    bench.create(order(wait=60, capacity="spot"))
    if vanish_from == "request":
        bench.google.preempt(ZONE, REF.name)
        bench.clock.advance(60)
    assert (bench.see(REF).labels, bench.see(REF).labels_lost) == ({}, True)
