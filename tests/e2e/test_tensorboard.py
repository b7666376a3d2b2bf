"""`slurm-tpu tensorboard`, with real Slurm and a real TensorBoard."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
import requests

from slurm_tpu.emulator.cluster.network import Port, answers
from slurm_tpu.emulator.cluster.processes import SLURM_TPU

AWKWARD = """it's a "run" 100%j\n$(touch ran) #1"""
WRITE_EVENTS = """
import sys
from tensorboard.summary import Writer
writer = Writer(sys.argv[1])
writer.add_scalar("loss", 0.5, step=1)
writer.close()
"""


@pytest.fixture(scope="module")
def site(module_lab):
    """Its default partition is a TPU pool, and it has one other."""
    lab = module_lab({"tpu": {}}, site_nodes=1)
    lab.run("scontrol", "update", "partition=tpu", "default=yes")
    lab.run("scontrol", "update", "partition=cpu", "maxtime=90")
    return lab


@pytest.fixture
def tensorboard(site):
    def run(*args, **env):
        env |= {"XDG_STATE_HOME": str(site.dir / "state of 100%u"), "SLURM_TPU_CONFIG": "/missing.yaml"}
        return site.attempt(*SLURM_TPU, "tensorboard", *args, env=env)

    yield run
    site.run("scancel", "--me")
    assert not site.cloud.calls()


@pytest.fixture
def stand_in(tmp_path):
    """A PATH whose `tensorboard` is this line of shell."""

    def path(script):
        (tmp_path / "tensorboard").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "tensorboard").chmod(0o755)
        return f"{tmp_path}:{os.environ['PATH']}"

    return path


def queue(site, layout="%i"):
    return site.run("squeue", "-h", "-t", "PENDING,RUNNING", "-o", layout).splitlines()


def test_one_viewer_comes_up_is_found_by_any_spelling_and_goes_down(site, tensorboard):
    logdir = site.work / AWKWARD
    subprocess.run([sys.executable, "-c", WRITE_EVENTS, logdir / "first"], check=True)
    (site.work / "link").symlink_to(logdir)
    for_training = {"SBATCH_PARTITION": "tpu", "SBATCH_GRES": "tpu:4", "SBATCH_ARRAY_INX": "0-3"}
    in_a_job = {"SLURM_JOB_ID": "999", "SLURM_NTASKS": "4", "SLURM_MEM_PER_NODE": "648000"}

    with closing(Port()) as dead, ThreadPoolExecutor() as pool:
        env = for_training | in_a_job | {"http_proxy": f"http://127.0.0.1:{dead.number}"}
        ups = list(pool.map(partial(tensorboard, "up", "--json", **env), [f"{logdir}/", AWKWARD, "link"]))

    assert [up.returncode for up in ups] == [0, 0, 0], ups
    assert all(line.startswith("slurm-tpu: still ") for up in ups for line in up.stderr.splitlines())
    viewer = json.loads(ups[0].stdout)
    assert [json.loads(up.stdout) for up in ups] == 3 * [viewer]
    assert queue(site, "%i %P %l %C %m") == [f"{viewer['job']} cpu 1:30:00 1 500M"]
    site.wait_for(lambda: requests.get(f"{viewer['url']}data/runs", timeout=10).json() == ["first"])
    assert not list(site.dir.rglob("ran"))

    port = int(viewer["url"].rstrip("/").rpartition(":")[2])
    found = tensorboard("get", "./link/first/..").stdout
    assert found.startswith(f"ready: job {viewer['job']} serves http://127.")
    assert f"ssh -N -L {port}:{site.node('cpu0').address}:{port} " in found
    assert tensorboard("get", "link/first").stdout == "none\n"

    assert tensorboard("down", "link/", SCANCEL_PARTITION="tpu").stdout == f"stopped job {viewer['job']}\n"
    site.wait_for(lambda: not answers(("127.0.0.1", port)))
    assert tensorboard("down", "link").returncode == 0
    assert tensorboard("get", "link").stdout == "none\n"


def test_a_queued_viewer_is_named_and_kept_off_the_tpus(site, tensorboard, stand_in):
    path = stand_in("exit 1")
    site.wait_for_job(site.hold_job("-p", "cpu", "--exclusive", "-t5"), "RUNNING")

    queued = tensorboard("up", "gs://bucket/run/", "--wait=0", "--time=20", PATH=path)

    job = queue(site, "%i %T")[0].removesuffix(" PENDING")
    assert queued.returncode == 1
    assert queued.stdout.startswith(f"starting: job {job} is still queued")
    assert tensorboard("get", "gs://bucket/run").stdout.startswith(f"starting: job {job} ")
    assert site.run("squeue", "-h", "-j", job, "-o", "%l %x").split() == ["20:00", "tpu-0-[0-3]"]
    assert "--logdir gs://bucket/run " in site.run("scontrol", "write", "batch_script", job, "-")
    tensorboard("down", "gs://bucket/run")
    assert queue(site, "%T") == ["RUNNING"]


def test_a_viewer_that_dies_at_its_start_has_its_log_shown(tensorboard, stand_in):
    died = tensorboard("up", "not-yet", PATH=stand_in("echo No module named pkg_resources >&2; exit 1"))

    assert died.returncode == 1
    assert "not-yet does not exist yet" in died.stderr
    assert "is over (FAILED)" in died.stderr
    assert "No module named pkg_resources" in died.stderr


@pytest.mark.parametrize(
    ("args", "env", "status", "message"),
    [
        ([".", "-p", "tpu"], {}, 2, "a viewer never runs on a TPU; give --partition cpu"),
        ([".", "--time=0"], {}, 2, "not a time limit"),
        ([""], {}, 2, "names no directory"),
        (["gs://"], {}, 2, "names no directory"),
        (["../slurm.conf"], {}, 2, "is a file"),
        (["."], {"PATH": "/nowhere"}, 1, "tensorboard is not on PATH"),
    ],
)
def test_an_error_is_named_and_submits_nothing(site, tensorboard, args, env, status, message):
    refused = tensorboard("up", *args, **env)

    assert (refused.returncode, queue(site)) == (status, [])
    assert message in refused.stderr
