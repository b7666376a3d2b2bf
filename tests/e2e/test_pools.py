"""What a researcher with no config learns of the pools, and of what a job has cost."""

import re

import pytest

from tests.support.lab import ZONE
from tests.support.researcher import Researcher
from tests.support.slurmdbd import start_slurmdbd

OTHER_ZONE = "us-east5-b"
PRICE = 900
"""So that each second of four chips costs 1."""
POOLS = {
    "paid": {"accelerator": "v6e-4", "slices": 2, "zones": [OTHER_ZONE], "price_per_chip_hour": PRICE},
    "grant": {"accelerator": "v6e-4", "slices": 2, "capacity": "spot", "price_per_chip_hour": PRICE},
    "pod": {"accelerator": "v5p-32"},
}
QUOTAS = {"trc": {"generation": "v6e", "zones": [ZONE], "chips": 8, "free": True, "expires": "2099-01-31"}}


def started(lab, job, times=1):
    lab.wait_for(lambda: lab.output(job).count("started") >= times, f"start {times} of job {job}", timeout=90)


def run_for(lab, job, seconds):
    def has_run():
        minutes, rest = lab.run("squeue", "-h", "-j", job, "-o", "%M").split(":")
        return int(minutes) * 60 + int(rest) >= seconds

    lab.wait_for(has_run, interval=0.5)


def cost_in(said):
    return float(re.search(r"which cost ([\d.]+)", said)[1])


def cost_in_usage(lab, job):
    lab.tpu("sync")
    return next(it["cost"] for it in lab.tpu("usage", "--by=job", "--json")["rows"] if it["job"] == str(job))


def test_a_researcher_sees_the_pools_and_what_jobs_have_cost(lab):
    lab = lab(POOLS, config={"quotas": QUOTAS}, slurm_conf={"PrivateData": "jobs,usage,users"})
    ada = Researcher(lab)

    # As after an upgrade, nothing has been published yet.
    early = ada.attempt("slurm-tpu", "pools")
    assert re.search(r"(?m)^pod +v5p-32 +16 +4 +- .* 0/1 .* open +sbatch -p pod -N 4 job.sh$", early.stdout)
    assert (early.returncode, "are not published" in early.stderr) == (0, True)

    lab.start_sync()
    paid, free = ada.hold_job("-p", "paid"), ada.hold_job("-p", "grant")
    started(lab, paid), started(lab, free)
    lab.wait_for(lambda: ada.pools()["grant"]["start_seconds"], interval=1)
    table = ada.run("slurm-tpu", "pools")
    assert re.search(rf"(?m)^grant +v6e-4 +4 +1 +spot +{ZONE} +free +0/2 +4 +\d+s +open ", table)
    assert re.search(rf"(?m)^paid +v6e-4 +4 +1 +on-demand +{OTHER_ZONE} +900 +0/2 +- ", table)
    assert f"Quota trc has 4 of 8 chips left in {ZONE}, free of charge, until 2099-01-31, for grant." in table

    run_for(lab, paid, 2)
    for job in (paid, free):
        lab.finish(job)
        lab.wait_for_job(job, "COMPLETED")
    assert "which cost nothing" in ada.why(free)
    assert cost_in(ada.why(paid)) == cost_in_usage(lab, paid) >= 2

    lab.run("scontrol", "update", "partition=pod", "state=down")
    pools = ada.pools()
    assert [pools["grant"][key] for key in ("warm_slices", "available_chips")] == [1, 8]
    assert pools["pod"]["state"] == "closed"


@pytest.mark.long
def test_a_new_price_needs_no_reload_and_leaves_earlier_jobs_and_slices_alone(bare_lab):
    lab = bare_lab.start({"paid": POOLS["paid"]}, site_nodes=1)
    lab.tpu("apply")
    ada = Researcher(lab)
    assert ada.pools()["paid"]["price_per_chip_hour"] == PRICE
    job = ada.sbatch("-p", "paid", script="sleep 2")
    lab.wait_for_job(job, "COMPLETED")
    before, restarts, slices = cost_in(ada.why(job)), lab.restarts, lab.cloud.slices()

    lab.edit(pools={"paid": POOLS["paid"] | {"price_per_chip_hour": 1}})
    assert "slurmctld" not in lab.tpu("apply")
    assert (lab.restarts, lab.cloud.slices()) == (restarts, slices)
    lab.stop_sync()
    for reload in (lab.reconfigure, lab.restart_slurmctld):
        reload()
        assert ada.pools()["paid"]["price_per_chip_hour"] == 1
    assert cost_in(ada.why(job)) == before
    sites = ada.sbatch(script="true")
    lab.wait_for_job(sites, "COMPLETED")
    assert ada.why(sites) == f"Job {sites} has completed.\n"


@pytest.mark.long
def test_a_job_that_is_cancelled_while_its_slice_boots_is_not_told_of_a_cost(lab):
    lab = lab({"paid": POOLS["paid"]}, sync=True)
    ada = Researcher(lab)
    running = ada.hold_job("-p", "paid")
    started(lab, running)
    lab.machines.hold()
    booting = ada.hold_job("-p", "paid")
    lab.wait_for_job(booting, "CONFIGURING")
    lab.wait_for(lambda: len(lab.cloud.slices()) == 2)
    run_for(lab, booting, 2)
    ada.run("scancel", running, booting)
    for job in (running, booting):
        lab.wait_for_job(job, "CANCELLED")
    assert "It is not known to have used any chip-hours" in ada.why(booting)
    assert cost_in(ada.why(running)) == cost_in_usage(lab, running)


@pytest.mark.long
def test_a_long_array_is_given_the_sum_of_all_its_tasks(lab):
    lab = lab({"paid": POOLS["paid"] | {"slices": 6}}, sync=True)
    ada = Researcher(lab)
    array = ada.sbatch("-p", "paid", "--array=1-22", script="sleep 1")
    lab.wait_for(lambda: not lab.run("squeue", "-h"), "the array to end", timeout=120)
    *each, more, total = ada.why(array).splitlines()
    assert more == f"That leaves 2 more tasks; ask about one as {array}_N."
    assert total.startswith("The 22 tasks that have ended")
    assert cost_in(total) == sum(cost_in(ada.why(f"{array}_{task}")) for task in range(1, 23)) >= 22
    assert [line.split()[1] for line in each] == [f"{array}_{task}" for task in range(1, 21)]


@pytest.mark.long
def test_an_array_is_asked_about_as_squeue_shows_it_and_a_short_one_is_summed_too(lab):
    lab = lab({"paid": POOLS["paid"]}, sync=True)
    ada = Researcher(lab)
    array = ada.hold_job("-p", "paid", "--array=0-2%1")
    lab.wait_for_job(f"{array}_0", "RUNNING")
    [waiting] = lab.wait_for(lambda: re.findall(r"(\S+) JobArrayTaskLimit", ada.run("squeue", "-o%i %r")))
    assert f"Job {array}_[1-2] is waiting for other tasks of its array to end" in ada.why(waiting)

    for task in range(3):
        lab.wait_for_job(f"{array}_{task}", "RUNNING")
        lab.finish(ada.run("squeue", "-h", "-o%A", "-j", f"{array}_{task}").strip())
    lab.wait_for(lambda: not lab.run("squeue", "-h"), "the array to end")
    assert ada.why(array).splitlines()[-1].startswith("The 3 tasks that have ended used")


@pytest.mark.long
def test_accounting_has_every_run_of_a_job_that_slurmctld_has_forgotten(bare_lab):
    lab = bare_lab
    settings = start_slurmdbd(lab._stack, lab.cluster) | {"MinJobAge": 5}
    lab.start({"paid": POOLS["paid"]}, slurm_conf=settings, site_nodes=1)
    lab.tpu("apply")
    lab.start_sync()
    ada = Researcher(lab)
    job = ada.hold_job("-p", "paid")
    started(lab, job)
    run_for(lab, job, 4)
    (first,) = lab.cloud.slices()
    lab.cloud.preempt(first.zone, first.name)
    started(lab, job, times=2)
    run_for(lab, job, 2)
    lab.machines.hold()
    booting = ada.hold_job("-p", "paid")
    lab.wait_for_job(booting, "CONFIGURING")
    run_for(lab, booting, 3)
    ada.run("scancel", booting)
    lab.finish(job)
    lab.wait_for(lambda: not lab.run("squeue", "-h", "-t", "all"), "Slurm to forget them", timeout=150)

    said = ada.why(job)
    assert said.startswith(f"Job {job} has completed; it had been requeued once because ")
    assert "over 2 runs" in said and "earlier run" not in said
    # `usage` ends the first run at the reconcile after Slurm has.
    assert cost_in(said) == pytest.approx(cost_in_usage(lab, job), abs=4)
    assert "It ended before its slice was up, and used no chip-hours" in ada.why(booting)


@pytest.mark.long
@pytest.mark.root
@pytest.mark.parametrize("private", ["nodes", "partitions"])
def test_a_cluster_that_hides_its_nodes_says_so(lab, private):
    lab = lab({"paid": POOLS["paid"]}, slurm_conf={"PrivateData": private}, sync=True)
    ada = Researcher(lab)
    job = ada.sbatch("-p", "paid", script="true")
    lab.wait_for_job(job, "COMPLETED")
    refused = ada.attempt("slurm-tpu", "pools")
    assert (refused.returncode, "PrivateData" in refused.stderr) == (1, True), refused
    said = ada.attempt("slurm-tpu", "why", job)
    assert (said.stdout, "hides its nodes" in said.stderr) == (f"Job {job} has completed.\n", True), said


@pytest.mark.long
def test_a_cluster_without_pools_has_an_empty_list(bare_lab):
    ada = Researcher(bare_lab.start(POOLS, site_nodes=1))
    assert ada.pools() == {}
    assert "no TPU pool" in ada.attempt("slurm-tpu", "pools").stderr
