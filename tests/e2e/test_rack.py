"""The emulated hosts themselves."""

import errno
import socket
from pathlib import Path

import pytest

from tests.support.hosts import NETWORK, Rack

pytestmark = pytest.mark.root

ADDRESS = "10.77.0.2"


def answers():
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((ADDRESS, 6818)) == errno.ECONNREFUSED


def test_a_host_that_is_off_leaves_its_address_to_the_next(tmp_path, own_hosts):
    own_hosts(NETWORK)
    with Rack(tmp_path) as rack:
        host = rack.host("old", ADDRESS)
        assert answers()
        # A connection that is still closing keeps the namespace in the same way.
        with Path(f"/proc/{host._init}/ns/net").open():
            host.power_off()
            assert not answers()
