"""The playbooks, from a fresh host to an uninstalled one, on a cluster that is in use.

As root, SlurmUser is another account, as on a real controller.
"""

import os
import pwd
import shutil
from contextlib import ExitStack

import pytest
import yaml

from tests.support.deployment import Deployment
from tests.support.site import BareLab
from tests.support.still_works import run_a_job_on_each

SLURM_USER = pwd.getpwnam("daemon") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
COPY = "var/state/key/cluster.key"
JOB_SUBMIT = """function slurm_job_submit(job) job.comment = "seen by the site" return slurm.SUCCESS end
function slurm_job_modify() return slurm.SUCCESS end
return slurm.SUCCESS"""


@pytest.fixture
def site():
    with ExitStack() as stack:
        lab = BareLab(stack)
        (lab.dir / "calls").touch()
        for name in ("calls", "slurmctld"):
            os.chown(lab.dir / name, SLURM_USER.pw_uid, SLURM_USER.pw_gid)
        programs = {name: lab.dir / name for name in ("wake", "sleep", "prolog")}
        note = f'#!/bin/sh\necho "${{0##*/}} $1$SLURMD_NODENAME" >> {lab.dir}/calls\n'
        lab.start(
            {"big": {"slices": 2, "slices_per_job": 2}},
            config={
                "state_dir": str(lab.dir / "var/state"),
                "log_dir": str(lab.dir / "var/log"),
                "worker": {
                    "bundle": str(lab.dir / "shared"),
                    "mounts": [{"source": "ctl:/site", "target": str(lab.dir)}],
                },
                "sync": {"metrics_file": str(lab.dir / "var/metrics/tpu.prom")},
                "slurm": {
                    "other_resume_program": str(programs["wake"]),
                    "other_suspend_program": str(programs["sleep"]),
                },
            },
            slurm_conf={
                "SlurmUser": SLURM_USER.pw_name,
                "SlurmctldPidFile": lab.dir / "slurmctld/pid",
                "ResumeProgram": programs["wake"],
                "SuspendProgram": programs["sleep"],
                "Prolog": programs["prolog"],
                "JobSubmitPlugins": "lua",
                "GresTypes": "fpga",
            },
            lines=[
                "NodeName=burst0 NodeAddr=127.0.0.1 State=CLOUD",
                "PartitionName=burst Nodes=burst0 SuspendTime=600",
            ],
            files={"job_submit.lua": JOB_SUBMIT, **dict.fromkeys(programs, note)},
            site_nodes=1,
        )
        yield lab
        print(lab.logs(), *(path.read_text() for path in lab.dir.glob("var/log/*.log")))


@pytest.fixture
def ansible(site):
    deployment = Deployment(site)
    site.cluster.config.rename(deployment.config)
    yield deployment
    deployment.stop_service()


def files_of(site):
    return {name: file for name, file in site.slurm_files().items() if name != "calls"}


def said(play):
    return " ".join(play.stdout.replace("''", "'").split())


def installed_on(ansible, host):
    return sorted(path.name for path in ansible.root_of(host).glob("*/*") if path.name != "__pycache__")


@pytest.mark.timeout(900)
@pytest.mark.long
def test_a_cluster_in_use_gets_tpus_and_loses_them_again_with_all_of_its_own_intact(site, ansible):
    old_job, original = site.hold_job(), files_of(site)
    site.wait_for_job(old_job, "RUNNING")

    dry = ansible.succeed("install.yml", "--check", "--diff")
    for line in ("+Include slurm-tpu.conf", "+GresTypes=fpga,tpu", f"+User={SLURM_USER.pw_name}"):
        assert line in dry.stdout
    assert "the controller will deliver the cluster's key" in said(dry)
    assert files_of(site) == original
    assert not (installed_on(ansible, "ctl") or installed_on(ansible, "login"))
    assert not (ansible.unit.exists() or (site.dir / "var").exists())

    ansible.succeed("install.yml")
    assert ansible.succeed("install.yml").changed == {"ctl": 0, "login": 0}
    the_service_runs_and_is_sound(site, ansible)
    workers_will_get_slurm_and_the_key(site)
    tpu_job = tpus_and_the_sites_own_programs_work(site, ansible)

    config = yaml.safe_load(ansible.config.read_text())
    config["pools"]["big"]["partition"] = {"MaxTime": "4:00:00"}
    ansible.config.write_text(yaml.safe_dump(config))
    installed = files_of(site)
    assert "MaxTime=4:00:00" in ansible.succeed("install.yml", "--check", "--diff", "--limit", "ctl").stdout
    assert files_of(site) == installed
    ansible.add_to_wheel("slurm_tpu/newer.py")
    old_service = (ansible.units / "pid").read_text()
    ansible.succeed("install.yml", "--limit", "ctl")
    assert list(ansible.root_of("ctl").glob("opt/lib/*/site-packages/slurm_tpu/newer.py"))
    assert (ansible.units / "pid").read_text() != old_service
    assert "MaxTime=04:00:00" in site.run("scontrol", "show", "partition", "big")

    installed = files_of(site)
    assert site.job(tpu_job).state == "RUNNING"
    refused = ansible.play("uninstall.yml")
    assert (refused.returncode, refused.changed) == (2, {"ctl": 0})
    assert "slurm-tpu cleanup --all" in said(refused)
    assert files_of(site) == installed

    site.finish(tpu_job)
    assert site.wait_for_job(tpu_job, "COMPLETED").restarts == 0
    site.reconfigure()
    run_a_job_on_each(site, site.hosts_by_slice())
    site.run(ansible.root_of("ctl") / "bin/slurm-tpu", "cleanup", "--all", "--yes")
    assert "-Include slurm-tpu.conf" in ansible.succeed("uninstall.yml", "--check", "--diff").stdout
    assert files_of(site) == installed
    ansible.succeed("uninstall.yml")
    assert files_of(site) == original
    assert not (installed_on(ansible, "ctl") or installed_on(ansible, "login") or ansible.unit.exists())
    assert not (site.cluster.config.exists() or (ansible.units / "pid").exists())
    assert not (site.dir / COPY).exists()
    assert {path.stat().st_uid for path in site.dir.glob("var/*/**/*")} == {SLURM_USER.pw_uid}
    site.finish(old_job)
    assert site.wait_for_job(old_job, "COMPLETED").restarts == 0


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_compute_node_can_pack_and_a_failed_upload_ends_only_a_play_that_needs_it(site, ansible):
    (site.dir / "shared").write_text("a file in the folder's place")
    assert "There is no bundle" in said(ansible.succeed("install.yml", "--limit", "ctl"))
    assert (
        ansible.play("install.yml", "-l", "ctl", "-e", "slurm_tpu_controller_bundle=always").returncode == 2
    )
    (site.dir / "shared").unlink()
    ansible.add_packer()

    ansible.succeed("install.yml", "--limit", "ctl,node")

    [stored] = (site.dir / "shared").iterdir()
    assert stored.read_bytes() == (ansible.root_of("node") / "opt/bundle.tar.gz").read_bytes()
    assert ansible.succeed("install.yml", "--limit", "ctl,node").changed == {"ctl": 0, "node": 0}

    config = yaml.safe_load(ansible.config.read_text())
    config["worker"] |= {"bundle": None, "slurm_prefix": "/usr"}
    ansible.config.write_text(yaml.safe_dump(config))
    assert "There is no bundle" not in said(ansible.succeed("install.yml", "--limit", "ctl"))
    ansible.succeed("uninstall.yml")
    assert not (installed_on(ansible, "node") or (site.dir / "slurm-tpu.bundle.json").exists())


def workers_will_get_slurm_and_the_key(site):
    [stored] = (site.dir / "shared").iterdir()
    assert str(stored) in (site.dir / "slurm-tpu.bundle.json").read_text()
    if os.geteuid() == 0:
        copy = site.dir / COPY
        assert copy.read_bytes() == (site.dir / "munge.key").read_bytes()
        assert (copy.stat().st_uid, copy.stat().st_mode & 0o777) == (SLURM_USER.pw_uid, 0o600)


def the_service_runs_and_is_sound(site, ansible):
    assert (ansible.units / "enabled").exists()
    site.wait_for(lambda: "watching" in (ansible.units / "journal").read_text())
    site.wait_for((site.dir / "var/metrics/tpu.prom").exists)
    assert (site.dir / "var/metrics").stat().st_mode & 0o777 == 0o755
    if shutil.which("systemd-analyze"):
        verified = site.attempt("systemd-analyze", "verify", ansible.unit)
        assert verified.returncode == 0
        assert ansible.unit.name not in verified.stderr


def tpus_and_the_sites_own_programs_work(site, ansible):
    """Returns a job that still runs on a slice."""
    job = site.hold_job("-p", "big")
    running = site.wait_for_job(job, "RUNNING")
    assert running.comment == "seen by the site"
    site.update("burst0", state="power_up")
    calls = {"wake burst0", f"prolog {running.nodes[0]}"}
    site.wait_for(lambda: calls <= set((site.dir / "calls").read_text().splitlines()))
    assert site.node("cpu0").states == {"MIXED"}
    assert f"{job}" in site.run(ansible.root_of("login") / "bin/slurm-tpu", "why", job)
    return job
