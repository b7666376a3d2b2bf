"""Credentials: where they come from, and where they may go."""

import json
import logging
import threading

import google.auth
import pytest
import requests
import responses
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import DefaultCredentialsError, RefreshError, TransportError

from slurm_tpu.config.schema import CloudConfig
from slurm_tpu.core.cloud import Location
from slurm_tpu.core.faults import Cause
from slurm_tpu.gcp.backend import Focus
from slurm_tpu.gcp.cloud import connect

LOCATION = Location("tpu", "us-east5-a")
NODES = "127.0.0.1:9/v2/projects/p/locations/us-east5-a/nodes"
TOKEN_URL = "https://oauth2.googleapis.com/token"


@pytest.fixture
def wire():
    with responses.RequestsMock() as mock:
        yield mock


@pytest.fixture
def key(tmp_path):
    path = tmp_path / "key.json"
    fields = {"client_id": "id", "client_secret": "secret-client", "refresh_token": "secret-refresh"}
    path.write_text(json.dumps({"type": "authorized_user", **fields}))
    return path


def cloud(credentials, scheme="https"):
    # Unvalidated, since the transport must be safe by itself.
    config = CloudConfig.model_construct(credentials=str(credentials), endpoint=f"{scheme}://127.0.0.1:9")
    return connect("p", config, trace=True, session=requests.Session())


def fault_of(cloud):
    return cloud.list([LOCATION], focus={LOCATION: Focus(())}).unreadable.get(LOCATION)


def grant(wire, token="secret-token"):
    return wire.post(TOKEN_URL, json={"access_token": token, "expires_in": 3600})


def test_one_token_serves_many_requests_and_no_log_shows_it(wire, key, caplog):
    caplog.set_level(logging.DEBUG)
    tokens, ours = grant(wire), cloud(key)
    wire.get(f"https://{NODES}", status=400, json={"error": {"message": "got Bearer secret-token"}})
    faults = [fault_of(ours), fault_of(ours)]
    assert tokens.call_count == 1
    assert wire.calls[-1].request.headers["authorization"] == "Bearer secret-token"
    assert "got Bearer" in caplog.text
    assert "secret" not in f"{caplog.text} {faults}"


def test_a_revoked_token_is_replaced(wire, key):
    grant(wire, "old")
    grant(wire, "new")
    wire.get(f"https://{NODES}", status=401)
    wire.get(f"https://{NODES}", json={})
    assert fault_of(cloud(key)) is None
    assert wire.calls[-1].request.headers["authorization"] == "Bearer new"


def test_credentials_never_go_over_plain_http(wire, key):
    wire.get(f"http://{NODES}", json={})
    assert fault_of(cloud(key, "http")) is None
    assert ["authorization" in call.request.headers for call in wire.calls] == [False]


def test_a_loopback_endpoint_ignores_proxies_and_netrc_but_not_certificates(wire, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password mine")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "site.pem")
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:10")
    wire.get(f"http://{NODES}", json={})
    assert fault_of(cloud("anonymous", "http")) is None
    assert "authorization" not in wire.calls[0].request.headers
    assert not wire.calls[0].request.req_kwargs["proxies"]
    assert wire.calls[0].request.req_kwargs["verify"] == "site.pem"


@pytest.mark.parametrize(
    "content", [None, "secret", '["secret"]', '{"type": "service_account", "private_key": "secret"}']
)
def test_a_bad_key_file_is_denied_by_name_without_being_quoted(wire, tmp_path, content):
    path = tmp_path / "key.json"
    if content:
        path.write_text(content)
    fault = fault_of(cloud(path))
    assert fault.cause is Cause.DENIED
    assert str(path) in fault.message
    assert "secret" not in fault.message.replace(str(path), "")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"status": 400, "json": {"error": "invalid_grant"}}, Cause.DENIED),
        ({"body": requests.ConnectionError("down")}, Cause.UNKNOWN),
    ],
)
def test_a_failed_refresh_is_denied_unless_it_may_pass(wire, key, reply, cause):
    wire.post(TOKEN_URL, **reply)
    assert fault_of(cloud(key)).cause is cause


def test_a_metadata_server_that_does_not_answer_is_no_lasting_refusal(wire, monkeypatch):
    class OnAGoogleVm(AnonymousCredentials):
        def refresh(self, request):
            raise RefreshError("no token") from TransportError("the metadata server is unavailable")

    monkeypatch.setattr(google.auth, "default", lambda **_: (OnAGoogleVm(), "my-project"))
    assert fault_of(cloud("default")).cause is Cause.UNKNOWN


def test_default_credentials_are_looked_for_only_when_needed(wire, monkeypatch):
    searches = []

    def find_none(**options):
        searches.append(options)
        raise DefaultCredentialsError("none were found")

    monkeypatch.setattr(google.auth, "default", find_none)
    ours = cloud("default")
    assert not searches
    assert fault_of(ours).cause is Cause.DENIED
    assert len(searches) == 1


def test_an_operation_is_polled_at_our_endpoint_whatever_host_its_link_names(wire):
    name = "projects/p/locations/us-east5-a/operations/o"
    wire.get(f"https://127.0.0.1:9/v2/{name}", json={"done": True})
    (progress,) = cloud("anonymous").poll([f"https://127.0.0.2:9/v2/{name}"]).values()
    assert (progress.operations, progress.fault) == ((), None)


def test_the_timeout_covers_the_search_for_a_token(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(google.auth, "default", lambda **_: released.wait())
    config = CloudConfig.model_construct(
        credentials="default", endpoint="https://127.0.0.1:9", request_timeout=1
    )
    try:
        assert str(fault_of(connect("p", config))) == "no answer: no access token came in 1s"
    finally:
        released.set()
