import socket

import pytest

from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.identity import identify
from slurm_tpu.worker.names import publish
from tests.support.metadata import compute_values


def test_peers_get_their_slurm_names_in_worker_order(metadata, settings):
    me = identify(metadata, settings)
    assert (me.name, me.warning) == ("pod-3-2", "")
    assert me.addresses == {f"pod-3-{i}": f"127.0.0.{n}" for i, n in enumerate([9, 7, 8, 6])}


def test_the_agents_number_serves_where_there_is_no_tpu_env(server, metadata, settings):
    del server.values["attributes/tpu-env"]
    assert identify(metadata, settings).name == "pod-3-2"


@pytest.mark.parametrize("number", ["", " ", "4", "-1", "two", "1.0"])
def test_a_blank_or_impossible_number_never_becomes_worker_0(server, metadata, settings, number):
    server.values["attributes/agent-worker-number"] = number
    server.values["attributes/tpu-env"] = f"WORKER_ID: '{number}'\nZONE: 'x'\n"
    with pytest.raises(Failure, match="not one of 0 to 3"):
        identify(metadata, settings)


def test_a_slice_of_one_host_needs_no_number(server, metadata, settings):
    server.values = {"network-interfaces/0/ip": "127.0.0.8"}
    assert identify(metadata, settings._replace(hosts=1))[:2] == ("pod-3", {"pod-3": "127.0.0.8"})


def test_another_count_of_workers_is_refused_with_both_counts(metadata, settings):
    with pytest.raises(Failure, match="lists 4 workers, but the accelerator has 8"):
        identify(metadata, settings._replace(hosts=8))


@pytest.fixture
def vm_names(monkeypatch):
    monkeypatch.setattr(socket, "gethostbyname", lambda name: f"10.0.0.1{name[-1]}")
    return ["lab-pod-3-1", "lab-pod-3-0", "lab-pod-3-2", "lab-pod-3-3"]


@pytest.mark.parametrize(("number", "warns"), [(0, True), (2, False)])
def test_on_compute_the_number_outranks_the_vms_name(server, metadata, settings, vm_names, number, warns):
    server.values = compute_values(number, vm_names, f"10.0.0.1{vm_names[number][-1]}")
    me = identify(metadata, settings)
    assert me.name == f"pod-3-{number}"
    assert list(me.addresses.values()) == ["10.0.0.11", "10.0.0.10", "10.0.0.12", "10.0.0.13"]
    assert me.warning == ("VM lab-pod-3-1 is TPU worker 0, so it joined as pod-3-0" if warns else "")


def test_a_list_of_peers_that_contradicts_the_number_is_refused(server, metadata, settings, vm_names):
    server.values = compute_values(0, vm_names, "10.0.0.10")
    with pytest.raises(Failure, match="is worker 0, but the metadata lists lab-pod-3-1 there"):
        identify(metadata, settings)


def test_new_addresses_replace_only_their_own_group(machine):
    machine.write("/etc/hosts", "127.0.0.1 localhost")
    publish(machine, "slice", {"a": "10.0.0.1"})
    publish(machine, "job", {"b": "10.0.0.2", "c": "10.0.0.3"})
    publish(machine, "job", {"b": "10.0.0.4"})
    lines = [line.split()[:2] for line in machine.read("/etc/hosts").splitlines()]
    assert lines == [["127.0.0.1", "localhost"], ["10.0.0.1", "a"], ["10.0.0.4", "b"]]
