from uuid import uuid4

from tests.support.emulator import PARENT, ZONE, ok, poll, queue_node, refusal, send, states

REQUEST = f"v2/{PARENT}/queuedResources/a"


def state(cloud):
    return ok(send(cloud, "GET", REQUEST))["state"]["state"]


def test_a_request_waits_out_a_stockout_and_is_deleted_only_when_it_may_be(cloud, clock, machines):
    cloud.stockout(ZONE)
    created = queue_node(cloud, "a")
    assert "not supported when state is CREATING" in refusal(send(cloud, "DELETE", REQUEST))
    clock.advance(1000)
    assert poll(cloud, created)["done"] and state(cloud) == "WAITING_FOR_RESOURCES"
    cloud.restock(ZONE)
    assert "when state is PROVISIONING" in refusal(send(cloud, "DELETE", REQUEST, force="true"))
    clock.advance(100)
    assert state(cloud) == "ACTIVE" and len(machines.up) == 4
    assert "when state is ACTIVE" in refusal(send(cloud, "DELETE", REQUEST))
    deleted = send(cloud, "DELETE", REQUEST, force="true")
    clock.advance(50)
    assert poll(cloud, deleted)["done"] and not cloud.resources() and not machines.up


def test_a_cancelled_request_is_never_filled(cloud, clock):
    cloud.stockout(ZONE)
    queue_node(cloud, "a")
    clock.advance(1)
    ok(send(cloud, "DELETE", REQUEST))
    cloud.restock(ZONE)
    clock.advance(1000)
    assert not cloud.resources()


def test_an_expired_request_fails_and_still_holds_its_quota(cloud, clock):
    cloud.configure(queued_resource_quota=1)
    cloud.stockout(ZONE)
    queue_node(cloud, "a", queueingPolicy={"validUntilDuration": "60s"})
    clock.advance(60)
    cloud.restock(ZONE)
    assert "expired" in ok(send(cloud, "GET", REQUEST))["state"]["failedData"]["error"]["message"]
    assert "QueuedResourcePerProjectPerZone" in refusal(queue_node(cloud, "b"))


def test_preemption_suspends_the_request_and_removes_its_node(cloud, clock):
    queue_node(cloud, "a", spot={})
    clock.advance(101)
    cloud.preempt(ZONE, "a")
    assert (state(cloud), states(cloud)) == ("SUSPENDING", {"a": "PREEMPTED"})
    clock.advance(50)
    assert state(cloud) == "SUSPENDED"
    assert [each.kind for each in cloud.resources()] == ["queuedResource"]


def test_flex_start_is_v2alpha1_only_and_ends_after_its_run(cloud, clock):
    flex = {"provisioningModel": "FLEX_START", "runDuration": {"maxRunDuration": "600s"}}
    assert queue_node(cloud, "a", **flex).status == 400
    ok(queue_node(cloud, "a", "v2alpha1", **flex))
    clock.advance(700)
    assert state(cloud) == "ACTIVE" and "runDuration" not in ok(send(cloud, "GET", REQUEST))
    clock.advance(51)
    assert state(cloud) == "SUSPENDED"


def test_a_repeated_request_id_gets_the_first_operation(cloud):
    query = {"requestId": str(uuid4())}
    assert ok(queue_node(cloud, "a", query=query))["name"] == ok(queue_node(cloud, "a", query=query))["name"]
    assert queue_node(cloud, "a", query={"requestId": str(uuid4())}).status == 409
    assert queue_node(cloud, "b", query={"requestId": "mine"}).status == 400


def test_a_request_can_fail_after_its_operation_succeeded(cloud, clock):
    cloud.fail(
        "queuedResources.create", mode="provisioning", message="You have reached IN_USE_ADDRESSES limit"
    )
    created = queue_node(cloud, "a")
    clock.advance(100)
    assert "error" not in poll(cloud, created) and states(cloud) == {"a": "FAILED"}
