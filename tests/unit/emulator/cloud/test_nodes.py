import pytest

from tests.support.emulator import PARENT, ZONE, create_node, node_body, ok, poll, refusal, send, states

NODES = f"v2/{PARENT}/nodes"


def test_a_node_comes_and_goes_with_its_workers(cloud, clock, machines):
    created = create_node(cloud, "a", labels={"team": "x"}, metadata={"startup-script": "true"})
    clock.advance(99)
    assert "done" not in poll(cloud, created)
    assert "networkEndpoints" not in ok(send(cloud, "GET", f"{NODES}/a"))
    clock.advance(1)
    node = poll(cloud, created)["response"]
    addresses = [endpoint["ipAddress"] for endpoint in node["networkEndpoints"]]
    assert [machines.up[address].number for address in addresses] == [0, 1, 2, 3]
    assert addresses != sorted(addresses)
    worker = machines.up[addresses[2]]
    assert (worker.labels, worker.metadata["startup-script"]) == ({"team": "x"}, "true")
    assert "WORKER_ID: '2'" in worker.metadata["tpu-env"].splitlines()
    assert [
        each.split(":")[2] for each in worker.metadata["worker-network-endpoints"].split(",")
    ] == addresses

    deleted = send(cloud, "DELETE", f"{NODES}/a")
    assert not machines.up
    assert create_node(cloud, "a").status == 409
    clock.advance(50)
    assert poll(cloud, deleted)["done"]
    assert cloud.resources() == []
    assert [(each.name, each.state) for each in cloud.deletions()] == [("a", "READY")]
    create_node(cloud, "b")
    assert set(cloud.slices()[0].addresses) == set(addresses)


def test_workers_can_run_while_the_node_says_creating(cloud, clock, machines):
    cloud.configure(boot_lead_seconds=30)
    create_node(cloud, "a")
    clock.advance(70)
    assert (states(cloud), len(machines.up)) == ({"a": "CREATING"}, 4)


def test_a_stockout_is_accepted_and_then_fails_its_operation(cloud, clock):
    cloud.stockout(ZONE, times=1)
    first, _ = create_node(cloud, "a"), create_node(cloud, "b")
    assert states(cloud) == {"a": "CREATING", "b": "CREATING"}
    clock.advance(100)
    error = poll(cloud, first)["error"]
    assert error["code"] == 8 and "no more capacity in the zone" in error["message"]
    assert states(cloud) == {"b": "READY"}


def test_chip_quota_comes_back_only_when_a_node_is_gone(cloud, clock):
    cloud.configure(tpu_chip_quota=16)
    ok(create_node(cloud, "a"))
    send(cloud, "DELETE", f"{NODES}/a")
    assert "ForTPUAPI' has been exceeded. Limit: 16" in refusal(create_node(cloud, "b"))
    clock.advance(50)
    ok(create_node(cloud, "b"))


def test_creates_are_throttled_over_a_sliding_minute(cloud, clock):
    cloud.configure(creates_per_minute=1)
    ok(create_node(cloud, "a"))
    clock.advance(59)
    assert "CreateNode requests per minute" in refusal(create_node(cloud, "b"))
    clock.advance(1)
    ok(create_node(cloud, "b"))
    assert cloud.counts().throttled == 1


def test_deleting_a_creating_node_is_refused_or_ends_its_create(cloud, clock, machines):
    created = create_node(cloud, "a")
    cloud.configure(delete_while_creating=False)
    assert send(cloud, "DELETE", f"{NODES}/a").status == 409
    cloud.configure(delete_while_creating=True)
    ok(send(cloud, "DELETE", f"{NODES}/a"))
    clock.advance(1000)
    assert "error" in poll(cloud, created)
    assert not machines.up and not cloud.resources()


def test_a_preempted_node_stays_listed_and_cannot_start(cloud, clock, machines):
    create_node(cloud, "a", "v6e-4")
    clock.advance(100)
    cloud.preempt(ZONE, "a")
    assert states(cloud) == {"a": "PREEMPTED"} and not machines.up
    assert send(cloud, "POST", f"{NODES}/a:start", {}).json()["error"]["status"] == "FAILED_PRECONDITION"


def test_preemption_while_creating_fails_the_operation(cloud):
    created = create_node(cloud, "a")
    cloud.preempt(ZONE, "a")
    error = poll(cloud, created)["error"]
    assert error["code"] == 3 and "while in state PREEMPTED" in error["message"]


def test_only_a_single_host_stops_and_starts(cloud, clock, machines):
    cloud.plant(ZONE, "pod", accelerator="v6e-16")
    cloud.plant(ZONE, "one", boot=True)
    assert send(cloud, "POST", f"{NODES}/pod:stop", {}).status == 400
    ok(send(cloud, "POST", f"{NODES}/one:stop", {}))
    clock.advance(1)
    assert states(cloud)["one"] == "STOPPED" and not machines.up
    ok(send(cloud, "POST", f"{NODES}/one:start", {}))
    clock.advance(1)
    assert states(cloud)["one"] == "READY" and len(machines.up) == 1


def test_a_later_boot_may_lack_the_startup_script(cloud, clock):
    cloud.configure(startup_script_on_every_boot=False)
    create_node(cloud, "a", metadata={"startup-script": "true"})
    clock.advance(100)
    assert "startup-script" in cloud.workers(ZONE, "a")[0].metadata
    cloud.repair(ZONE, "a", 0)
    assert "startup-script" not in cloud.workers(ZONE, "a")[0].metadata


def test_each_network_adds_an_endpoint_to_each_worker(cloud, clock):
    create_node(cloud, "a", networkConfigs=[{"network": "a"}, {"network": "b"}])
    clock.advance(100)
    addresses = [each["ipAddress"] for each in ok(send(cloud, "GET", f"{NODES}/a"))["networkEndpoints"]]
    assert tuple(addresses[::2]) == cloud.slices()[0].addresses
    assert len(set(addresses)) == 8


def test_guest_attributes_come_in_worker_order(cloud):
    cloud.plant(ZONE, "a", accelerator="v6e-16")
    cloud.set_guest_attribute(cloud.workers(ZONE, "a")[1], "boot/stage", "mount")
    reply = ok(send(cloud, "POST", f"{NODES}/a:getGuestAttributes", {"queryPath": "boot/"}))
    entry = {"namespace": "boot", "key": "stage", "value": "mount"}
    assert [each.get("queryValue") for each in reply["guestAttributes"]] == [
        None,
        {"items": [entry]},
        None,
        None,
    ]


@pytest.mark.parametrize(
    ("body", "query", "complaint"),
    [
        (node_body(colour="red"), {}, 'Unknown name "colour"'),
        (node_body(schedulingConfig={"reservationName": "r"}), {}, 'Unknown name "reservationName"'),
        (node_body(), {"requestId": "x"}, 'Unknown name "requestId"'),
        (node_body(labels={"n": 1}), {}, "Node.labels.n"),
        (node_body(labels={"Team": "x"}), {}, "Invalid label"),
        (node_body(metadata={"k": "x" * 262145}), {}, "too large"),
        (node_body(schedulingConfig={"spot": True, "reserved": True}), {}, "At most one"),
        (node_body(acceleratorConfig={"type": "V6E", "topology": "4x4"}), {}, "Exactly one"),
        (node_body("v6e-12"), {}, "was not found in zone"),
        (node_body("tpu7x-8"), {}, "was not found in zone"),
        (node_body(runtimeVersion=None), {}, "runtime_version"),
        (node_body(), {"nodeId": "Big_one"}, "RFC 1035"),
        (node_body(), {"fields": "nodes"}, "Invalid field selection"),
        ([], {}, "Invalid value"),
    ],
)
def test_a_create_that_google_would_refuse_makes_nothing(cloud, body, query, complaint):
    response = send(cloud, "POST", NODES, body, **{"nodeId": "a", **query})
    assert response.status == 400 and complaint in refusal(response)
    assert not cloud.resources()


def test_a_listing_is_paged_and_trimmed(cloud):
    cloud.configure(page_size=2)
    for name in "cab":
        cloud.plant(ZONE, name, {"team": "x", "other": "y"})
    cloud.plant("us-east5-b", "elsewhere")
    first = ok(send(cloud, "GET", NODES, fields="nodes(name,labels/team),nextPageToken"))
    assert first["nodes"] == [{"name": f"{PARENT}/nodes/{name}", "labels": {"team": "x"}} for name in "ab"]
    last = ok(send(cloud, "GET", NODES, pageToken=first["nextPageToken"]))
    assert [node["name"] for node in last["nodes"]] == [f"{PARENT}/nodes/c"] and "nextPageToken" not in last


def test_an_unreachable_zone_lists_as_empty_but_says_so(cloud):
    cloud.plant(ZONE, "a")
    cloud.set_unreachable(ZONE)
    assert ok(send(cloud, "GET", NODES)) == {"unreachable": [ZONE]}
    assert ok(send(cloud, "GET", "v2/projects/lab/locations/-/nodes")) == {"unreachable": [ZONE]}
    assert send(cloud, "GET", f"{NODES}/a").status == 503
