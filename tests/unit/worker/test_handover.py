"""A boot that waits for the controller to deliver the key."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from slurm_tpu.emulator.cluster.network import Port
from slurm_tpu.reconciler.keys import channel
from slurm_tpu.reconciler.keys.folder import KeyFolder
from slurm_tpu.worker.errors import PermanentFailure
from slurm_tpu.worker.handover import METADATA_KEY, Invitation, digest
from slurm_tpu.worker.key import install_key, slurmd_environment
from tests.support.waiting import wait_for

KEY = bytes(range(256))
KEPT = "/var/lib/slurm-tpu-worker/cluster.key"


class Controller:
    def __init__(self, folder, server, port):
        self._folder, self._server, self.address = KeyFolder(folder), server, ("127.0.0.1", port)
        self.invite(timeout=60)

    def invite(self, timeout):
        invitation = Invitation(channel.certificate(self._folder), "nonce", self.address[1], timeout)
        self._server.set(f"attributes/{METADATA_KEY}", json.dumps(invitation._asdict()))

    def call(self):
        return wait_for(lambda: channel.call(channel.tls_context(self._folder), self.address))

    def send(self, key):
        call = self.call()
        with call.connection:
            call.send(key)
        return call.hello


@pytest.fixture
def controller(tmp_path_factory, server):
    with closing(Port()) as port:
        yield Controller(tmp_path_factory.mktemp("state"), server, port.number)


@pytest.fixture
def boot(machine, metadata, settings):
    for name in ("munged", "chown", "systemctl"):
        machine.program(name)
    with ThreadPoolExecutor(1) as thread:
        yield lambda **changes: thread.submit(install_key, machine, metadata, settings._replace(**changes))


def test_the_key_is_kept_for_root_alone_and_a_later_boot_does_not_ask(machine, server, controller, boot):
    booting = boot()
    call = controller.call()
    assert server.guest_attributes == {"slurm-tpu/key-token": digest(call.hello.token)}
    with call.connection:
        call.send(KEY)
    booting.result(60)

    assert server.guest_attributes == {}
    machine.path("/etc/munge/munge.key").unlink()
    boot().result(60)
    for path in map(machine.path, (KEPT, "/etc/munge/munge.key")):
        assert (path.read_bytes(), path.stat().st_mode & 0o777) == (KEY, 0o600)
    socket.create_server(controller.address).close()  # The port is free for slurmd.


def test_strangers_and_a_controller_that_hangs_up_do_not_end_the_wait(machine, controller, boot):
    booting = boot()
    controller.call().connection.close()
    with socket.create_connection(controller.address), socket.create_connection(controller.address) as noisy:
        noisy.sendall(b'{"key": "' + 100 * b"A" + b'"}\n')
        controller.send(KEY)
        booting.result(60)

    assert machine.path(KEPT).read_bytes() == KEY


def test_a_worker_that_may_not_write_guest_attributes_says_so(server, controller, boot):
    server.set("attributes/enable-guest-attributes", "FALSE")
    booting = boot()

    assert not controller.send(KEY).published
    booting.result(60)


@pytest.mark.parametrize(
    ("key", "variable"),
    [(KEY, "SLURM_SACK_KEY"), (b'{"keys": [{"k": "%s"}]}' % (64 * b"A"), "SLURM_SACK_JWKS")],
)
def test_slurmd_is_shown_the_key_or_the_key_set_of_auth_slurm(machine, controller, boot, key, variable):
    booting = boot(auth="slurm")
    controller.send(key)
    booting.result(60)

    name, _, path = slurmd_environment(machine).partition("=")
    assert (name, machine.path(path).read_bytes()) == (variable, key)


def test_a_refusal_ends_the_boot_with_its_reason(machine, controller, boot):
    booting = boot()
    call = controller.call()
    with call.connection:
        call.refuse("SlurmUser cannot read it")

    with pytest.raises(PermanentFailure, match="did not deliver the key: SlurmUser cannot read it"):
        booting.result(60)
    assert not machine.path(KEPT).exists()


def test_the_wait_has_a_deadline_and_names_the_port(controller, boot):
    controller.invite(timeout=0.1)

    with pytest.raises(PermanentFailure, match=f"reach port {controller.address[1]}"):
        boot().result(60)


def test_an_image_whose_own_slurmd_has_joined_keeps_its_key(machine, controller, boot):
    machine.write("/etc/munge/munge.key", KEY, 0o400)
    machine.program("scontrol")
    with socket.create_server(controller.address):
        boot().result(60)

    assert machine.path(KEPT).read_bytes() == KEY
    assert not machine.calls("systemctl stop")


def test_an_images_slurmd_that_cannot_join_makes_way(machine, controller, boot):
    machine.write("/etc/munge/munge.key", 32 * b"the package's own", 0o400)
    machine.program("scontrol", "exit 1")
    machine.program("systemctl", "until [ -e stopped ]; do sleep 0.02; done")
    with socket.create_server(controller.address):
        booting = boot()
        wait_for(lambda: machine.calls("systemctl stop slurmd.service"))
    machine.write("/stopped", "")
    controller.send(KEY)
    booting.result(60)

    assert machine.path("/etc/munge/munge.key").read_bytes() == KEY
