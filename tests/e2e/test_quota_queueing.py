"""Slurm queues jobs for a quota's chips, which it counts as licenses."""

import json
import re

import pytest

from tests.support.lab import ZONE

OTHER_ZONE = "us-east5-b"
GRANT = {"generation": "v6e", "zones": [ZONE], "chips": 8}
POOLS = {
    "small": {"accelerator": "v6e-4", "slices": 3, "slices_per_job": 3},
    "large": {"accelerator": "v6e-8"},
}


def licenses(lab, job):
    return set(re.findall(r"[\w-]+:\d+", lab.run("squeue", "-h", "-j", job, "-o", "%W")))


def update(lab, job, *changes):
    def answered():
        # Without slurmdbd, newer releases answer a change of partition with whatever errno last held.
        done = lab.attempt("scontrol", "update", f"jobid={job}", *changes)
        return not re.search("Resource temporarily unavailable|Interrupted system call", done.stderr) and done

    done = lab.wait_for(answered, f"Slurm to take {changes}")
    assert done.returncode == 0, done.stderr
    return licenses(lab, job)


def refusal(lab, *command):
    done = lab.attempt(*command)
    assert done.returncode, done.stdout
    return done.stderr


def wait_for_backfill(lab):
    """Until a whole cycle has run that began after this call."""

    def cycles():
        return int(re.search(r"Backfilling stats.*?Total cycles: (\d+)", lab.run("sdiag"), re.DOTALL)[1])

    before = cycles()
    lab.wait_for(lambda: cycles() >= before + 2, "backfill to run")


@pytest.fixture(scope="module")
def shared(module_lab):
    pools = POOLS | {
        "huge": {"accelerator": "v6e-16"},
        "either": {"accelerator": "v6e-4", "zones": [ZONE, OTHER_ZONE], "slices": 3, "slices_per_job": 3},
        "lapsed": {"accelerator": "v5litepod-4"},
    }
    quotas = {"grant": GRANT, "old": GRANT | {"generation": "v5e", "expires": "2020-01-31"}}
    return module_lab(
        pools,
        config={"quotas": quotas},
        slurm_conf={"Licenses": "matlab:2"},
        emulator={"tpu_chip_quota": 8},
        site_nodes=1,
        sync=True,
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-p small", {"slurm-tpu-grant:4"}),
        ("-p small -N2", {"slurm-tpu-grant:8"}),
        ("-p large -L matlab:2", {"slurm-tpu-grant:8", "matlab:2"}),
        ("-p large -L slurm-tpu-grant:1", {"slurm-tpu-grant:8"}),
        ("-p large,small", {"slurm-tpu-grant:4"}),
        ("-p huge,large", {"slurm-tpu-grant:8"}),
        ("-p either -N3", set()),
        ("-p small,either", set()),
        ("-p small,cpu", set()),
        ("-p cpu -L matlab:1", {"matlab:1"}),
        ("-p cpu -L slurm-tpu-grant:8", set()),
    ],
)
def test_a_job_asks_for_the_chips_that_it_needs_wherever_it_runs(shared, options, expected):
    assert licenses(shared, shared.sbatch("--hold", *options.split(), script="true")) == expected


def test_a_waiting_jobs_licenses_follow_each_change(shared):
    job = shared.sbatch("--hold", "-p", "large", script="true")
    assert update(shared, job, "partition=small") == {"slurm-tpu-grant:4"}
    assert update(shared, job, "licenses=matlab:1") == {"slurm-tpu-grant:4", "matlab:1"}
    assert update(shared, job, "numnodes=2-2") == {"slurm-tpu-grant:8", "matlab:1"}
    # Slurm passes on the filter's own words only at submission.
    assert "violates accounting" in refusal(shared, "scontrol", "update", f"jobid={job}", "numnodes=3-3")
    assert update(shared, job, "licenses=") == {"slurm-tpu-grant:8"}
    assert update(shared, job, "partition=either") == set()
    assert update(shared, job, "partition=small") == {"slurm-tpu-grant:8"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-p huge", f"needs 16 chips of huge in one zone, but quota grant allows 8 in {ZONE}"),
        ("-p small -N3", f"needs 12 chips of small in one zone, but quota grant allows 8 in {ZONE}"),
        ("-p lapsed", "quota old expired after 2020-01-31"),
    ],
)
def test_a_job_that_can_never_fit_is_refused_with_the_numbers(shared, options, message):
    assert message in refusal(shared, "sbatch", "--wrap", "true", *options.split())


def test_a_job_for_the_whole_quota_is_not_starved_and_idle_slices_make_way_for_it(shared):
    lab = shared
    first = lab.hold_job("-p", "small", "-t", "30")
    lab.wait_for_job(first, "CONFIGURING", "RUNNING")
    large = lab.hold_job("-p", "large", "-t", "30")
    later = lab.hold_job("-p", "small", "-t", "60")
    # This one ends before the large job could start, so it may use the chips that are kept for that.
    short = lab.sbatch("-p", "small", "-t", "5", script="true")
    lab.wait_for_job(short, "COMPLETED")
    wait_for_backfill(lab)

    assert [lab.job(job).state for job in (large, later)] == ["PENDING", "PENDING"]
    in_use = "4 of the 8 chips of quota grant are in use"
    assert f"is waiting for chips: it needs 8 chips, and {in_use}" in lab.tpu("why", large)
    assert f"it needs 4 chips, and {in_use}" in lab.tpu("why", later)
    assert len(lab.cloud.slices()) == 2

    lab.finish(first)
    assert lab.wait_for_job(large, "RUNNING").restarts == 0
    assert [it.name for it in lab.cloud.slices()] == ["lab-large-0"]
    assert lab.job(later).state == "PENDING"


@pytest.fixture
def site(bare_lab):
    return bare_lab


@pytest.mark.long
def test_jobs_follow_an_apply_that_adds_changes_or_removes_a_quota_and_the_sites_jobs_go_first(site):
    # With backfill off, a job starts only if the main scheduler gets as far as it.
    settings = {"Licenses": "matlab:2", "SchedulerParameters": "sched_interval=1,bf_interval=-1"}
    site.start(POOLS, slurm_conf=settings, site_nodes=1)
    site.tpu("apply")
    running = site.hold_job("-p", "small")
    site.wait_for_job(running, "RUNNING")
    large = site.hold_job("-p", "large", "-L", "matlab:1", "--begin=now+1hour")
    array = site.hold_job("-p", "small", "--array=1-3%2", "--begin=now+1hour")
    held = site.hold_job("-p", "small", "--hold")

    def apply(**quotas):
        site.edit(quotas=quotas)
        done = site.try_tpu("apply")
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    apply(grant=GRANT)
    assert licenses(site, large) == {"slurm-tpu-grant:8", "matlab:1"}
    assert licenses(site, running) == licenses(site, array) == {"slurm-tpu-grant:4"}
    checks = json.loads(site.try_tpu("doctor", "--json").stdout)["checks"]
    found = {it["name"]: it["status"] for it in checks if it["name"] in ("Licenses", "SchedulerParameters")}
    assert found == {"Licenses": "ok", "SchedulerParameters": "ok"}
    update(site, large, "starttime=now")
    site.wait_for(lambda: site.job(large).reason == "Licenses")
    site.wait_for_job(site.sbatch("-p", "cpu", script="true"), "COMPLETED")

    assert f"job {large} can no longer start, as it needs 8 chips" in apply(grant=GRANT | {"chips": 4})
    assert "quota grant is 4 chips, and a slice has 8" in site.tpu("why", large)

    apply(renamed=GRANT)
    assert licenses(site, large) == {"slurm-tpu-renamed:8", "matlab:1"}
    assert "4 of the 8 chips of quota renamed" in site.tpu("why", large)

    apply()
    assert site.wait_for_job(large, "RUNNING").restarts == 0
    assert licenses(site, large) == {"matlab:1"}
    assert licenses(site, running) == licenses(site, array) == set()
    assert site.job(array).reason == "BeginTime"
    assert site.job(held).reason.startswith("JobHeld")
