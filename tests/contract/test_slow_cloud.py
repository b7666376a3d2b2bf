"""Replies that are slow or never come, over real sockets."""

import subprocess
import sys
import threading
from collections import Counter

import pytest

from slurm_tpu.config.schema import CloudConfig
from slurm_tpu.core.cloud import Location
from slurm_tpu.core.faults import Cause
from slurm_tpu.emulator.cloud import Cloud, Server
from slurm_tpu.gcp import late_zones
from slurm_tpu.gcp.cloud import connect
from tests.support.create_requests import PROJECT, ZONE, order

HEALTHY, OTHER = Location("tpu", ZONE), Location("tpu", "us-east5-a")
BOTH = [HEALTHY, OTHER]
NEVER = 3600


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(late_zones, "GRACE", 0.1)
    with Server(Cloud()) as server:
        yield server


def client(server, timeout=NEVER):
    return connect(
        PROJECT, CloudConfig(credentials="anonymous", endpoint=server.url, request_timeout=timeout)
    )


@pytest.mark.parametrize("mode", ["silence", "trickle"])
def test_the_timeout_covers_the_whole_of_a_request_or_a_batch(server, mode):
    server.cloud.fail("*", mode=mode, times=None)
    cloud = client(server, timeout=1)
    assert "timed out" in cloud.list([HEALTHY]).unreadable[HEALTHY].message
    assert {it.fault.cause for it in cloud.create([order(0), order(1)]).values()} == {Cause.UNKNOWN}


@pytest.mark.parametrize("api", ["tpu", "compute"])
@pytest.mark.parametrize("mode", ["silence", "trickle"])
def test_a_zone_that_does_not_answer_is_unknown_and_is_not_asked_again_meanwhile(server, api, mode):
    other, cloud = OTHER._replace(api=api), client(server)
    server.cloud.plant(ZONE, "one")
    server.cloud.fail("*", zone=other.zone, mode=mode, times=None)
    for _ in range(3):
        listing = cloud.list([other, HEALTHY], optional=[other, HEALTHY])
        assert ([it.name for it in listing.slices], listing.unreadable) == (["one"], {other: late_zones.LATE})
    asked = Counter(call.method for call in server.cloud.calls() if call.location == other.zone)
    assert max(asked.values(), default=1) == 1


@pytest.fixture
def gate(server, monkeypatch):
    """The other zone answers only while this is open."""
    gate, handle = threading.Event(), server.cloud.handle

    def held_back(method, url, *rest):
        if OTHER.zone in url:
            assert gate.wait(60)
        return handle(method, url, *rest)

    monkeypatch.setattr(server.cloud, "handle", held_back)
    server.cloud.plant(OTHER.zone, "slow")
    return gate


def open_after_the_grace(gate, monkeypatch):
    wait_for_the_prompt = late_zones._wait_for_the_prompt

    def then_open(listings):
        wait_for_the_prompt(listings)
        threading.Timer(0.2, gate.set).start()

    gate.clear()
    monkeypatch.setattr(late_zones, "_wait_for_the_prompt", then_open)


def test_a_zone_that_is_merely_slow_is_waited_for_from_then_on(server, gate, monkeypatch):
    cloud = client(server)
    assert list(cloud.list(BOTH, optional=BOTH).unreadable) == [OTHER]
    gate.set()
    assert cloud.project.late_zones.turn_out_slow()
    open_after_the_grace(gate, monkeypatch)
    for _ in range(2):
        gate.clear()
        assert [it.name for it in cloud.list(BOTH, optional=BOTH).slices] == ["slow"]


def test_a_zone_that_is_not_optional_is_waited_for(server, gate, monkeypatch):
    open_after_the_grace(gate, monkeypatch)
    assert [it.name for it in client(server).list(BOTH, optional=[HEALTHY]).slices] == ["slow"]


def test_a_listing_that_was_given_up_on_does_not_keep_the_process_alive(server):
    program = f"""
import sys
from slurm_tpu.config.schema import CloudConfig
from slurm_tpu.core.cloud import Location
from slurm_tpu.gcp.cloud import connect
config = CloudConfig(credentials="anonymous", endpoint=sys.argv[1], request_timeout={NEVER})
cloud = connect("my-project", config)
print(*(it.zone for it in cloud.list({BOTH}, optional={BOTH}).unreadable))
"""
    server.cloud.fail("*", zone=OTHER.zone, mode="silence", times=None)
    printed = subprocess.check_output([sys.executable, "-c", program, server.url], text=True, timeout=120)
    assert printed.split() == [OTHER.zone]
