"""Controllers that are not what they were."""

import os
import pwd
import subprocess
import sys
from contextlib import ExitStack

import pytest

from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from tests.support.lab import ZONE, Lab
from tests.support.still_works import prove_it_still_works
from tests.support.stories import ONE_HOST, Pool

POOLS = {"a": {"accelerator": ONE_HOST, "orphan_grace": "1s"}}


def sync_past_the_grace(lab):
    """The last of as many runs as it takes for an orphan's grace to end."""

    def past():
        lab.attempt(*SLURM_TPU, "sync")
        preview = lab.attempt(*SLURM_TPU, "sync", "--dry-run")
        return "to be deleted at" not in preview.stdout

    lab.wait_for(past)
    return lab.attempt(*SLURM_TPU, "sync")


def test_a_slurmctld_that_lost_its_state_deletes_no_slice_until_its_slurmd_is_silent(lab):
    lab = lab(POOLS)
    pool = Pool(lab, "a", [ZONE])
    pool.running_job()
    lab.restart_slurmctld("-c")
    assert "POWERED_DOWN" in lab.node("a-0").states

    done = sync_past_the_grace(lab)
    assert (done.returncode, pool.deletes()) == (1, [])
    assert "Slurm may have lost its state" in done.stderr

    lab.machines.crash("a-0")
    pool.wait_for(lambda: lab.attempt(*SLURM_TPU, "sync") and not pool.slices())


@pytest.mark.long
def test_a_cloned_controller_neither_deletes_nor_takes_the_originals_slice(lab):
    original = lab(POOLS)
    pool = Pool(original, "a", [ZONE])
    # With no slurmd to answer, only the controller's label protects it.
    original.machines.hold()
    job = pool.submit()
    pool.wait_for(pool.slices)

    with ExitStack() as stack:
        clone = Lab(stack)
        clone.url = original.url
        cloned = Pool(clone.start(POOLS, slurm_conf={"ClusterName": "clone"}), "a", [ZONE])
        assert "is not this cluster's" in cloned.wait_for_requeue(cloned.submit()).admin_comment
        assert "is not this cluster's" in sync_past_the_grace(clone).stderr

    original.machines.release()
    assert pool.wait_for_job(job, "COMPLETED").restarts == 0
    assert (len(pool.creates()), pool.deletes()) == (1, [])


def test_a_hook_at_work_neither_holds_up_a_reconfigure_nor_is_ended_by_it(lab):
    lab = lab(POOLS)
    pool = Pool(lab, "a", [ZONE])
    lab.cloud.fail("nodes.create", times=None)
    lab.update("a-0", state="power_up")
    pool.wait_for(pool.creates)

    lab.run("scontrol", "reconfigure")
    lab.cloud.clear_faults()
    pool.wait_for(lambda: lab.node("a-0").states == {"IDLE", "CLOUD"})


def test_at_slurms_own_timeout_the_resume_fail_program_deletes_the_slice_and_frees_the_nodes(lab):
    lab = lab(POOLS)
    pool = Pool(lab, "a", [ZONE])
    include = lab.dir / "slurm-tpu.conf"
    rendered = include.read_text()
    words = rendered.split(" ")
    include.write_text(" ".join("ResumeTimeout=8" if it.startswith("ResumeTimeout=") else it for it in words))
    lab.restart_slurmctld()
    lab.machines.hold()
    lab.update("a-0", state="power_up")
    pool.wait_for(pool.deletes)
    pool.wait_for_rest()
    assert "slurm-tpu-resume-fail" in pool.log()
    include.write_text(rendered)


@pytest.mark.root
@pytest.mark.long
def test_root_leaves_no_file_that_would_lock_slurm_users_hooks_out():
    user = pwd.getpwnam("daemon")
    if subprocess.run([sys.executable, "-c", "import slurm_tpu"], user=user.pw_uid, cwd="/").returncode:
        pytest.skip("other users cannot read this checkout")
    with ExitStack() as stack:
        lab = Lab(stack)
        os.chown(lab.dir / "slurmctld", user.pw_uid, user.pw_gid)
        directories = {key: lab.dir / "var" / key for key in ("state_dir", "log_dir")}
        config = {key: str(path) for key, path in directories.items()}
        lab.start(POOLS, config=config, slurm_conf={"SlurmUser": user.pw_name})
        pool = Pool(lab, "a", [ZONE])

        lab.run("sh", "-c", 'umask 077; exec "$@"', "sh", *SLURM_TPU, "sync")
        pool.wait_for_job(pool.submit(), "COMPLETED")
        assert "called for a-0" in (directories["log_dir"] / "slurm-tpu.log").read_text()
        lab.run("slurm-tpu-suspend", "a-0")
        assert pool.slices() == []

        (directories["state_dir"] / "ledger.db").unlink()
        elsewhere = {"SLURM_CONF": str(lab.dir / "typo.conf")}
        assert "typo.conf" in lab.attempt(*SLURM_TPU, "sync", env=elsewhere).stderr
        files = [it for path in directories.values() for it in (path, *path.iterdir())]
        assert {it.owner() for it in files} == {user.pw_name}

        outsider = subprocess.run([*SLURM_TPU, "sync"], user=65534, env=lab.environ, capture_output=True)
        assert b"run this as SlurmUser or root" in outsider.stderr
        prove_it_still_works(lab)
