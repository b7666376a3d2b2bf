"""The cluster that the demo and the other tests stand on."""

import time
from contextlib import ExitStack

import pytest

from slurm_tpu.emulator.cluster.network import answers
from slurm_tpu.emulator.cluster.processes import ClusterError
from tests.support.lab import ZONE, Lab
from tests.support.processes import processes_in

DETACHED = "setsid sleep 600 & touch started-$SLURMD_NODENAME; sleep 600"


def test_site_nodes_run_jobs_at_their_own_addresses_across_a_restart(lab):
    lab = lab({"a": {}}, site_nodes=2)
    lab.restart_slurmctld()
    job = lab.sbatch("-N2", script="srun printenv SLURMD_NODENAME")
    lab.wait_for_job(job, "COMPLETED")
    assert sorted(lab.output(job).split()) == ["cpu0", "cpu1"]
    assert answers((lab.node("cpu1").address, lab.cluster.slurmd_port))
    assert not answers(("127.0.0.1", lab.cluster.slurmd_port))


def test_a_held_host_boots_when_released_and_a_halted_one_dies_with_its_jobs(lab):
    lab = lab({"a": {}})
    lab.machines.hold("a-0-2")
    job = lab.sbatch("-p", "a", script=f"srun sh -c '{DETACHED}'")
    lab.wait_for(lambda: lab.machines.running.keys() == {"a-0-0", "a-0-1", "a-0-3"})
    assert lab.job(job).state == "CONFIGURING"
    lab.machines.release()
    lab.wait_for(lambda: len(list(lab.work.glob("started-*"))) == 4)
    addresses = [worker.address for worker in lab.cloud.workers(ZONE, "lab-a-0")]
    assert [node.address for node in lab.nodes().values()] == addresses
    assert processes_in(lab.work).count("sleep") == 8

    lab.cloud.preempt(ZONE, "lab-a-0")
    lab.wait_for(lambda: not processes_in(lab.work) and not processes_in(lab.dir / "hosts"))
    assert not any(answers((address, lab.cluster.slurmd_port)) for address in addresses)


def test_a_job_whose_booting_hosts_go_down_is_requeued_despite_the_prolog(lab):
    lab = lab({"a": {}})
    lab.machines.hold()
    job = lab.sbatch("-p", "a", script="true")
    lab.wait_for(lambda: lab.node("a-0-0").address != "a-0-0" or lab.cloud.slices())
    lab.update("a-0-[0-3]", state="down", reason="broken")
    lab.update("a-0-[0-3]", state="power_down_force", reason="broken")
    assert lab.wait_for_job(job, "PENDING", timeout=25).restarts == 1
    lab.wait_for(lambda: "wait-for-nodes" not in processes_in(lab.dir))


def test_nothing_is_left_after_a_failure():
    with pytest.raises(ZeroDivisionError), ExitStack() as stack:
        lab = Lab(stack).start({"a": {}}, site_nodes=1)
        lab.sbatch(script=DETACHED)
        lab.wait_for((lab.work / "started-cpu0").exists)
        assert {"munged", "slurmctld", "slurmd", "sleep"} <= set(processes_in(lab.dir))
        raise ZeroDivisionError
    assert processes_in(lab.dir) == []
    assert not lab.dir.exists()


def test_a_slurmctld_that_cannot_start_says_why(lab):
    with pytest.raises(ClusterError, match=r"(?s)slurmctld did not start.*nowhere"):
        lab({"a": {}}, slurm_conf={"SelectType": "select/nowhere"})


def test_slurm_sees_that_a_host_has_rebooted_even_while_it_keeps_calling_it(lab):
    lab = lab({"a": {"accelerator": "v6e-4"}})
    job = lab.hold_job("-p", "a")
    lab.wait_for_job(job, "RUNNING")
    slurmd = (lab.node("a-0").address, lab.cluster.slurmd_port)
    lab.cloud.repair(ZONE, "lab-a-0")
    lab.wait_for(lambda: not answers(slurmd))
    heard = time.time()
    lab.wait_for(lambda: time.time() > heard + 3)  # Slurm compares whole seconds.

    lab.cloud.repair(ZONE, "lab-a-0", 0)
    lab.wait_for(lambda: answers(slurmd))

    call = ("timeout", 2, "scancel", "--batch", "--signal=CONT", job)  # On a requeued job it blocks.
    lab.wait_for(lambda: lab.attempt(*call) and lab.job(job).restarts)
