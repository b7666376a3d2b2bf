"""A site whose Slurm config names scripts, plugins and devices that a TPU host does not have."""

import json
from contextlib import ExitStack

import pytest
import yaml

from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from tests.support.failure_logs import logs_on_failure
from tests.support.racked import RackedSite
from tests.support.waiting import wait_for

pytestmark = pytest.mark.root

SETTINGS = """\
Prolog=/opt/site/prolog.d/*
Epilog=/home/site/epilog
TaskProlog=/opt/site/task-prolog
HealthCheckProgram=/opt/site/nhc
HealthCheckInterval=1
PluginDir=/opt/site/plugins
GresTypes=gpu
"""
FILES = """
mkdir -p /opt/site/prolog.d /home/site
cp -rL /usr/lib/*/slurm-wlm /opt/site/plugins
cp /opt/site/plugins/spank_pbs.so /opt/site/spank.so
cp /opt/site/spank.so /home/site/
for script in /opt/site/prolog.d/gpus /opt/site/task-prolog /opt/site/nhc /home/site/epilog; do
    printf '#!/bin/sh\\nnvidia-smi\\n' >$script
    chmod 755 $script
done
"""
LACKING = (
    "/opt/site/prolog.d/*",
    "/opt/site/task-prolog",
    "/opt/site/plugins",
    "/opt/site/spank.so",
    "/dev/nvidia0",
)


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        site = RackedSite(stack, tmp_path, {"one": {"accelerator": "v6e-4", "slices": 2}})
        folder = site.cluster.dir
        site.controller.run("sh", "-ec", FILES)
        site.cluster.slurm_conf.write_text(SETTINGS + site.cluster.slurm_conf.read_text())
        (folder / "plugstack.conf").write_text("required /opt/site/spank.so\n")
        (folder / "gres.conf").write_text("Name=gpu File=/dev/nvidia[0-3]\n")
        site.run(*SLURM_TPU, "render", "--out", folder)
        site.start_slurmctld(site.controller)
        stack.enter_context(logs_on_failure(site.logs))
        yield site


def failing_needs(site):
    printed = site.run("sh", "-c", '"$@" 2>&-; :', "sh", *SLURM_TPU, "doctor", "--json")
    checks = (it for it in json.loads(printed)["checks"] if it["name"] == "worker needs")
    return {it["detail"].split()[0] for it in checks if it["status"] == "fail"}


@pytest.mark.long
def test_what_workers_lack_is_named_before_any_job_runs_and_the_advice_makes_jobs_run(site):
    assert failing_needs(site) == set(LACKING)
    job = site.sbatch("one", "true", "--nodelist=one-0", "--no-requeue")
    [vm] = wait_for(lambda: site.vms.of("lab-one-0"))
    assert vm.boot_status() == 1
    assert [path for path in LACKING if path not in vm.metadata.guest_attributes["slurm-tpu/failed"]] == []
    assert "slurmd" not in vm.host.run("ps", "-eo", "comm")
    site.run(*SLURM_TPU, "sync", check=False)
    assert "/opt/site/prolog.d/* (Prolog)" in site.run(*SLURM_TPU, "why", job, user="ada")

    config = yaml.safe_load(site.cluster.config.read_text())
    config["worker"]["skip_node_scripts"] = True
    site.cluster.config.write_text(yaml.safe_dump(config))
    (site.cluster.dir / "plugstack.conf").write_text("required /home/site/spank.so\n")
    (site.cluster.dir / "gres.conf").write_text("NodeName=gpu1 Name=gpu File=/dev/nvidia[0-3]\n")
    site.run(*SLURM_TPU, "bundle", "--upload")
    site.run("scontrol", "reconfigure")
    wait_for(lambda: " is UP" in site.run("scontrol", "ping", check=False))

    assert failing_needs(site) == set()
    jobs = [site.sbatch("one", "srun echo ran", "--nodelist=one-1") for _ in range(2)]
    wait_for(lambda: all(site.show("job", job, "JobState") == "COMPLETED" for job in jobs))
    assert [site.output(job).splitlines()[-1] for job in jobs] == ["ran", "ran"]
    wait_for(lambda: site.run("sinfo", "-h", "-n", "one-1", "-o%T").strip() == "idle")
    assert "nvidia-smi" in site.run("cat", "/home/site/epilog")
