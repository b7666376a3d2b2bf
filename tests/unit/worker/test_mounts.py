import pytest

from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.mounts import mount
from slurm_tpu.worker.settings import Mount


@pytest.fixture(autouse=True)
def _programs(machine):
    machine.program("mount")
    machine.program("apt-get")


def test_nfs_gets_its_client_first(machine):
    mount(machine, Mount("nfs", "filer:/home", "/home", ("ro", "vers=4")))
    assert machine.calls()[-2].endswith(" nfs-common")
    assert machine.calls()[-1] == "mount -t nfs -o ro,vers=4 filer:/home /home"


def test_a_disk_is_mounted_and_never_formatted(machine):
    mount(machine, Mount("disk", "/dev/sdb", "/data"))
    assert machine.calls() == ["mount -t auto -o defaults /dev/sdb /data"]


def test_a_buckets_folder_is_open_to_every_user_once_gcsfuse_is_installed(machine, server):
    machine.write("/etc/os-release", "NAME=Ubuntu\nVERSION_CODENAME=jammy\n")
    server.files["/apt/doc/apt-key.gpg"] = b"key"
    mount(machine, Mount("gcsfuse", "gs://data/sets/a", "/gcs"), f"http://{server.host}/apt")
    assert "/apt gcsfuse-jammy main" in machine.read("/etc/apt/sources.list.d/slurm-tpu-gcsfuse.list")
    assert machine.calls()[-2].endswith(" gcsfuse")
    *_, options, bucket, target = machine.calls()[-1].split()
    assert {"allow_other", "only_dir=sets/a"} <= set(options.split(","))
    assert (bucket, target) == ("data", "/gcs")


@pytest.mark.parametrize(
    ("file", "start", "added"),
    [("a.list", "deb", False), ("a.list", "# deb", True), ("a.list.save", "deb", True)],
)
def test_the_repository_of_gcsfuse_is_added_unless_apt_already_reads_it(machine, server, file, start, added):
    machine.write("/etc/os-release", "VERSION_CODENAME=jammy\n")
    machine.write(f"/etc/apt/sources.list.d/{file}", f"{start} https://example.org gcsfuse-jammy main\n")
    server.files["/apt/doc/apt-key.gpg"] = b"key"
    mount(machine, Mount("gcsfuse", "data", "/gcs"), f"http://{server.host}/apt")
    assert machine.path("/etc/apt/sources.list.d/slurm-tpu-gcsfuse.list").exists() == added


def test_a_failure_names_the_mount_and_quotes_the_cause(machine):
    machine.program("mount", "echo access denied by server >&2; exit 32")
    with pytest.raises(Failure, match="filer:/home on /home: mount exited with 32: access denied by server"):
        mount(machine, Mount("nfs", "filer:/home", "/home"))
