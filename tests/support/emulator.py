"""Driving the emulated cloud from tests, with no sockets and no waiting."""

import io
import json
from urllib.parse import urlencode

import requests
import urllib3

from slurm_tpu.emulator.cloud import ReplyLost


class ManualClock:
    """A clock for `Cloud` that moves only when told to."""

    def __init__(self, now=1_800_000_000.0):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


class RecordingMachines:
    """Remembers which workers are up, and objects to a double boot or a shared address."""

    def __init__(self):
        self.up, self.warned, self.shutting_down = {}, [], []

    def boot(self, workers):
        for worker in workers:
            assert worker.address not in self.up
            self.up[worker.address] = worker

    def halt(self, workers):
        for worker in workers:
            assert self.up.pop(worker.address) == worker

    def give_notice(self, workers):
        self.warned += [worker.number for worker in workers]

    def shut_down(self, workers):
        self.shutting_down += [worker.number for worker in workers]


class CloudAdapter(requests.adapters.HTTPAdapter):
    """`session.mount("http://", CloudAdapter(cloud))` sends a session's requests straight to the cloud."""

    def __init__(self, cloud):
        super().__init__()
        self.cloud = cloud

    def send(self, request, **_):
        body = request.body.encode() if isinstance(request.body, str) else request.body or b""
        try:
            status, headers, content = self.cloud.handle(request.method, request.url, request.headers, body)
        except ReplyLost as error:
            raise requests.ConnectionError(error, request=request) from error
        raw = urllib3.HTTPResponse(io.BytesIO(content), headers, status, preload_content=False)
        return self.build_response(request, raw)


def send(cloud, verb, path, body=None, **query):
    """One JSON request, made by hand."""
    content = b"" if body is None else json.dumps(body).encode()
    return cloud.handle(verb, f"/{path}?{urlencode(query)}", {}, content)


ZONE, REGION = "us-east5-a", "us-east5"
PARENT = f"projects/lab/locations/{ZONE}"
COMPUTE = "compute/v1/projects/lab"


def ok(response):
    assert response.status == 200, response.body
    return response.json()


def refusal(response):
    return f"{response.status} {response.json()['error']['message']}"


def states(cloud):
    return {each.name: each.state for each in cloud.slices()}


def node_body(accelerator="v6e-16", **fields):
    return {"acceleratorType": accelerator, "runtimeVersion": "v2-alpha-tpuv6e", **fields}


def create_node(cloud, name, accelerator="v6e-16", **fields):
    return send(cloud, "POST", f"v2/{PARENT}/nodes", node_body(accelerator, **fields), nodeId=name)


def queue_node(cloud, name, version="v2", query=None, **fields):
    body = {"tpu": {"nodeSpec": [{"parent": PARENT, "nodeId": name, "node": node_body()}]}, **fields}
    path = f"{version}/{PARENT}/queuedResources"
    return send(cloud, "POST", path, body, queuedResourceId=name, **query or {})


def poll(cloud, response):
    """The present state of the operation that a call to either API returned."""
    operation = ok(response)
    path = operation.get("selfLink", "").partition(".com/")[2] or f"v2/{operation['name']}"
    return ok(send(cloud, "GET", path))
