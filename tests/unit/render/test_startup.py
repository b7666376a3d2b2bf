import ast
import base64
import io
import os
import subprocess
import sys
import tarfile
from contextlib import closing

import pytest

from slurm_tpu.config.schema import Config
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.site import Site
from slurm_tpu.render.include import cluster_settings
from slurm_tpu.render.startup import startup_metadata, startup_script
from slurm_tpu.worker.settings import METADATA_KEY, Mount, Package, Settings
from tests.support.metadata import MetadataServer

POOLS = {
    "pod": {"accelerator": "v6e-16", "zones": ["us-east5-a"], "slices": 4},
    "one": {"accelerator": "v6e-8", "zones": ["us-east5-a"]},
}
SITE = Site(("ctl",), {"slurmctldport": "7002-7005"}, controller_addresses={"ctl": "10.0.0.2"})


def config_with(**worker):
    return Config.model_validate(
        {"cluster": "lab", "project": "my-project", "pools": POOLS, "worker": worker}
    )


def settings_of(config, pool="pod", site=SITE):
    return Settings.from_json(startup_metadata(config, SliceId(pool, 3), site, "22.05.8", 0)[METADATA_KEY])


def shipped_modules():
    packed = base64.b64decode(startup_script().split("tar -xz\n")[1].split("\nEND\n")[0])
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        return {entry.name: archive.extractfile(entry).read() for entry in archive}


def test_every_slice_gets_the_same_script():
    first = startup_metadata(config_with(), SliceId("pod", 0), SITE, "22.05.8", 0)["startup-script"]
    startup_script.cache_clear()
    assert (
        startup_metadata(config_with(script="true"), SliceId("one", 0), Site(), "24.11.5", 0)[
            "startup-script"
        ]
        == first
    )


def test_the_shipped_modules_need_only_each_other_and_python_3_10():
    modules = shipped_modules()
    assert "slurm_tpu/worker/__main__.py" in modules
    for source in modules.values():
        for node in ast.walk(ast.parse(source, feature_version=(3, 10))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for name in [node.module] if isinstance(node, ast.ImportFrom) else names:
                assert name.startswith("slurm_tpu.worker") or name.split(".")[0] in sys.stdlib_module_names


@pytest.mark.parametrize(("pool", "hosts", "chips"), [("pod", 4, 4), ("one", 1, 8)])
def test_workers_take_the_names_that_slurm_knows(pool, hosts, chips):
    settings = settings_of(config_with(), pool)
    assert settings.node_names == SliceId(pool, 3).host_names(hosts)
    assert settings.chips == chips


def test_the_sites_settings_reach_the_worker():
    mount = {"source": "filer:/home", "target": "/home", "options": "ro"}
    settings = settings_of(config_with(mounts=[mount], hosts={"filer": "10.0.0.3"}))
    assert settings.mounts == (Mount("nfs", "filer:/home", "/home", ("ro",)),)
    assert dict(settings.addresses) == {"ctl": "10.0.0.2", "filer": "10.0.0.3"}
    assert (settings.controller_port, settings.slurm_uid) == (7002, 0)


def test_the_config_overrides_the_controllers_address():
    assert settings_of(config_with(hosts={"ctl": "10.9.9.9"})).addresses == (("ctl", "10.9.9.9"),)


def test_every_controller_is_reached_as_slurm_would_reach_it():
    given = {"a": "10.0.0.1", "b": "10.0.0.2", "c": "c.example.org"}
    settings = settings_of(config_with(), site=Site(("a", "b", "c", "d"), controller_addresses=given))
    assert settings.controllers == ("a", "b", "c.example.org", "d")
    assert dict(settings.addresses) == {"a": "10.0.0.1", "b": "10.0.0.2"}


def test_a_key_is_named_and_never_read(tmp_path):
    (tmp_path / "key").write_text("top secret")
    metadata = startup_metadata(
        config_with(key={"file": tmp_path / "key"}), SliceId("pod", 0), SITE, "22.05.8", 0
    )
    assert str(tmp_path / "key") in metadata[METADATA_KEY]
    assert "top secret" not in str(metadata) + str(shipped_modules())


@pytest.mark.parametrize(
    ("secret", "version"),
    [
        ("munge", "projects/my-project/secrets/munge/versions/latest"),
        ("projects/other/secrets/munge/versions/3", "projects/other/secrets/munge/versions/3"),
    ],
)
def test_a_secrets_name_is_completed(secret, version):
    assert settings_of(config_with(key={"secret": secret, "readable_by_jobs": True})).key_secret == version


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({}, {"Except": "MEMLOCK"}),
        ({"except": "NOFILE"}, {"Except": "NOFILE,MEMLOCK"}),
        ({"except": "memlock,nofile"}, {}),
        ({"": "NONE"}, {}),
        ({"": "CORE,NOFILE,MEMLOCK"}, {"": "CORE,NOFILE"}),
        ({"": "MEMLOCK"}, {"": "NONE"}),
    ],
)
def test_only_memlock_stops_following_jobs(theirs, ours, tmp_path):
    key = "PropagateResourceLimits"
    site = Site(settings={key.lower() + suffix: value for suffix, value in theirs.items()})
    settings = cluster_settings(config_with(), site, (22, 5), tmp_path)
    assert {name.removeprefix(key): value for name, value in settings.items() if name.startswith(key)} == ours


def test_a_tpu7x_host_must_show_two_devices_for_each_chip():
    pools = {"seven": {"accelerator": "tpu7x-16", "zones": ["us-central1-c"]}}
    config = Config.model_validate({"cluster": "lab", "project": "my-project", "pools": pools})
    assert settings_of(config, "seven").chips == 8


def test_a_pools_mount_takes_the_place_of_the_one_with_its_target():
    home, data = ({"source": f"filer:{path}", "target": path} for path in ("/home", "/data"))
    pool = POOLS["pod"] | {"mounts": [data, home | {"source": "near:/home"}]}
    given = {"cluster": "lab", "project": "my-project", "worker": {"mounts": [home]}, "pools": {"pod": pool}}
    assert [it.source for it in settings_of(Config.model_validate(given)).mounts] == [
        "near:/home",
        "filer:/data",
    ]


@pytest.mark.parametrize(("worker", "used"), [({}, True), ({"slurm_prefix": "/apps"}, False)])
def test_an_uploaded_bundle_yields_to_a_prefix(worker, used):
    bundle = Package("gs://bucket/slurm.tar.gz", 64 * "a")
    metadata = startup_metadata(config_with(**worker), SliceId("pod", 0), SITE, "22.05.8", 0, bundle=bundle)
    assert Settings.from_json(metadata[METADATA_KEY]).bundle == (bundle if used else None)


def test_a_python_that_is_too_old_is_reported_before_anything_is_unpacked():
    check = startup_script().split("<<'PYTHON'\n")[1].split("\nPYTHON\n")[0]
    assert startup_script().index(check) < startup_script().index("tar -xz")
    ast.parse(check, feature_version=(3, 6))
    with closing(MetadataServer({"attributes/enable-guest-attributes": "TRUE"})) as server:

        def status(version):
            command = [
                sys.executable,
                "-c",
                f"import sys, urllib.request; sys.version_info = {version}\n{check}",
            ]
            return subprocess.run(command, env=os.environ | server.environment).returncode

        assert (status((3, 10, 0)), server.guest_attributes) == (0, {})
        assert status((3, 8, 10)) == 1
        assert server.guest_attributes["slurm-tpu/failed"].startswith("python: the image has Python 3.8, ")
