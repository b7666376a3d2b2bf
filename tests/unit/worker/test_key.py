import base64
import json

import pytest

from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.key import install_key

KEY = bytes(range(256))
SECRET = "projects/p/secrets/munge/versions/latest"


@pytest.fixture(autouse=True)
def _programs(machine):
    for name in ("munged", "chown", "systemctl"):
        machine.program(name)


@pytest.mark.parametrize(
    ("auth", "path"), [("munge", "/etc/munge/munge.key"), ("slurm", "/run/slurm-tpu/slurm.key")]
)
def test_a_secret_arrives_whole_in_a_private_file(machine, server, metadata, settings, auth, path):
    payload = {"payload": {"data": base64.b64encode(KEY).decode()}}
    server.files[f"/api/secretmanager/v1/{SECRET}:access"] = json.dumps(payload).encode()
    install_key(machine, metadata, settings._replace(key_secret=SECRET, auth=auth))
    assert machine.path(path).read_bytes() == KEY
    assert machine.path(path).stat().st_mode & 0o777 == 0o600
    assert bool(machine.calls("systemctl")) == (auth == "munge")


def test_the_controllers_own_key_on_a_shared_etc_slurm_is_only_read(machine, metadata, settings):
    machine.write("/etc/slurm/slurm.key", KEY, 0o400)
    before = machine.path("/etc/slurm/slurm.key").stat()
    install_key(machine, metadata, settings._replace(key_file="/etc/slurm/slurm.key", auth="slurm"))
    after = machine.path("/etc/slurm/slurm.key").stat()
    assert (after.st_ino, after.st_ctime_ns) == (before.st_ino, before.st_ctime_ns)


def test_munged_is_stopped_only_when_its_key_changes(machine, metadata, settings):
    machine.write("/etc/munge/munge.key", b"the one that the package made")
    machine.write("/mnt/key", KEY, 0o400)
    for _ in range(2):
        install_key(machine, metadata, settings._replace(key_file="/mnt/key"))
    assert [call.split()[1] for call in machine.calls("systemctl")] == ["stop", "start", "start"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({}, "could not prepare the key.s delivery"),
        ({"key_file": "/missing"}, "/missing does not exist"),
        ({"key_file": "/shared"}, "open to other users"),
        ({"key_file": "/empty"}, "0 bytes"),
        ({"key_secret": SECRET}, "HTTP 403"),
    ],
)
def test_an_unfit_source_is_named_and_installs_nothing(machine, metadata, settings, source, message):
    machine.write("/shared", KEY, 0o640)
    machine.write("/empty", b"", 0o600)
    with pytest.raises(Failure, match=message):
        install_key(machine, metadata, settings._replace(**source))
    assert not (machine.path("/etc").exists() or machine.path("/run").exists())
