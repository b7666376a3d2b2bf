import pytest

from tests.support.emulator import COMPUTE, REGION, ZONE, ok, poll, refusal, send, states

POLICIES = f"{COMPUTE}/regions/{REGION}/resourcePolicies"
TEMPLATES = f"{COMPUTE}/regions/{REGION}/instanceTemplates"
GROUPS = f"{COMPUTE}/zones/{ZONE}/instanceGroupManagers"
INSTANCES = f"{COMPUTE}/zones/{ZONE}/instances"
IMAGE = "projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e"
SPOT = {"provisioningModel": "SPOT", "onHostMaintenance": "TERMINATE"}
FLEX = SPOT | {
    "provisioningModel": "FLEX_START",
    "instanceTerminationAction": "DELETE",
    "maxRunDuration": {"seconds": "600"},
}


def properties(**changes):
    return {
        "machineType": "ct6e-standard-4t",
        "labels": {"team": "x"},
        "disks": [{"boot": True, "initializeParams": {"sourceImage": IMAGE}}],
        "networkInterfaces": [{"network": "global/networks/default"}],
        "scheduling": SPOT,
        **changes,
    }


def insert_instance(cloud, **changes):
    machine = {"machineType": f"zones/{ZONE}/machineTypes/ct6e-standard-4t"}
    return send(cloud, "POST", INSTANCES, {"name": "a", **properties(**machine | changes)})


def insert_group(cloud, **changes):
    body = {
        "name": "a",
        "instanceTemplate": f"regions/{REGION}/instanceTemplates/t",
        "resourcePolicies": {"workloadPolicy": f"https://www.googleapis.com/{POLICIES}/p"},
        "targetSizePolicy": {"mode": "BULK"},
        "instanceLifecyclePolicy": {"defaultActionOnFailure": "DO_NOTHING"},
        "targetSize": 4,
    }
    return send(cloud, "POST", GROUPS, body | changes)


def group_status(cloud):
    return ok(send(cloud, "GET", f"{GROUPS}/a"))["status"]


@pytest.fixture
def definitions(cloud, clock):
    workload = {"type": "HIGH_THROUGHPUT", "acceleratorTopology": "4x4"}
    ok(send(cloud, "POST", POLICIES, {"name": "p", "workloadPolicy": workload}))
    ok(send(cloud, "POST", TEMPLATES, {"name": "t", "properties": properties()}))
    assert "is not ready" in refusal(insert_group(cloud))
    clock.advance(1)


def test_a_group_comes_up_after_its_operation_and_is_deleted_first(cloud, clock, machines, definitions):
    inserted = insert_group(cloud)
    assert "items" not in ok(send(cloud, "GET", INSTANCES))
    clock.advance(1)
    assert poll(cloud, inserted)["status"] == "DONE" and not machines.up
    clock.advance(100)
    assert group_status(cloud)["appliedAcceleratorTopologies"][0]["state"] == "ACTIVE"
    vms = ok(send(cloud, "GET", INSTANCES))["items"]
    assert {vm["networkInterfaces"][0]["networkIP"]: vm["name"] for vm in vms} == {
        address: worker.vm_name for address, worker in machines.up.items()
    }

    early = send(cloud, "DELETE", f"{POLICIES}/p")
    ok(send(cloud, "DELETE", f"{GROUPS}/a"))
    clock.advance(50)
    assert poll(cloud, early)["error"]["errors"][0]["code"] == "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE"
    ok(send(cloud, "DELETE", f"{POLICIES}/p"))
    ok(send(cloud, "DELETE", f"{TEMPLATES}/t"))
    clock.advance(1)
    assert not cloud.resources() and not machines.up


@pytest.mark.parametrize("in_order", [True, False])
def test_the_order_of_named_vms_may_not_be_the_workers(cloud, clock, definitions, in_order):
    cloud.configure(vm_order_is_worker_order=in_order)
    insert_group(cloud, targetSize=0)
    clock.advance(1)
    names, path = [f"a-{number}" for number in range(4)], f"{GROUPS}/a/createInstances"
    assert send(cloud, "POST", path, {"instances": [{"name": "a-0"}]}).status == 400
    ok(send(cloud, "POST", path, {"instances": [{"name": name} for name in names]}))
    clock.advance(101)
    workers = cloud.workers(ZONE, "a")
    hosts = workers[3].metadata["worker-network-endpoints"].split(",")
    assert hosts == [worker.vm_name for worker in workers] and sorted(hosts) == names
    assert (hosts == names) == in_order
    assert "TPU_WORKER_ID: '3'" in workers[3].metadata["tpu-env"]
    managed = ok(send(cloud, "POST", f"{GROUPS}/a/listManagedInstances"))["managedInstances"]
    assert [(vm["name"], vm["instanceStatus"]) for vm in managed] == [(name, "RUNNING") for name in names]


def test_a_group_waits_for_quota_and_capacity_and_says_why(cloud, clock, definitions):
    def cause():
        clock.advance(1000)
        return group_status(cloud)["bulkInstanceOperation"]["lastProgressCheck"]["error"]["errors"][0]["code"]

    cloud.configure(compute_chip_quota=8)
    cloud.stockout(ZONE)
    insert_group(cloud)
    assert cause() == "QUOTA_EXCEEDED"
    cloud.configure(compute_chip_quota=16)
    assert cause() == "ZONE_RESOURCE_POOL_EXHAUSTED"
    cloud.restock(ZONE)
    clock.advance(100)
    assert states(cloud) == {"a": "ACTIVE"}


@pytest.mark.parametrize(
    "changes",
    [{"targetSize": 3}, {"targetSizePolicy": None}, {"resourcePolicies": None}, {"labels": {"team": "x"}}],
)
def test_a_group_that_is_not_a_whole_slice_is_refused(cloud, definitions, changes):
    assert insert_group(cloud, **changes).status == 400


def test_a_stockout_fails_a_single_instance(cloud, clock):
    cloud.stockout(ZONE)
    inserted = insert_instance(cloud)
    clock.advance(10)
    assert poll(cloud, inserted)["error"]["errors"][0]["code"] == "ZONE_RESOURCE_POOL_EXHAUSTED"
    assert not cloud.resources()


def test_a_flex_start_instance_waits_runs_and_deletes_itself(cloud, clock):
    cloud.stockout(ZONE)
    inserted = insert_instance(cloud, scheduling=FLEX, params={"requestValidForDuration": {"seconds": 90}})
    clock.advance(80)
    assert states(cloud) == {"a": "PENDING"}
    cloud.restock(ZONE)
    clock.advance(699)
    assert "error" not in poll(cloud, inserted) and states(cloud) == {"a": "RUNNING"}
    clock.advance(51)
    assert not cloud.resources()


@pytest.mark.parametrize(("action", "left"), [("STOP", {"a": "TERMINATED"}), ("DELETE", {})])
def test_a_preempted_instance_follows_its_termination_action(cloud, clock, action, left):
    insert_instance(cloud, scheduling=SPOT | {"instanceTerminationAction": action})
    clock.advance(100)
    cloud.preempt(ZONE, "a")
    clock.advance(50)
    assert states(cloud) == left


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"scheduling": {}}, "onHostMaintenance"),
        ({"scheduling": SPOT | {"automaticRestart": True}}, "restart"),
        ({"scheduling": FLEX | {"maxRunDuration": {"seconds": 604801}}}, "7 days"),
        ({"scheduling": FLEX | {"provisioningModel": "RESERVATION_BOUND"}}, "reservation is required"),
        ({"machineType": "ct6e-standard-4t"}, "URL"),
        ({"machineType": f"zones/{ZONE}/machineTypes/ct5lp-hightpu-4t"}, "does not exist"),
        ({"disks": [{"boot": True, "initializeParams": {"sourceImage": IMAGE + "x"}}]}, "was not found"),
        (
            {"disks": [{"boot": True, "initializeParams": {"sourceImage": IMAGE, "diskType": "pd-ssd"}}]},
            "pd-ssd",
        ),
    ],
)
def test_an_instance_that_google_would_refuse_is_not_made(cloud, changes, complaint):
    assert complaint in refusal(insert_instance(cloud, **changes))
    assert not cloud.resources()


def test_guest_attributes_have_to_be_enabled(cloud, clock):
    insert_instance(cloud, metadata={"items": [{"key": "enable-guest-attributes", "value": "TRUE"}]})
    cloud.plant(ZONE, "b", api="compute")
    for name in "ab":
        cloud.set_guest_attribute(cloud.workers(ZONE, name)[0], "boot/stage", "mount")
    replies = [
        send(cloud, "GET", f"{INSTANCES}/{n}/getGuestAttributes", variableKey="boot/stage") for n in "ab"
    ]
    assert (ok(replies[0])["variableValue"], replies[1].status) == ("mount", 404)


def test_600_policies_take_two_pages_among_empty_and_unreachable_scopes(cloud):
    path = f"{COMPUTE}/aggregated/resourcePolicies"
    for number in range(600):
        cloud.plant_policy(REGION, f"p{number}")
    cloud.set_unreachable("us-west4")
    first = ok(send(cloud, "GET", path))
    last = ok(send(cloud, "GET", path, pageToken=first["nextPageToken"]))
    assert [len(page["items"][f"regions/{REGION}"]["resourcePolicies"]) for page in (first, last)] == [
        500,
        100,
    ]
    assert first["items"]["regions/europe-west4"]["warning"]["code"] == "NO_RESULTS_ON_PAGE"
    assert first["unreachables"] == ["regions/us-west4"]
    cloud.configure(empty_first_page=True, list_empty_scopes=False, unreachable_zones=())
    assert ok(send(cloud, "GET", path)).keys() == {"kind", "nextPageToken"}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("labels.team=x", "a"),
        ('labels.team != "x"', "bc"),
        ("labels.team:*", "ab"),
        ('name eq "[bc]"', "bc"),
        ("(labels.team:*) AND (name = b)", "b"),
        ("name=a OR name=c", "ac"),
    ],
)
def test_a_filter_narrows_a_listing(cloud, text, names):
    for name, labels in {"a": {"team": "x"}, "b": {"team": "y"}, "c": {}}.items():
        cloud.plant(ZONE, name, labels, api="compute")
    assert "".join(vm["name"] for vm in ok(send(cloud, "GET", INSTANCES, filter=text))["items"]) == names


@pytest.mark.parametrize("text", ["name", "(name=a", "name=a)", "name eq '['", "name=a name eq b"])
def test_a_bad_filter_is_refused(cloud, text):
    assert send(cloud, "GET", INSTANCES, filter=text).status == 400
