"""What goes wrong between a client and the API, and the rarer ways in which a request fails."""

import json

import pytest

from slurm_tpu.emulator.cloud import ReplyLost
from slurm_tpu.emulator.cloud.control import control
from tests.support.emulator import PARENT, ZONE, create_node, ok, poll, queue_node, refusal, send, states

NODES, REQUESTS = f"v2/{PARENT}/nodes", f"v2/{PARENT}/queuedResources"


def test_a_proxy_answers_with_a_page_and_the_request_does_nothing(cloud):
    cloud.fail("create", mode="proxy", status=403)
    reply = create_node(cloud, "a")
    assert (reply.status, reply.body[:15], states(cloud)) == (403, b"<!DOCTYPE html>", {})


@pytest.mark.parametrize(("mode", "made"), [("silence", {}), ("trickle", {"a": "CREATING"})])
def test_without_a_server_a_reply_that_would_take_for_ever_is_lost_at_once(cloud, mode, made):
    cloud.fail("*", zone=ZONE, mode=mode)
    with pytest.raises(ReplyLost):
        create_node(cloud, "a")
    assert states(cloud) == made


def test_endless_pages_each_have_a_new_token_that_still_works_afterwards(cloud):
    cloud.plant(ZONE, "a")
    cloud.fail("list", mode="endless_pages", times=2)
    first = ok(send(cloud, "GET", NODES))["nextPageToken"]
    second = ok(send(cloud, "GET", NODES, pageToken=first))["nextPageToken"]
    assert first != second
    assert len(ok(send(cloud, "GET", NODES, pageToken=second))["nodes"]) == 1


def test_a_lone_surrogate_and_a_long_retry_after_pass_through_the_controls(cloud):
    arguments = {"method": "create", "status": 429, "message": "no \ud800", "retry_after": 10**7}
    ok(control(cloud, "POST", "fail", json.dumps(arguments).encode()))
    reply = create_node(cloud, "a")
    assert (refusal(reply), reply.headers["Retry-After"]) == ("429 no \ud800", "10000000")


def test_a_quota_is_stated_in_cores_in_either_wording(cloud):
    cloud.configure(tpu_chip_quota=4)
    assert "Limit: 8 in zone" in refusal(create_node(cloud, "a", "v4-16"))
    cloud.configure(quota_wording="exhausted")
    (details,) = create_node(cloud, "a").json()["error"]["details"]
    assert "exhausted. Limit 4 in zone" in details["violations"][0]["description"]


def test_an_unhealthy_node_stays_ready(cloud):
    cloud.plant(ZONE, "a")
    arguments = {"zone": ZONE, "name": "a", "health": "TIMEOUT", "symptoms": ["MESH_BUILD_FAIL"]}
    ok(control(cloud, "POST", "set_health", json.dumps(arguments).encode()))
    node = ok(send(cloud, "GET", f"{NODES}/a"))
    assert (node["state"], node["health"]) == ("READY", "TIMEOUT")
    assert node["symptoms"][0]["symptomType"] == "MESH_BUILD_FAIL"


def test_a_request_that_fails_is_suspending_before_it_shows_its_error(cloud, clock):
    cloud.configure(failing_seconds=60, stockout_seconds=10)
    cloud.fail("create", mode="provisioning")
    queue_node(cloud, "a")
    seen = []
    for seconds in (5, 10, 60):
        clock.advance(seconds)
        seen.append(ok(send(cloud, "GET", f"{REQUESTS}/a"))["state"])
    assert seen[:2] == [{"state": "PROVISIONING"}, {"state": "SUSPENDING"}]
    assert (seen[2]["state"], seen[2]["failedData"]["error"]["code"]) == ("FAILED", 13)


@pytest.mark.parametrize("create", [create_node, queue_node])
def test_a_missing_entitlement_ends_the_operation_with_code_7(cloud, clock, create):
    cloud.configure(unentitled_accelerators=(f"{ZONE}/v6e",))
    reply = create(cloud, "a")
    clock.advance(60)
    assert (poll(cloud, reply)["error"]["code"], cloud.resources()) == (7, [])
