"""Which file is the cluster's key, SlurmUser's copy of it, and the tickets' files."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import ValidationError

from slurm_tpu.admin.doctor.key import check_key
from slurm_tpu.admin.key_copy import inspect
from slurm_tpu.cli.privileges import as_slurm_user
from slurm_tpu.config.key import KeyConfig
from slurm_tpu.config.schema import Config
from slurm_tpu.core.cloud import Location
from slurm_tpu.core.errors import Error
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.site import Site
from slurm_tpu.emulator.cluster.controller import Cluster
from slurm_tpu.planner.tickets import Ticket
from slurm_tpu.reconciler.keys.folder import KeyFolder
from slurm_tpu.reconciler.keys.source import key_file, key_to_deliver, read_key

KEY = bytes(range(256))
TICKET = Ticket(SliceId("a", 1), "5f", Location("tpu", "us-east5-a"), 6818, 4, frozenset(range(4)), 1e10)


def config_with(state_dir, **key):
    pools = {"a": {"accelerator": "v6e-4", "zones": ["us-east5-a"]}}
    top = {"cluster": "lab", "project": "my-project", "state_dir": str(state_dir), "pools": pools}
    return Config.model_validate(top | {"worker": {"key": {name: str(it) for name, it in key.items()}}})


@pytest.mark.parametrize("auth_info", ["socket={}", "cred_expire=15,socket={}", "{}"])
def test_the_key_is_that_of_the_munged_which_slurm_uses(auth_info):
    with Cluster() as cluster:
        site = Site(settings={"authinfo": auth_info.format(cluster.dir / "munge.sock")})

        assert key_file(KeyConfig(), site) == cluster.dir / "munge.key"


def test_the_usual_key_is_never_taken_for_that_of_another_munged(tmp_path):
    with pytest.raises(Error, match=r"cannot tell which key .* worker\.key\.controller_file"):
        key_file(KeyConfig(), Site(settings={"authinfo": f"socket={tmp_path}/gone"}))


def test_with_auth_slurm_a_key_set_comes_before_the_key(tmp_path):
    site = Site(settings={"authtype": "auth/slurm"}, slurm_conf=tmp_path / "slurm.conf")
    assert key_file(KeyConfig(), site) == tmp_path / "slurm.key"

    (tmp_path / "slurm.jwks").touch()

    assert key_file(KeyConfig(), site) == tmp_path / "slurm.jwks"


@pytest.mark.parametrize(
    "make", [Path.touch, Path.mkdir, os.mkfifo, lambda path: path.symlink_to("/dev/zero"), lambda path: None]
)
def test_what_is_no_key_is_refused_with_its_name_and_the_fix(tmp_path, make):
    make(tmp_path / "key")

    with pytest.raises(Error, match=rf"{tmp_path}/key.*worker\.key\.controller_file"):
        read_key(tmp_path / "key")


def test_the_controllers_file_goes_with_no_other_source():
    with pytest.raises(ValidationError, match="both controller_file and file"):
        KeyConfig(file="/mnt/key", controller_file="/etc/key")


def test_naming_the_controllers_file_replaces_no_slice(tmp_path):
    configs = config_with(tmp_path), config_with(tmp_path, controller_file="/etc/key")

    assert len({config.fleet().pools["a"].spec for config in configs}) == 1


def test_no_copy_is_made_of_a_key_that_slurm_user_can_read(tmp_path):
    (tmp_path / "munge.key").write_bytes(KEY)

    copy = inspect(config_with(tmp_path, controller_file=tmp_path / "munge.key"), Site(), nullcontext)

    assert (copy.action, copy.problem) == (None, None)


@pytest.mark.root
def test_slurm_users_copy_follows_the_sites_key_and_goes_when_it_is_not_needed():
    site = Site(settings={"slurmuser": "daemon"})

    @contextmanager
    def slurm_user():
        with as_slurm_user(site, [config.state_dir]):
            yield

    def apply(config):
        copy = inspect(config, site, slurm_user)
        with slurm_user():
            copy.carry_out()
        assert "x00" not in repr(copy)
        return copy.action

    def doctor():
        return [check.status for check in check_key(config, site, slurm_user)]

    def delivered():
        with slurm_user():
            return key_to_deliver(config.worker.key, site, KeyFolder(config.state_dir))

    with Cluster() as cluster:
        source = cluster.dir / "munge.key"
        config = config_with(cluster.dir / "var", controller_file=source)
        with pytest.raises(Error, match=r"SlurmUser cannot read .* run `slurm-tpu apply` as root"):
            delivered()
        assert (doctor(), apply(config), doctor(), apply(config)) == (["warn"], "create", ["ok"], None)
        assert delivered() == source.read_bytes()

        source.write_bytes(KEY)
        assert (doctor(), apply(config), delivered()) == (["fail"], "update", KEY)

        assert apply(config_with(config.state_dir, file="/mnt/key")) == "remove"
        assert not KeyFolder(config.state_dir).copy.exists()


def test_of_many_who_spend_a_workers_part_at_once_one_may_send(tmp_path):
    (folder := KeyFolder(tmp_path)).issue(TICKET)

    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(lambda _: folder.spend(TICKET, 2), range(64))) == 1


def test_an_update_brings_back_neither_a_spent_part_nor_a_void_ticket(tmp_path):
    (folder := KeyFolder(tmp_path)).issue(TICKET)
    folder.spend(TICKET, 2)
    folder.update(TICKET)
    assert folder.tickets() == [replace(TICKET, unspent=frozenset({0, 1, 3}))]

    folder.void(TICKET)
    folder.update(TICKET)

    assert (folder.tickets(), folder.spend(TICKET, 0)) == ([], False)


@pytest.mark.parametrize("damage", [b"", b"[]", b"{}", b"\xff"])
def test_a_damaged_ticket_affects_only_itself(tmp_path, damage):
    (folder := KeyFolder(tmp_path)).issue(TICKET)
    next(tmp_path.glob("key/tickets/*/ticket.json")).write_bytes(damage)
    folder.issue(other := replace(TICKET, slice=SliceId("a", 10)))

    assert folder.tickets() == [other]
