import pytest

from slurm_tpu.worker.errors import PermanentFailure
from slurm_tpu.worker.users import add_slurm_user, enable_nss_slurm


@pytest.mark.parametrize(
    ("passwd", "programs"), [("", ["useradd"]), ("slurm:x:64030:1:", ["usermod"]), ("slurm:x:981:1:", [])]
)
def test_slurm_user_gets_the_controllers_uid(machine, settings, passwd, programs):
    machine.write("/etc/passwd", passwd)
    machine.program("useradd")
    machine.program("usermod")
    add_slurm_user(machine, settings._replace(slurm_user="slurm", slurm_uid=981))
    assert [call.split()[0] for call in machine.calls() if call.endswith("--uid 981 slurm")] == programs


def test_a_person_never_becomes_slurm_user_by_sharing_its_uid(machine, settings):
    machine.write("/etc/passwd", "ubuntu:x:1000:1000:")
    with pytest.raises(PermanentFailure, match="gives to ubuntu"):
        add_slurm_user(machine, settings._replace(slurm_user="slurm", slurm_uid=1000))


@pytest.mark.parametrize("folder", ["/apps/slurm/lib", "/usr/lib/x86_64-linux-gnu"])
def test_nss_slurm_is_asked_first_and_listed_once(machine, folder):
    machine.write(f"{folder}/libnss_slurm.so.2", "library")
    machine.write("/etc/nsswitch.conf", "passwd:   files systemd\ngroup: files\nnetgroup: nis\n")
    for _ in range(2):
        assert enable_nss_slurm(machine, "/apps/slurm", "pod-3-2", "/var/spool/d")
    assert (
        machine.read("/etc/nsswitch.conf")
        == "passwd: slurm files systemd\ngroup: slurm files\nnetgroup: nis\n"
    )
    assert machine.read("/etc/nss_slurm.conf") == "NodeName=pod-3-2\nSlurmdSpoolDir=/var/spool/d\n"
    assert list(machine.root.glob("usr/lib/**/libnss_slurm.so.2"))


def test_without_the_library_name_lookups_are_left_alone(machine):
    assert not enable_nss_slurm(machine, "/usr", "pod-3-2", "/var/spool/d")
    assert not machine.path("/etc").exists()
