"""The commands of docs/install.md lead to a job on four hosts with no Slurm, munge, key or package source."""

import re
import sysconfig
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.support.hosts import GATEWAY, PATH
from tests.support.project import FakeProject
from tests.support.racked import RackedSite
from tests.support.waiting import wait_for

pytestmark = pytest.mark.root

ROOT = Path(__file__).parents[2]
OURS = ("slurm-tpu*", "topology.*", "job_submit.lua")
SYSTEMCTL = """#!/bin/sh
# As much of systemd as runs a site's slurmctld.
running() { pid=$(cat /run/slurmctld/pid) && [ -e "/proc/$pid" ]; } 2>/dev/null
case "$*" in
    "is-active slurmctld") running && echo active ;;
    "restart slurmctld")
        running && kill "$pid"
        while [ -n "$pid" ] && [ -e "/proc/$pid" ]; do sleep 0.1; done
        exec setpriv --reuid=slurm --regid=slurm --init-groups slurmctld ;;
    *) exit 1 ;;
esac
"""


def commands_in(page):
    blocks = re.findall(r"(?ms)^```sh\n(.*?)^```", (ROOT / page).read_text())
    return next(block for block in blocks if "slurm-tpu setup | sh" in block).splitlines()


@pytest.fixture
def site(tmp_path):
    """A running cluster that has never heard of slurm-tpu, with no address for its controller."""
    with ExitStack() as stack:
        site = RackedSite(stack, tmp_path, {"unused": {"accelerator": "v6e-4"}})
        site.vms.bare, folder = True, site.cluster.dir
        site.emulator = {"cloud": yaml.safe_load(site.cluster.config.read_text())["cloud"]}
        for file in (file for pattern in OURS for file in folder.glob(pattern)):
            file.unlink()
        conf = site.cluster.slurm_conf.read_text().replace("Include slurm-tpu.conf\n", "")
        own = "NodeName=cpu0 NodeAddr=127.0.0.2\nPartitionName=cpu Nodes=cpu0 Default=YES\n"
        conf = re.sub(r"socket=[^,]*,", "", conf)  # The controller runs its own munged, as packaged.
        site.cluster.slurm_conf.write_text(conf.replace(f"ctl({GATEWAY})", "ctl") + own)
        site.run("install", "-o", "munge", "-m", "400", folder / "munge.key", "/etc/munge/munge.key")
        site.run("systemctl", "start", "munge.service")
        site.controller.append("/usr/local/sbin/systemctl", SYSTEMCTL, "755")
        site.run("sh", "-c", "systemctl restart slurmctld >/dev/null 2>&1")
        wait_for(lambda: " is UP" in site.run("scontrol", "ping", check=False))
        stack.callback(
            lambda: print(site.logs(), site.run("cat", "/var/log/slurm-tpu/slurm-tpu.log", check=False))
        )
        yield site


@pytest.mark.long
def test_five_commands_lead_to_a_job_on_four_bare_hosts(site):
    folder, project = site.cluster.dir, FakeProject(site.cluster.dir)
    project.add_subnet("my-project/europe-west4/default")
    path = f"PATH={project.bin}:{sysconfig.get_path('scripts')}:{PATH}"
    shell = ["env", f"--chdir={folder}", path, f"FAKE_PROJECT={project.environ['FAKE_PROJECT']}", "sh", "-ec"]
    commands = commands_in("docs/install.md")
    assert commands == commands_in("README.md") and "\n".join(commands).count("slurm-tpu ") == 5

    site.run(*shell, commands[0])
    # The starter's project and pool will do. The one edit is that Google is the emulator.
    site.controller.append(folder / "slurm-tpu.yaml", yaml.safe_dump(site.emulator))
    *_, report = [site.run(*shell, command, input="y\n") for command in commands[1:]]

    print(report)
    assert "a step ran on 4 hosts, with 4 TPU devices each" in report
    assert report.endswith("The smoke test passed.\n") and site.cloud.resources() == []
    (bucket,) = (key.partition("gs://")[2] for key in project.state["resources"] if "gs://" in key)
    assert bucket in (folder / "slurm-tpu.bundle.json").read_text()

    assert site.run("srun", "-Qp", "v6e16", "--chdir=/tmp", "id", "-un", user="ada").split() == 4 * ["ada"]
    for vm in site.vms.of("private-v6e16-0") or pytest.fail("the slice has no hosts"):
        assert "No such file" in vm.host.run("cat", "/var/log/apt-calls", check=False)
