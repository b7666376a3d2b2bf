import pytest
import requests
from googleapiclient.discovery import build
from googleapiclient.errors import HttpError
from googleapiclient.http import BatchHttpRequest
from httplib2 import Http

from slurm_tpu.emulator.cloud import Cloud, Server
from tests.support.emulator import PARENT, REGION, ZONE, ManualClock, node_body, states


@pytest.fixture
def server():
    with Server(Cloud(clock=ManualClock())) as server:
        yield server


def run_batch(url, calls):
    answers = {}
    batch = BatchHttpRequest(lambda key, reply, error: answers.update({key: error or reply}), url)
    for key, call in calls.items():
        batch.add(call, request_id=key)
    batch.execute()
    return answers


def create_all(server, names, path="batch"):
    with build("tpu", "v2", http=Http(proxy_info=None), client_options={"api_endpoint": server.url}) as tpu:
        nodes = tpu.projects().locations().nodes()
        calls = {name: nodes.create(parent=PARENT, nodeId=name, body=node_body()) for name in names}
        return run_batch(f"{server.url}/{path}", calls)


def test_a_batch_answers_each_part_out_of_order(server):
    names = [f"a-name-that-is-long-enough-to-fold-the-header-{number}" for number in range(10)]
    server.cloud.fail("nodes.create", names[3])
    answers = create_all(server, names)
    assert answers.pop(names[3]).status_code == 503
    assert all(reply["metadata"]["target"] == f"{PARENT}/nodes/{name}" for name, reply in answers.items())
    served = [call.name for call in server.cloud.calls()]
    assert served != names and sorted(served) == names
    assert (server.cloud.counts().round_trips, server.cloud.counts().api_calls) == (1, 10)


def test_a_part_missing_from_the_reply_has_still_happened(server):
    server.cloud.fail("nodes.create", "b", mode="missing_part")
    with pytest.raises(KeyError, match="b"):
        create_all(server, "ab")
    assert states(server.cloud).keys() == {"a", "b"}


def test_a_refused_batch_does_nothing(server):
    server.cloud.configure(batch_refusal=404)
    with pytest.raises(HttpError, match="404"):
        create_all(server, "a")
    assert not server.cloud.resources()


def test_each_batch_endpoint_serves_its_own_api_only(server):
    assert create_all(server, "a", "batch/compute/v1")["a"].status_code == 404
    server.cloud.plant_policy(REGION, "p")
    options = {"api_endpoint": f"{server.url}/compute/v1/"}
    with build("compute", "v1", http=Http(proxy_info=None), client_options=options) as compute:
        policies = compute.resourcePolicies()
        calls = {name: policies.delete(project="lab", region=REGION, resourcePolicy=name) for name in "pq"}
        answers = run_batch(f"{server.url}/batch/compute/v1", calls)
    assert (answers["p"]["operationType"], answers["q"].status_code) == ("delete", 404)


def test_a_lost_reply_drops_the_connection(server):
    server.cloud.fail("nodes.create", mode="lost_reply")
    with pytest.raises(requests.ConnectionError):
        requests.post(f"{server.url}/v2/{PARENT}/nodes?nodeId=a", json=node_body(), timeout=30)
    assert states(server.cloud) == {"a": "CREATING"}


def test_the_controls_work_over_http_and_count_as_no_call(server):
    for control in ("plant", "preempt"):
        assert requests.post(
            f"{server.url}/emulator/{control}", json={"zone": ZONE, "name": "a"}, timeout=30
        ).ok
    assert requests.get(f"{server.url}/emulator/slices", timeout=30).json()[0]["state"] == "PREEMPTED"
    assert requests.get(f"{server.url}/emulator/counts", timeout=30).json()["round_trips"] == 0


@pytest.mark.parametrize(
    ("control", "body", "complaint"),
    [
        ("preempt", '{"zone": "us-east5-a", "name": "a"}', "no slice a"),
        ("preempt", "{}", "zone"),
        ("stockout", '{"zone": "us-east5-a", "times": -1}', "times"),
        ("fail", '{"method": "*", "mode": "boom"}', "lost_reply"),
        ("configure", '{"latency": -1}', "0 or more"),
        ("configure", '{"speed": 1}', "no setting speed"),
        ("configure", "[]", "JSON object"),
        ("handle", "{}", "POST to"),
    ],
)
def test_a_bad_control_says_what_is_wrong(server, control, body, complaint):
    reply = requests.post(f"{server.url}/emulator/{control}", data=body, timeout=30)
    assert 400 <= reply.status_code < 500 and complaint in reply.json()["error"]["message"]
