import hashlib

import pytest

from slurm_tpu.worker.errors import Failure, PermanentFailure
from slurm_tpu.worker.packages import provide_slurm
from slurm_tpu.worker.settings import Package

DEB = b"!<arch>\n"
DIGEST = hashlib.sha256(DEB).hexdigest()


def offer(machine, version):
    machine.slurm(version, "/offered")
    machine.program("apt-cache", f"echo '  Installed: (none)\n  Candidate: {version}-2ubuntu1'")
    machine.program("apt-get", "[ $1 = update ] || cp -r offered/* usr")


def test_a_suitable_slurmd_in_the_image_skips_every_download(machine, metadata, settings):
    machine.slurm("24.05.3", "/usr/local")
    settings = settings._replace(packages=(Package("gs://bucket/missing.deb", DIGEST),))
    assert provide_slurm(machine, metadata, settings) == "/usr/local"


def test_a_prefix_is_the_only_place_to_look_once_it_is_set(machine, metadata, settings):
    machine.slurm("24.11.5")
    settings = settings._replace(slurm_prefix="/apps/slurm")
    with pytest.raises(Failure, match="/apps/slurm/sbin/slurmd is not installed"):
        provide_slurm(machine, metadata, settings)
    machine.slurm("24.11.1", "/apps/slurm")
    assert provide_slurm(machine, metadata, settings) == "/apps/slurm"


def test_an_image_with_a_newer_slurm_is_refused(machine, metadata, settings):
    machine.slurm("25.05.1")
    with pytest.raises(PermanentFailure, match=r"25\.05\.1 is newer than the controller's 24\.11\.5"):
        provide_slurm(machine, metadata, settings)


def test_apt_is_used_where_its_version_suits(machine, metadata, settings):
    offer(machine, "23.11.4")
    assert provide_slurm(machine, metadata, settings) == "/usr"
    assert machine.calls("apt-get install")[0].endswith(" slurmd slurm-client")


def test_apt_installs_nothing_where_its_version_is_too_old(machine, metadata, settings):
    offer(machine, "21.08.5")
    with pytest.raises(PermanentFailure, match=r"21\.08\.5 .* 24\.11\.5.*worker\.packages"):
        provide_slurm(machine, metadata, settings)
    assert not machine.calls("apt-get install")


@pytest.mark.parametrize("url", ["gs://debs/24.11/slurmd.deb", "http://{host}/slurmd.deb"])
def test_packages_replace_an_unsuitable_slurm(machine, server, metadata, settings, url):
    machine.slurm("21.08.5")
    offer(machine, "24.11.5")
    server.files = {"/slurmd.deb": DEB, "/api/storage/storage/v1/b/debs/o/24.11%2Fslurmd.deb?alt=media": DEB}
    settings = settings._replace(packages=(Package(url.format(host=server.host), DIGEST),))
    assert provide_slurm(machine, metadata, settings) == "/usr"
    assert machine.path(machine.calls("apt-get install")[0].split()[-1]).read_bytes() == DEB


def test_a_package_with_another_checksum_is_not_installed(machine, server, metadata, settings):
    offer(machine, "24.11.5")
    server.files["/slurmd.deb"] = DEB + b"more"
    settings = settings._replace(packages=(Package(f"http://{server.host}/slurmd.deb", DIGEST),))
    with pytest.raises(Failure, match=f"not {DIGEST}"):
        provide_slurm(machine, metadata, settings)
    assert not machine.calls("apt-get")
