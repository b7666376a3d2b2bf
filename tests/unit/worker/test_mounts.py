import pytest

from slurm_tpu.worker.errors import Failure, PermanentFailure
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


@pytest.mark.parametrize(
    ("served", "given", "options", "warns"),
    [
        ("4.2", ("ro",), "ro,addr=127.0.0.1,vers=4.2", False),
        ("3", (), "addr=127.0.0.1,vers=3,nolock", True),
        ("3", ("nfsvers=3,nolock",), "nfsvers=3,nolock,addr=127.0.0.1", False),
    ],
)
def test_with_a_bundle_nfs_is_mounted_by_the_kernel_alone(machine, served, given, options, warns):
    machine.program("mount", f'case "$*" in *vers={served}*) ;; *) exit 32; esac')
    warning = mount(machine, Mount("nfs", "localhost:/data", "/data", given), offline=True)
    assert machine.calls()[-1] == f"mount -t nfs -o {options} localhost:/data /data"
    assert not machine.calls("apt-get")
    assert ("locks in /data" in warning) == warns


def test_with_a_bundle_gcsfuse_is_never_downloaded(machine):
    with pytest.raises(PermanentFailure, match="neither the image nor the bundle has gcsfuse"):
        mount(machine, Mount("gcsfuse", "data", "/gcs"), offline=True)
    assert not machine.calls()


def test_home_is_mounted_only_once_cloud_init_has_written_its_files(machine):
    machine.write("/lib/systemd/system/cloud-final.service", "")
    machine.program("systemctl", "[ -e asked ] || echo 9 cloud-final.service start running; touch asked")
    mount(machine, Mount("disk", "/dev/sdb", "/home"))
    assert [call.split()[0] for call in machine.calls()] == ["systemctl", "systemctl", "mount"]
