"""Batches, retries and paging, on the wire."""

import email
import json
import logging
from email.utils import formatdate

import pytest
import requests
import responses

from slurm_tpu.config.schema import CloudConfig
from slurm_tpu.core.faults import Cause
from slurm_tpu.gcp.client import Client
from slurm_tpu.gcp.discovery import Request
from slurm_tpu.gcp.retry import INTERACTIVE, ONCE
from slurm_tpu.gcp.transport import CONNECTIONS, Transport
from tests.support.create_requests import SleeplessClock

ROOT = "http://127.0.0.1:9"
ERROR = {"error": {"message": "no"}}


@pytest.fixture
def wire():
    with responses.RequestsMock() as mock:
        yield mock


def client(retry=ONCE, trace=False):
    transport = Transport(CloudConfig(credentials="anonymous", endpoint=ROOT))
    return Client(transport, f"{ROOT}/batch", SleeplessClock(), retry, trace)


def posts(names):
    return {name: Request("POST", f"{ROOT}/{name}", b"{}") for name in names}


def serve_batches(wire, answer=lambda name: (200, {"name": name})):
    """Replies in reverse order, leaving out a part whose answer is None. Returns the batches it gets."""
    batches = []

    def reply(request):
        header = f"Content-Type: {request.headers['content-type']}\n\n".encode()
        parts = email.message_from_bytes(header + request.body).get_payload()
        names = {part["Content-ID"][1:]: part.get_payload().split()[1][1:] for part in parts}
        batches.append(list(names.values()))
        body = "".join(
            f"--b\r\nContent-ID: <response-{key}\r\n\r\nHTTP/1.1 {said[0]} X\r\n\r\n{json.dumps(said[1])}\r\n"
            for key, name in reversed(names.items())
            if (said := answer(name))
        )
        return 200, {}, body + "--b--"

    wire.add_callback("POST", f"{ROOT}/batch", reply, content_type="multipart/mixed; boundary=b")
    return batches


def test_each_request_gets_its_own_result_from_batches_of_a_hundred(wire):
    batches, names = serve_batches(wire), [f"n{number}" for number in range(250)]
    assert client().call(posts(names)) == {name: {"name": name} for name in names}
    assert sorted(map(len, batches)) == [50, 100, 100]


def test_a_missing_part_is_unknown_and_the_rest_are_kept(wire):
    serve_batches(wire, lambda name: None if name == "b" else (200, {}))
    results = client().call(posts("abc"))
    assert (results["a"], results["b"].cause, results["c"]) == ({}, Cause.UNKNOWN, {})


def test_only_the_parts_that_failed_for_a_passing_reason_are_sent_again(wire):
    statuses = {"a": [200], "b": [503, 200], "c": [400], "d": [429, 200]}
    batches = serve_batches(wire, lambda name: (statuses[name].pop(0), ERROR))
    client(INTERACTIVE).call(posts("abcd"))
    assert batches == [list("abcd"), list("bd")]


@pytest.mark.parametrize("status", [302, 400, 403, 404, 501])
def test_a_refused_batch_endpoint_is_replaced_by_single_calls_for_five_minutes(wire, status):
    batch, ours = wire.post(f"{ROOT}/batch", status=status), client()
    for name in "ab":
        wire.post(f"{ROOT}/{name}", json={"name": name})
    for _ in range(2):
        assert ours.call(posts("ab")) == {"a": {"name": "a"}, "b": {"name": "b"}}
    assert batch.call_count == 1
    ours.clock.sleep(300)
    ours.call(posts("ab"))
    assert batch.call_count == 2


@pytest.mark.parametrize("reply", [{"status": 503}, {"body": requests.ConnectionError()}, {"body": "<html>"}])
def test_a_batch_that_may_have_been_done_is_not_sent_again_singly(wire, reply):
    wire.post(f"{ROOT}/batch", **reply)
    assert {fault.cause for fault in client().call(posts("ab")).values()} == {Cause.UNKNOWN}
    assert len(wire.calls) == 1


@pytest.mark.parametrize("retry_after", ["30", formatdate(SleeplessClock().time() + 30, usegmt=True)])
def test_retry_after_is_obeyed(wire, retry_after):
    wire.post(f"{ROOT}/a", status=429, json=ERROR, headers={"Retry-After": retry_after})
    wire.post(f"{ROOT}/a", json={})
    ours = client(INTERACTIVE)
    assert ours.call(posts("a")) == {"a": {}}
    assert ours.clock.time() == SleeplessClock().time() + 30


def test_retries_back_off_and_end_at_the_deadline(wire):
    wire.post(f"{ROOT}/a", status=503)
    ours = client(INTERACTIVE)
    assert ours.call(posts("a"))["a"].cause is Cause.UNKNOWN
    assert ours.clock.time() < SleeplessClock().time() + INTERACTIVE.within
    assert 5 < len(wire.calls) < 12


@pytest.mark.parametrize(("status", "body"), [(404, "<html>"), (200, "<html>"), (200, "[]"), (200, "")])
def test_a_reply_that_is_not_the_apis_is_neither_gone_nor_empty(wire, status, body):
    wire.post(f"{ROOT}/a", status=status, body=body)
    assert client().call(posts("a"))["a"].cause is Cause.UNKNOWN


def test_a_redirect_is_not_followed(wire):
    wire.post(f"{ROOT}/a", status=307, headers={"Location": f"{ROOT}/elsewhere"})
    assert client().call(posts("a"))["a"].cause is Cause.UNKNOWN
    assert len(wire.calls) == 1


def test_a_dead_endpoint_is_not_waited_for_once_for_each_request(wire):
    wire.post(f"{ROOT}/a", body=requests.Timeout("timed out"))
    results = client().call(dict.fromkeys(range(500), posts("a")["a"]), batch=False)
    assert {fault.cause for fault in results.values()} == {Cause.UNKNOWN}
    assert len(wire.calls) <= 2 * CONNECTIONS


def listed(wire, *pages):
    for page in pages:
        wire.get(f"{ROOT}/list", json=page, status=503 if page is ERROR else 200)
    return client().pages({0: lambda pageToken: Request("GET", f"{ROOT}/list?token={pageToken}", None)})[0]


def test_a_listing_goes_on_past_an_empty_page(wire):
    found = listed(wire, {"items": [1], "nextPageToken": "a"}, {"nextPageToken": "b"}, {"items": [2]})
    assert (found.items("items"), found.fault) == ([1, 2], None)
    assert [call.request.params["token"] for call in wire.calls] == ["None", "a", "b"]


@pytest.mark.parametrize("second", [ERROR, {"nextPageToken": "a"}])
def test_a_listing_that_fails_or_loops_is_incomplete(wire, second):
    assert listed(wire, {"nextPageToken": "a"}, second).fault.cause is Cause.UNKNOWN


def test_a_trace_shows_request_and_reply_without_instance_metadata(wire, caplog):
    caplog.set_level(logging.DEBUG)
    wire.post(f"{ROOT}/a", json={"metadata": {"verb": "create", "target": "n"}})
    client(trace=True).one(Request("POST", f"{ROOT}/a", b'{"id": "n", "metadata": {"verb": "secret"}}'))
    assert f"POST {ROOT}/a {{'id': 'n'" in caplog.text
    assert "create" in caplog.text
    assert "secret" not in caplog.text


@pytest.mark.parametrize(
    ("retry_after", "seconds"),
    [
        ("86400", 120),
        ("9" * 400, 120),
        ("Fri, 01 Jan 2100 00:00:00 GMT", 120),
        ("-5", 0),
        ("Fri, 01 Jan 99999999999999999999 00:00:00 GMT", None),
        ("soon", None),
    ],
)
def test_retry_after_is_capped(wire, retry_after, seconds):
    wire.post(f"{ROOT}/a", status=429, json=ERROR, headers={"Retry-After": retry_after})
    assert client().call(posts("a"))["a"].retry_after == seconds


@pytest.mark.parametrize("half", [rb"\ud800", rb"\uDFFF", b"\xed\xa0\x80"])
def test_a_lone_surrogate_anywhere_in_a_reply_is_replaced_and_a_whole_pair_is_kept(wire, half):
    wire.post(f"{ROOT}/a", body=rb'{"labels": {"%s": ["%s", "\ud83d\ude00"]}}' % (half, half))
    wire.post(f"{ROOT}/b", status=400, body=b'{"error": {"message": "no %s"}}' % half)
    results = client().call(posts("ab"), batch=False)
    ((key, (value, pair)),) = results["a"]["labels"].items()
    assert f"{key}{value}{results['b']}".isprintable()
    assert pair == "\N{GRINNING FACE}"


def test_a_listing_whose_tokens_never_end_stops_at_its_deadline(wire):
    ours = client()

    def page(_):
        ours.clock.advance(1)
        return 200, {}, json.dumps({"nextPageToken": str(ours.clock.time())})

    wire.add_callback("GET", f"{ROOT}/list", page)
    found = ours.pages({0: lambda pageToken: Request("GET", f"{ROOT}/list", None)})[0]
    assert (len(found.pages), str(found.fault)) == (60, "no answer: the listing did not end in 1m")
