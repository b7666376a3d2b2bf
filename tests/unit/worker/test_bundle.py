import hashlib
import io
import json
import platform
import shutil
import tarfile

import pytest

from slurm_tpu.worker import bundle
from slurm_tpu.worker.errors import Failure, PermanentFailure
from slurm_tpu.worker.settings import Package

FIELDS = {"version": "24.11.5", "architecture": platform.machine(), "glibc": "2.17", "loader": "/lib64/ld.so"}
FIELDS |= {"plugin_dirs": ["/usr/lib64/slurm"], "plugins": [], "programs": ["munged"]}
FILES = ("glibc/ld.so", "glibc/libc.so.6", bundle.NSS_SLURM, "plugins/0/auth_munge.so", "sbin/munged")


@pytest.fixture
def shared(machine):
    def put(*more, **changes):
        packed = io.BytesIO()
        files = {bundle.MANIFEST: json.dumps(FIELDS | changes).encode(), **dict.fromkeys(FILES + more, b"x")}
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size, entry.mode = len(content), 0o755
                archive.addfile(entry, io.BytesIO(content))
        machine.write("/apps/slurm.tar.gz", packed.getvalue())
        return Package("/apps/slurm.tar.gz", hashlib.sha256(packed.getvalue()).hexdigest())

    for program in ("mount", "useradd", "install", "systemctl"):
        machine.program(program)
    return put


def test_a_host_whose_glibc_is_new_enough_uses_its_own_and_gets_nss_slurm(machine, metadata, shared):
    bundle.unpack(machine, metadata, shared())

    assert machine.path(bundle.LOADER).readlink() == machine.path("/lib64/ld.so")
    assert not machine.path(f"{bundle.PREFIX}/glibc/libc.so.6").exists()
    assert machine.path(f"{bundle.PREFIX}/{bundle.NSS_SLURM}").exists()


def test_a_host_with_an_older_glibc_uses_the_bundles_and_keeps_nss_slurm_from_its_jobs(
    machine, metadata, shared
):
    bundle.unpack(machine, metadata, shared(glibc="2.100"))

    assert machine.read(bundle.LOADER) == machine.read(f"{bundle.PREFIX}/glibc/libc.so.6") == "x"
    assert not machine.path(f"{bundle.PREFIX}/{bundle.NSS_SLURM}").exists()


def test_an_archive_with_another_checksum_is_never_unpacked(machine, metadata, shared):
    wanted = shared()
    shared("sbin/other")

    with pytest.raises(PermanentFailure, match=f"not {wanted.sha256}"):
        bundle.unpack(machine, metadata, wanted)
    assert not machine.path(bundle.PREFIX).exists()


def test_a_reboot_mends_the_files_without_fetching_them(machine, metadata, shared):
    bundle.unpack(machine, metadata, wanted := shared())
    machine.path(wanted.url).unlink()
    shutil.rmtree(machine.path("/run"))
    machine.write(f"{bundle.PREFIX}/sbin/munged", "")

    bundle.unpack(machine, metadata, wanted)

    assert machine.read(f"{bundle.PREFIX}/sbin/munged") == "x"
    with pytest.raises(Failure, match=r"worker\.mounts"):
        bundle.unpack(machine, metadata, wanted._replace(sha256=64 * "0"))


def test_a_bundle_for_another_processor_is_refused(machine, metadata, shared):
    with pytest.raises(PermanentFailure, match="is for s390x"):
        bundle.unpack(machine, metadata, shared(architecture="s390x"))


def test_the_bundles_gcsfuse_serves_a_host_that_has_none(machine, metadata, shared):
    bundle.unpack(machine, metadata, shared("bin/gcsfuse", "sbin/mount.gcsfuse"))
    assert machine.which("gcsfuse") and machine.which("mount.gcsfuse")


def test_an_images_own_munge_is_kept_and_serves_the_socket_that_the_bundle_expects(machine, metadata, shared):
    machine.program("/usr/sbin/munged")
    bundle.unpack(machine, metadata, shared(munge_socket="/opt/munge/run/munge.socket.2"))

    bundle.install(machine)

    assert machine.calls() == [f"mount --bind {bundle.PREFIX}/plugins/0 /usr/lib64/slurm"]
    assert machine.path("/opt/munge/run/munge.socket.2").readlink() == machine.path(
        "/run/munge/munge.socket.2"
    )
