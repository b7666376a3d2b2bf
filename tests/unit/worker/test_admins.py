import os

import pytest

from slurm_tpu.worker.admins import SPARE_IDS, renumber_admins

PASSWD = """\
root:x:0:0::/root:/bin/sh
daemon:x:1:1::/:/bin/sh
ubuntu:x:1000:1000::/home/ubuntu:/bin/sh
kim:x:1001:1002::/home/kim:/bin/sh
ada:x:1500:100::/home/ada:/bin/sh
lee:x:1501:100::/home/lee:/bin/sh
tpu-runtime:x:2000:2000::/home/tpu-runtime:/bin/sh
"""
GROUP = """\
root:x:0:
sudo:x:27:
users:x:100:
docker:x:121:tpu-runtime,daemon
ubuntu:x:1000:
google-sudoers:x:1001:kim
kim:x:1002:
operators:x:1100:lee
tpu-runtime:x:2000:
"""


@pytest.fixture(autouse=True)
def _image(machine):
    machine.write("/etc/passwd", PASSWD)
    machine.write("/etc/group", GROUP)
    machine.write(
        "/etc/sudoers", "Defaults env_reset\nroot ALL=(ALL) ALL\n# ada ALL=(ALL) ALL\n%operators ALL=ALL\n"
    )
    machine.write("/etc/sudoers.d/90-cloud-init-users", "ubuntu ALL=(ALL) NOPASSWD:ALL\n")
    machine.write("/etc/login.defs", "UID_MIN\t1000\nUID_MAX\t60000\n#SYS_UID_MAX\t999\nUMASK 022")


def ids(machine, file, column=2):
    return {row[0]: int(row[column]) for row in (line.split(":") for line in machine.read(file).splitlines())}


def kept(numbers):
    assert len(set(numbers.values())) == len(numbers)
    return {name: number for name, number in numbers.items() if number not in SPARE_IDS}


def test_only_accounts_and_groups_that_lead_to_root_get_other_numbers(machine):
    renumber_admins(machine)

    groups = ids(machine, "/etc/group")
    assert kept(ids(machine, "/etc/passwd")) == {"root": 0, "daemon": 1, "ada": 1500}
    assert kept(groups) == {"root": 0, "users": 100}
    assert ids(machine, "/etc/passwd", 3)["ubuntu"] == groups["ubuntu"]
    assert f"google-sudoers:x:{groups['google-sudoers']}:kim\n" in machine.read("/etc/group")


@pytest.mark.root
def test_their_homes_and_dockers_socket_follow_them(machine):
    owners = {"/home/ubuntu/.ssh/authorized_keys": (1000, 1000), "/run/docker.sock": (0, 121)}
    for path, owner in owners.items():
        machine.write(path, "")
        os.chown(machine.path(path), *owner)

    renumber_admins(machine)

    assert machine.path("/home/ubuntu/.ssh/authorized_keys").stat().st_uid == machine.accounts()["ubuntu"]
    assert machine.path("/run/docker.sock").stat().st_gid == ids(machine, "/etc/group")["docker"]


def test_accounts_that_the_guest_agent_adds_later_get_spare_numbers_too(machine):
    renumber_admins(machine)

    limits = dict(line.split() for line in machine.read("/etc/login.defs").splitlines())
    assert (int(limits["UID_MIN"]), int(limits["UID_MAX"])) == (SPARE_IDS[0], SPARE_IDS[-1])
    assert (limits["SYS_UID_MAX"], limits["UMASK"]) == ("999", "022")


def test_rights_that_the_sites_script_grants_outlast_a_reboot(machine):
    renumber_admins(machine)
    machine.write("/etc/sudoers.d/site", "ada ALL=(ALL) NOPASSWD:ALL\n")

    renumber_admins(machine)

    assert machine.accounts()["ada"] == 1500
