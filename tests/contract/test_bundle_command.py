"""`slurm-tpu bundle`, with this machine's own Slurm and the emulator's Cloud Storage."""

import hashlib
import json
import os
import pwd
import shutil
import subprocess
import tarfile

import pytest
import yaml

from slurm_tpu.admin.bundle.contents import find_contents
from slurm_tpu.admin.bundle.publishing import save
from slurm_tpu.core.errors import Error
from slurm_tpu.core.site import Site
from slurm_tpu.emulator.cloud import Cloud, Server
from slurm_tpu.emulator.cluster.processes import SLURM_TPU, program

pytestmark = pytest.mark.xdist_group("bundle-command")
BUCKET = "my-project-slurm-tpu"


def bundle(folder, *args, **env):
    environ = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")} | env
    command = [*SLURM_TPU, "bundle", *map(str, args)]
    return subprocess.run(command, env=environ, cwd=folder, capture_output=True, text=True, timeout=200)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """As on a compute node, which has no valid config of ours."""
    folder = tmp_path_factory.mktemp("node")
    (folder / "slurm-tpu.yaml").write_text("project: TODO\n")
    done = bundle(folder)
    assert done.returncode == 0, done.stderr
    return folder / "slurm-tpu-bundle.tar.gz"


@pytest.fixture
def cloud():
    return Cloud()


@pytest.fixture
def controller(tmp_path, cloud):
    def configure(lines="", **worker):
        user = pwd.getpwuid(os.geteuid()).pw_name
        (tmp_path / "slurm.conf").write_text(
            f"ClusterName=site\nSlurmctldHost=ctl\nSlurmUser={user}\n{lines}\n"
        )
        config = {"cluster": "lab", "project": "my-project", "worker": worker}
        config["cloud"] = {"credentials": "anonymous", "endpoint": server.url}
        config["pools"] = {"one": {"accelerator": "v6e-4", "zones": ["us-east5-a"]}}
        (tmp_path / "slurm-tpu.yaml").write_text(yaml.safe_dump(config))
        return tmp_path

    with Server(cloud) as server:
        yield configure


def record(folder):
    return json.loads((folder / "slurm-tpu.bundle.json").read_text())


def test_the_archive_has_the_daemons_plugins_and_libraries_and_no_key(made):
    with tarfile.open(made) as archive:
        names = set(archive.getnames())
    assert {"sbin/slurmd", "sbin/slurmstepd", "sbin/munged", "bin/srun", "plugins/0/auth_munge.so"} <= names
    assert {"lib/libmunge.so.2", "glibc/libc.so.6", "glibc/ld.so"} <= names
    assert not [name for name in names if name.endswith((".key", ".conf")) or "libpam" in name]


def test_packing_the_same_slurm_again_uploads_nothing_new(made, controller, cloud):
    folder = controller()
    assert bundle(folder, "--from", made, "--upload").stdout.splitlines()[-1].startswith("uploaded")

    assert bundle(folder, "--upload").stdout.splitlines()[-1].startswith("unchanged")

    [((bucket, name), content)] = cloud.storage.objects.items()
    assert (bucket, content) == (BUCKET, made.read_bytes())
    assert record(folder)["url"] == f"gs://{BUCKET}/{name}"
    assert record(folder)["sha256"] == hashlib.sha256(content).hexdigest()


def test_a_bundle_in_a_shared_folder_is_readable_by_all_and_mended_if_changed(made, controller, tmp_path):
    folder = controller(bundle=str(tmp_path / "apps/slurm"))
    bundle(folder, "--from", made, "--upload")
    [stored] = (tmp_path / "apps/slurm").iterdir()
    stored.write_text("changed")

    assert bundle(folder, "--from", made, "--upload").returncode == 0

    assert (stored.read_bytes(), stored.stat().st_mode & 0o777) == (made.read_bytes(), 0o644)
    assert record(folder)["url"] == str(stored)


@pytest.mark.parametrize("trouble", ["no bucket", "no right"])
def test_a_refused_upload_points_to_setup_and_changes_nothing_for_workers(made, controller, cloud, trouble):
    if trouble == "no bucket":
        cloud.storage.missing_buckets.add(BUCKET)
    else:
        cloud.configure(denied_permissions=("storage.objects.create",))

    done = bundle(folder := controller(), "--from", made, "--upload")

    assert (done.returncode, "`slurm-tpu setup`" in done.stderr) == (1, True)
    assert not (folder / "slurm-tpu.bundle.json").exists()


@pytest.mark.parametrize("length", [0, 100, -100])
def test_a_copy_that_was_cut_short_is_refused(made, controller, cloud, tmp_path, length):
    (tmp_path / "cut").write_bytes(made.read_bytes()[:length])

    done = bundle(controller(), "--from", "cut", "--upload")

    assert (done.returncode, cloud.storage.objects) == (2, {})
    assert done.stderr.startswith("slurm-tpu: cut is not a whole bundle")


def test_the_archive_never_takes_the_place_of_a_pipe_or_a_device(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(Error, match="not a regular file"):
        save(tmp_path / "pipe", b"archive")
    assert (tmp_path / "pipe").is_fifo()


def test_a_bundle_from_another_cluster_is_refused(made, controller, cloud):
    done = bundle(controller("PluginDir=/opt/other"), "--from", made, "--upload")
    assert (done.returncode, cloud.storage.objects) == (1, {})
    assert "PluginDir is /opt/other" in done.stderr


def test_uploading_is_refused_while_workers_get_slurm_in_another_way(controller):
    done = bundle(controller(slurm_prefix="/apps/slurm"), "--upload")
    assert (done.returncode, "worker.slurm_prefix" in done.stderr) == (2, True)


def test_a_controller_without_slurmd_is_told_all_that_it_lacks_and_where_else_to_pack(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name in ("scontrol", "sinfo", "squeue", "srun", "munged"):
        shutil.copy(program(name), tmp_path / "bin")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr("slurm_tpu.admin.bundle.contents.USUAL_BIN_DIRS", ())

    with pytest.raises(Error, match=r"has no slurmd, slurmstepd \(.*on a compute node"):
        find_contents(Site(), None)


def test_nss_slurm_is_packed_if_it_lies_beside_the_plugins(tmp_path):
    (tmp_path / "slurm").mkdir()
    shutil.copy(program("sinfo"), tmp_path / "libnss_slurm.so.2")  # Debian builds none.

    contents = find_contents(Site(settings={"plugindir": str(tmp_path / "slurm")}), None)

    assert contents.libraries["lib/libnss_slurm.so.2"] == tmp_path / "libnss_slurm.so.2"
