import csv
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slurm_tpu.emulator.cloud import Cloud, ReplyLost, Settings, shapes
from slurm_tpu.emulator.cloud.discovery import document
from tests.support.emulator import (
    COMPUTE,
    PARENT,
    REGION,
    ZONE,
    ManualClock,
    RecordingMachines,
    create_node,
    ok,
    poll,
    queue_node,
    refusal,
    send,
    states,
)

EVERY_KIND = pytest.mark.parametrize(
    ("api", "accelerator"), [("tpu", "v6e-16"), ("compute", "v6e-4"), ("compute", "tpu7x-32")]
)


def test_every_published_shape_has_its_chips_and_hosts():
    with (Path(__file__).parents[3] / "data" / "accelerators.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows
    for row in rows:
        for shape in (
            shapes.by_type(row["type"]),
            shapes.by_topology(row["type"].split("-")[0], row["topology"]),
        ):
            assert (shape.type, shape.chips, shape.hosts) == (
                row["type"],
                int(row["chips"]),
                int(row["hosts"]),
            )


@EVERY_KIND
@pytest.mark.parametrize("control", ["preempt", "terminate", "vanish", "repair"])
def test_each_loss_halts_every_worker_in_either_api(cloud, machines, api, accelerator, control):
    cloud.plant(ZONE, "a", api=api, accelerator=accelerator, boot=True)
    before = states(cloud)
    assert machines.up
    getattr(cloud, control)(ZONE, "a")
    assert not machines.up and states(cloud) != before


@EVERY_KIND
def test_a_notice_leaves_the_vms_running_for_30_s_though_the_loss_shows_sooner(
    cloud, clock, machines, api, accelerator
):
    cloud.plant(ZONE, "a", api=api, accelerator=accelerator, boot=True)
    before = states(cloud)
    cloud.give_notice(ZONE, "a", [0])
    clock.advance(1)
    assert (states(cloud), machines.warned, machines.shutting_down) == (before, [0], [0])
    clock.advance(28)
    assert states(cloud) != before and machines.up
    clock.advance(1)
    assert states(cloud) != before and not machines.up


def test_a_notice_needs_a_running_slice_and_workers_that_it_has(cloud):
    cloud.plant(ZONE, "a", accelerator="v6e-16", boot=True)
    with pytest.raises(ValueError, match="has the workers 0 to 3"):
        cloud.give_notice(ZONE, "a", [4])
    cloud.preempt(ZONE, "a")
    with pytest.raises(ValueError, match="only a running slice"):
        cloud.give_notice(ZONE, "a")


@EVERY_KIND
def test_a_repaired_slice_boots_again_at_the_same_addresses(cloud, clock, machines, api, accelerator):
    cloud.plant(ZONE, "a", api=api, accelerator=accelerator, boot=True)
    before = cloud.slices(), dict(machines.up)
    cloud.repair(ZONE, "a", 30)
    clock.advance(30)
    assert (cloud.slices(), machines.up) == before


@pytest.mark.parametrize("api", ["tpu", "compute"])
def test_a_slice_can_have_the_wrong_number_of_workers(cloud, api):
    cloud.miscount(ZONE, "a", 3)
    cloud.plant(ZONE, "a", api=api, accelerator="v6e-16")
    assert [worker.number for worker in cloud.workers(ZONE, "a")] == [0, 1, 2]


def test_an_injected_error_strikes_only_its_target_and_only_so_often(cloud):
    cloud.fail("nodes.create", "b*", status=429, retry_after=7, times=2)
    replies = [create_node(cloud, name) for name in ("a", "b", "b", "b")]
    assert (
        [reply.status for reply in replies] == [call.status for call in cloud.calls()] == [200, 429, 429, 200]
    )
    assert replies[1].headers["Retry-After"] == "7"


def test_a_lost_reply_or_late_error_hides_a_create_that_happened(cloud):
    cloud.fail("nodes.create", "a", mode="lost_reply")
    cloud.fail("nodes.create", "b", mode="late_error")
    with pytest.raises(ReplyLost):
        create_node(cloud, "a")
    assert create_node(cloud, "b").status == 503
    assert states(cloud) == {"a": "CREATING", "b": "CREATING"}


def test_a_failed_delete_operation_leaves_the_node(cloud, clock):
    cloud.plant(ZONE, "a")
    cloud.fail("nodes.delete", mode="operation")
    deleted = send(cloud, "DELETE", f"v2/{PARENT}/nodes/a")
    clock.advance(50)
    assert poll(cloud, deleted)["error"]["code"] == 13
    assert states(cloud) == {"a": "READY"} and not cloud.deletions()


def test_a_denied_permission_is_refused_and_missing_from_the_test(cloud):
    cloud.configure(denied_permissions=("tpu.nodes.create",))
    assert "403 Permission 'tpu.nodes.create' denied" in refusal(queue_node(cloud, "a"))
    asked = {"permissions": ["tpu.nodes.create", "tpu.nodes.get"]}
    for version in ("v1", "v3"):
        reply = send(cloud, "POST", f"{version}/projects/example.com:lab:testIamPermissions", asked)
        assert ok(reply) == {"permissions": ["tpu.nodes.get"]}


def test_an_accelerator_can_be_missing_from_one_zone(cloud):
    cloud.configure(missing_accelerators=(f"{ZONE}/v6e",))
    assert send(cloud, "GET", f"v2/{PARENT}/acceleratorTypes/v6e-16").status == 404
    assert send(cloud, "GET", f"{COMPUTE}/zones/{ZONE}/machineTypes/ct6e-standard-4t").status == 404
    assert create_node(cloud, "a").status == 400
    ok(send(cloud, "GET", "v2/projects/lab/locations/us-east5-b/acceleratorTypes/v6e-16"))


@pytest.mark.parametrize("address_range", ["8.8.8.0/24", "169.254.0.0/16", "0.0.0.0/8", "0.0.0.0/0"])
def test_workers_never_get_public_or_metadata_addresses(address_range):
    with pytest.raises(ValueError, match="loopback or private"):
        Cloud(Settings(address_range=address_range))


@pytest.mark.parametrize(
    ("path", "schema"),
    [
        (f"v2/{PARENT}/nodes", "ListNodesResponse"),
        (f"v2/{PARENT}/queuedResources", "ListQueuedResourcesResponse"),
        (f"v2/{PARENT}/operations", "ListOperationsResponse"),
        (f"v2/{PARENT}/acceleratorTypes", "ListAcceleratorTypesResponse"),
        (f"v2/{PARENT}/runtimeVersions", "ListRuntimeVersionsResponse"),
        ("v2/projects/lab/locations", "ListLocationsResponse"),
        (f"{COMPUTE}/aggregated/instances", "InstanceAggregatedList"),
        (f"{COMPUTE}/aggregated/instanceGroupManagers", "InstanceGroupManagerAggregatedList"),
        (f"{COMPUTE}/aggregated/instanceTemplates", "InstanceTemplateAggregatedList"),
        (f"{COMPUTE}/regions/{REGION}/resourcePolicies", "ResourcePolicyList"),
        (f"{COMPUTE}/regions/{REGION}/operations", "OperationList"),
        (f"{COMPUTE}/zones", "ZoneList"),
        (f"{COMPUTE}/regions", "RegionList"),
        (f"{COMPUTE}/zones/{ZONE}/machineTypes/tpu7x-standard-4t", "MachineType"),
        ("compute/v1/projects/other/global/images/family/mine", "Image"),
    ],
)
def test_replies_fit_the_discovery_document(cloud, clock, path, schema):
    queue_node(cloud, "a")
    cloud.plant(ZONE, "b", api="compute", accelerator="v6e-16")
    send(cloud, "DELETE", f"{COMPUTE}/regions/{REGION}/resourcePolicies/b")
    clock.advance(101)
    for name in "ab":
        cloud.schedule_maintenance(ZONE, name)
    reply = ok(send(cloud, "GET", path))
    api = document("tpu.v2" if path.startswith("v2") else "compute.v1")
    assert reply.keys() - {"kind"} and api.check_value(reply, {"$ref": schema}, schema) == reply


STEPS = {
    "create": lambda cloud: create_node(cloud, "a", "v6e-4"),
    "queue": lambda cloud: queue_node(cloud, "a", queueingPolicy={"validUntilDuration": "2s"}),
    "delete": lambda cloud: send(cloud, "DELETE", f"v2/{PARENT}/nodes/a"),
    "withdraw": lambda cloud: send(cloud, "DELETE", f"v2/{PARENT}/queuedResources/a", force="true"),
    "stop": lambda cloud: send(cloud, "POST", f"v2/{PARENT}/nodes/a:stop"),
    "start": lambda cloud: send(cloud, "POST", f"v2/{PARENT}/nodes/a:start"),
    "stockout": lambda cloud: cloud.stockout(ZONE, 2),
    "preempt": lambda cloud: cloud.slices() and cloud.preempt(ZONE, "a"),
    "terminate": lambda cloud: cloud.slices() and cloud.terminate(ZONE, "a"),
    "vanish": lambda cloud: cloud.slices() and cloud.vanish(ZONE, "a"),
    "repair": lambda cloud: cloud.slices() and cloud.repair(ZONE, "a", 1),
}


@settings(deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from(list(STEPS)), st.sampled_from([0, 0.2, 2])), max_size=30),
    st.booleans(),
)
def test_after_any_history_deleting_frees_everything_and_ends_every_operation(steps, lenient):
    clock, machines = ManualClock(), RecordingMachines()
    cloud = Cloud(Settings(tpu_chip_quota=32, delete_unsettled_requests=lenient), clock, machines)
    for step, seconds in [*steps, ("repair", 10), ("withdraw", 10), ("delete", 10)]:
        STEPS[step](cloud)
        clock.advance(seconds)
    assert not cloud.resources() and not machines.up
    assert all(
        each.get("done") for each in ok(send(cloud, "GET", f"v2/{PARENT}/operations")).get("operations", [])
    )
    cloud.restock(ZONE)
    ok(create_node(cloud, "whole", "v6e-32"))
    assert create_node(cloud, "more", "v6e-1").status == 429
