"""An admin's day, with each command as a process, on a cluster with one pool of each API."""

import csv
import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from tests.support.lab import ZONE

DESTROY_NODES = (sys.executable, Path(__file__).parents[2] / "scripts" / "destroy_nodes.py")
ELSEWHERE = "europe-west4-a"
AT_REST = {"IDLE", "CLOUD", "POWERED_DOWN"}
POOLS = {
    "old": {"accelerator": "v6e-4", "price_per_chip_hour": 900},
    "new": {"accelerator": "v5p-16", "api": "compute"},
}


def plant(site, pool, api):
    labels = {"slurm-tpu-cluster": "lab", "slurm-tpu-pool": pool, "slurm-tpu-slice": "0"}
    site.cloud.plant(ELSEWHERE, f"lab-{pool}-0", labels, api=api)


def names(site):
    return {it.name for it in site.cloud.slices()}


def test_looking_at_running_jobs_and_then_deleting_their_slices(lab, tmp_path):
    metrics = tmp_path / "tpu.prom"
    site = lab(POOLS, config={"sync": {"interval": "2s", "metrics_file": str(metrics)}}, sync=True)
    old, new = (site.hold_job("-p", pool, "-A", "=1+1") for pool in POOLS)
    for job in (old, new):
        site.wait_for_job(job, "RUNNING", timeout=120)
    site.wait_for(lambda: 'slurm_tpu_chips{cluster="lab",pool="new",use="job"} 8.0' in metrics.read_text())
    site.stop_sync()

    watching = (*SLURM_TPU, "status", "--watch", "--json")
    with subprocess.Popen(watching, env=site.environ, stdout=subprocess.PIPE) as watch:
        seen = json.loads(watch.stdout.readline())
        watch.send_signal(signal.SIGINT)
    assert watch.returncode == 0
    assert {it["slice"]: it["jobs"] for it in seen["slices"]} == {"old-0": [str(old)], "new-0": [str(new)]}
    assert [it["api"] for it in site.tpu("list", "--json")["tpus"]] == ["compute", "tpu"]
    described = site.tpu("describe", "new-0", "--json")
    assert {it["node"]: it["address"] for it in described["workers"]} == {
        name: node.address for name, node in site.nodes("new-0-[0-1]").items()
    }
    operations = re.findall(r"projects/[^ ,]+/operations/[\w-]+", json.dumps(described["history"]))
    assert site.tpu("wait", *operations).count("is done") == len(set(operations)) > 2

    plant(site, "lost", "tpu")
    assert [it["name"] for it in site.tpu("cleanup", "--yes", "--json")["items"]] == ["lab-lost-0"]
    plant(site, "gone", "compute")
    skipped = site.attempt(*SLURM_TPU, "cleanup", "--all", "--yes")
    assert (skipped.returncode, names(site)) == (1, {"lab-old-0", "lab-new-0"})
    assert f"lab-old-0 in {ZONE} is skipped: it runs job {old}" in skipped.stderr

    assert site.tpu("reimage", "old") == f"old-0 will be deleted when job {old} has ended\n"
    site.finish(old)
    site.wait_for_job(old, "COMPLETED")
    site.wait_for(lambda: names(site) == {"lab-new-0"})

    assert site.tpu("cleanup", "--pool", "new", "--force", "--yes", "--json")["paused"] == ["new"]
    assert site.cloud.resources() == []
    assert site.wait_for_job(new, "PENDING").restarts == 1
    site.run("scancel", new)
    assert "new is open again" in site.tpu("unpause")
    site.wait_for(lambda: all(it.states == AT_REST for it in site.nodes().values()))

    # At 900 an hour, four chips cost 1 a second. A run of this test may straddle two months.
    times = site.run("env", "SLURM_TIME_FORMAT=%s", "squeue", "-htall", "-j", old, "-o", "%S %e").split()
    began, ended = map(int, times)
    months = {time.strftime("%Y-%m", time.gmtime(at)) for at in (began, ended)}
    reports = [site.tpu("usage", "--by", "account", "--month", month, "--csv") for month in months]
    rows = [row for text in reports for row in csv.DictReader(text.splitlines())]
    assert sum(float(row["cost"] or 0) for row in rows if row["account"] == "'=1+1") == pytest.approx(
        ended - began
    )


def test_tearing_down_when_slurmctld_is_gone(lab, tmp_path):
    site = lab(POOLS, slurm_conf={"MessageTimeout": 2})
    for pool, api in (("old", "tpu"), ("new", "compute"), ("kept", "tpu")):
        plant(site, pool, api)
    site.cluster.kill()

    done = site.attempt(*DESTROY_NODES, "lab", "--exclude", "kept-0")
    assert (done.returncode, names(site)) == (0, {"lab-kept-0"}), done.stderr
    assert "going on without Slurm" in done.stderr

    # On another host, whose config only says how to reach the cloud.
    config = yaml.safe_load(site.cluster.config.read_text()) | {"cluster": "other"}
    (tmp_path / "slurm-tpu.yaml").write_text(yaml.safe_dump(config))
    done = site.attempt(*DESTROY_NODES, "lab", env={"SLURM_CONF": str(tmp_path / "slurm.conf")})
    assert (done.returncode, site.cloud.resources()) == (0, []), done.stderr
