"""Google's own generated client, which shares nothing with ours, against the emulator."""

import pytest
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import tpu_v2
from google.cloud.tpu_v2.services.tpu.transports import TpuRestTransport

from slurm_tpu.emulator.cloud import Cloud, Server, Settings
from tests.support.emulator import PARENT, ZONE

INSTANT = Settings(create_seconds=0, delete_seconds=0, stockout_seconds=0, queue_seconds=0, page_size=1)


@pytest.fixture
def cloud():
    return Cloud(INSTANT)


@pytest.fixture
def client(cloud):
    with Server(cloud) as server:
        transport = TpuRestTransport(host=server.url, credentials=AnonymousCredentials())
        with tpu_v2.TpuClient(transport=transport) as client:
            yield client


@pytest.fixture
def node():
    config = tpu_v2.AcceleratorConfig(type_=tpu_v2.AcceleratorConfig.Type.V6E, topology="4x4")
    return tpu_v2.Node(accelerator_config=config, runtime_version="v2-alpha-tpuv6e", labels={"team": "x"})


def test_it_creates_gets_lists_and_deletes_nodes(cloud, client, node):
    for name in "ab":
        created = client.create_node(parent=PARENT, node_id=name, node=node).result(30)
    assert created.state == tpu_v2.Node.State.READY
    assert (created.accelerator_type, len(created.network_endpoints)) == ("v6e-16", 4)
    assert client.get_node(name=created.name) == created
    assert [each.name for each in client.list_nodes(parent=PARENT)] == [f"{PARENT}/nodes/{n}" for n in "ab"]
    with pytest.raises(exceptions.Conflict):
        client.create_node(parent=PARENT, node_id="b", node=node)
    client.delete_node(name=created.name).result(30)
    with pytest.raises(exceptions.NotFound):
        client.get_node(name=created.name)


def test_it_reads_a_stockout_from_the_operation(cloud, client, node):
    cloud.stockout(ZONE)
    with pytest.raises(exceptions.ResourceExhausted, match="no more capacity"):
        client.create_node(parent=PARENT, node_id="a", node=node).result(30)


def test_it_queues_a_request_and_deletes_it_by_force(cloud, client, node):
    request = {"tpu": {"node_spec": [{"parent": PARENT, "node_id": "a", "node": node}]}, "spot": {}}
    operation = client.create_queued_resource(parent=PARENT, queued_resource_id="a", queued_resource=request)
    name = operation.result(30).name
    assert client.get_queued_resource(name=name).state.state == tpu_v2.QueuedResourceState.State.ACTIVE
    client.delete_queued_resource(request={"name": name, "force": True}).result(30)
    assert not cloud.resources()


def test_a_field_mask_in_the_header_trims_a_listing(client, node):
    client.create_node(parent=PARENT, node_id="a", node=node).result(timeout=30)
    (listed,) = client.list_nodes(parent=PARENT, metadata=[("x-goog-fieldmask", "nodes.name,nodes.state")])
    assert (listed.state.name, listed.runtime_version) == ("READY", "")
