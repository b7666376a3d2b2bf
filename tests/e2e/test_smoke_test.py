"""`slurm-tpu smoke-test`, on real Slurm and the emulated cloud."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.lab import ZONE

STAGES = ["submit", "allocate", "request", "create", "boot", "job", "delete"]
ONE_HOST = {"accelerator": "v6e-4"}


def smoke_test(lab, *args):
    return lab.attempt(*lab.cluster.slurm_tpu, "smoke-test", *args, timeout=240)


def report_of(lab, *args):
    done = smoke_test(lab, "--yes", "--json", *args)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    return report


def statuses(report):
    assert [stage["name"] for stage in report["stages"]] == STAGES
    return " ".join(stage["status"] for stage in report["stages"])


def verdict(report, words):
    (found,) = [it["verdict"] for it in report["guesses"] if words in it["guess"]]
    return found


@contextmanager
def start(lab, pool):
    """In a process group of its own, as under a terminal."""
    process = subprocess.Popen(
        [*lab.cluster.slurm_tpu, "smoke-test", pool, "--yes", "--json"],
        env=lab.environ,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    with process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_stage(process, stage):
    assert any(line.startswith(stage) for line in process.stderr)


def ending(process):
    stdout, stderr = process.communicate(timeout=200)
    assert stdout, stderr
    return json.loads(stdout)


def assert_nothing_is_left(lab):
    assert lab.cloud.resources() == []
    assert lab.run("squeue", "-h") == ""


@pytest.mark.long
def test_it_asks_then_runs_a_job_and_deletes_the_slice(lab):
    lab = lab({"big": {"slices": 2, "price_per_chip_hour": 2.5}})
    unanswered = smoke_test(lab, "big")
    assert unanswered.returncode == 1 and "about 10.00, at 40.00 an hour" in unanswered.stderr
    assert "nothing was bought" in unanswered.stderr and lab.run("squeue", "-h", "-tall") == ""
    assert smoke_test(lab, "bog", "--yes").returncode == 2

    lab.machines.hold()
    with start(lab, "big") as process:
        wait_for_stage(process, "create")
        for worker in lab.cloud.workers(ZONE, "lab-big-1"):
            lab.cloud.set_guest_attribute(worker, "hostkeys/ssh-rsa", f"key of {worker.number}")
        lab.machines.release()
        report = ending(process)
    assert (process.returncode, statuses(report)) == (0, "ok ok ok ok ok ok ok")
    assert "a step ran on 4 hosts" in report["stages"][5]["detail"]
    for words in ("batches", "operations.list", "locations/-", "order of the workers"):
        assert verdict(report, words) == "confirmed"
    assert verdict(report, "TPU7x") == "not shown"
    assert_nothing_is_left(lab)
    assert lab.tpu("status", "--json")["paused_pools"] == []


def test_ctrl_c_during_the_boot_deletes_the_slice_however_often_it_is_pressed(lab):
    lab = lab({"big": {}}, emulator={"batch_refusal": 404})
    lab.machines.hold()
    with start(lab, "big") as process:
        wait_for_stage(process, "create")
        os.killpg(process.pid, signal.SIGINT)
        wait_for_stage(process, "Cleaning up")
        os.killpg(process.pid, signal.SIGINT)
        report = ending(process)
    assert (process.returncode, statuses(report)) == (1, "ok ok ok ok interrupted skipped ok")
    assert verdict(report, "batches") == "wrong"
    assert_nothing_is_left(lab)


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_an_interrupt_right_after_the_submission_leaves_nothing(lab, number):
    lab = lab({"big": {}})
    lab.machines.hold()
    with start(lab, "big") as process:
        wait_for_stage(process, "submit" if number == signal.SIGINT else "allocate")
        os.killpg(process.pid, number)
        report = ending(process)
    assert report["interrupted"] and statuses(report).endswith("skipped ok")
    assert_nothing_is_left(lab)


@pytest.mark.long
@pytest.mark.parametrize("deletable", [True, False])
def test_an_interrupted_create_shows_whether_google_deletes_a_node_that_is_being_made(lab, deletable):
    # A delete that begins and ends between two of the smoke test's polls shows it nothing.
    cloud = {"create_seconds": 30, "delete_seconds": 15, "delete_while_creating": deletable}
    lab = lab({"one": ONE_HOST}, emulator=cloud)
    lab.machines.hold()
    lab.start_sync()
    with start(lab, "one") as process:
        wait_for_stage(process, "request")
        process.terminate()
        report = ending(process)
    assert statuses(report) == "ok ok ok interrupted skipped skipped ok"
    assert verdict(report, "A CREATING node") == ("confirmed" if deletable else "wrong")
    assert_nothing_is_left(lab)
    lab.cloud.configure(create_seconds=0.3)


@pytest.mark.long
def test_a_refused_create_is_named_with_its_fix_and_without_the_sites_names(lab):
    lab = lab({"one": ONE_HOST})
    message = "Permission 'tpu.nodes.create' denied to ctl@example.com at 10.1.2.3 on my-project"
    lab.cloud.fail("*nodes.create", status=403, message=message, times=None)
    done = smoke_test(lab, "one", "--yes")
    assert (
        done.returncode == 1 and "The create stage failed" in done.stdout and "slurm-tpu setup" in done.stdout
    )
    assert "tpu.nodes.create" in done.stdout
    assert not any(it in done.stdout + done.stderr for it in ("my-project", "10.1.2.3", "ctl@"))
    assert_nothing_is_left(lab)


@pytest.mark.long
def test_a_stockout_and_a_failed_boot_each_cost_one_try(lab):
    lab = lab({"one": ONE_HOST, "two": ONE_HOST})
    lab.cloud.stockout(ZONE)
    report = report_of(lab, "one")
    assert (report["failed_stage"], "add zones" in report["stages"][3]["fix"]) == ("create", True)
    assert "is cooling down" in smoke_test(lab, "one", "--yes").stderr

    lab.cloud.clear_faults()
    lab.machines.hold()
    with start(lab, "two") as process:
        wait_for_stage(process, "create")
        (worker,) = lab.cloud.workers(ZONE, "lab-two-0")
        lab.cloud.set_guest_attribute(worker, "slurm-tpu/failed", "mounts: access denied by server")
        report = ending(process)
    assert statuses(report) == "ok ok ok ok failed skipped ok" and "export" in report["stages"][4]["fix"]
    assert len([call for call in lab.cloud.calls() if call.method.endswith("nodes.create")]) == 2
    assert_nothing_is_left(lab)


@pytest.mark.long
def test_a_job_that_slurm_accepted_after_sbatch_gave_up_is_followed_and_its_slice_deleted(lab, tmp_path):
    lab = lab({"one": ONE_HOST})
    sbatch = tmp_path / "sbatch"
    real = shutil.which("sbatch", path=lab.environ["PATH"])
    sbatch.write_text(
        f'#!/bin/sh\n{real} "$@" >/dev/null\ntouch "$0.ran"\necho Socket timed out >&2\nexit 1\n'
    )
    sbatch.chmod(0o755)
    path = f"PATH={tmp_path}:{lab.environ['PATH']}"
    done = lab.attempt("env", path, *lab.cluster.slurm_tpu, "smoke-test", "one", "-y", "--json", timeout=240)
    assert sbatch.with_suffix(".ran").exists()
    assert statuses(json.loads(done.stdout)) == "ok ok ok ok ok ok ok"
    assert_nothing_is_left(lab)


@pytest.mark.long
def test_it_deletes_only_a_slice_that_it_made(lab):
    lab = lab(
        {"one": ONE_HOST | {"slices": 2, "when_idle": "stop"}, "fixed": ONE_HOST | {"static_slices": 1}},
        sync=True,
    )
    theirs = lab.hold_job("-p", "one", "-w", "one-1")
    lab.wait_for_job(theirs, "RUNNING")
    assert statuses(report_of(lab, "one")) == "ok ok ok ok ok ok ok"
    lab.wait_for(lambda: lab.node("fixed-0").states == {"IDLE", "CLOUD"})
    assert statuses(report_of(lab, "fixed")) == "ok ok skipped skipped skipped ok skipped"
    assert {it.name for it in lab.cloud.slices()} == {"lab-one-1", "lab-fixed-0"}
    assert lab.job(theirs).state == "RUNNING"

    refused = report_of(lab, "fixed", "--", "--constraint=absent")
    assert refused["failed_stage"] == "submit" and "feature" in refused["stages"][0]["detail"]


@pytest.mark.long
def test_a_compute_slice_shows_the_guesses_about_groups(lab):
    lab = lab({"big": {"accelerator": "tpu7x-16"}}, emulator={"delete_seconds": 5})
    report = report_of(lab, "big")
    assert statuses(report) == "ok ok ok ok ok ok ok"
    shown = ("createInstances", "currentActions.deleting", "TPU7x boots", "operations.list")
    assert [verdict(report, it) for it in shown] == ["confirmed"] * 4
    assert_nothing_is_left(lab)
