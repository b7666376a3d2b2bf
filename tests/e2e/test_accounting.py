"""The recipes of docs/accounting.md, on a cluster with a real slurmdbd."""

import re
import shlex
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.failure_logs import logs_on_failure
from tests.support.site import BareLab
from tests.support.slurmdbd import USER, start_slurmdbd

pytestmark = pytest.mark.long

PAGE = Path(__file__).parents[2] / "docs" / "accounting.md"
POOLS = {
    "small": {"accelerator": "v6e-4", "slices": 3, "price_per_chip_hour": 1.35},
    "large": {"accelerator": "v6e-8"},
    "fresh": {"accelerator": "v6e-4"},
}


@pytest.fixture
def site():
    with ExitStack() as stack:
        lab = BareLab(stack)
        # sreport stops at the present, rounded to the nearest hour. In this time zone it is now half past.
        lab.environ["TZ"] = f"LAB-00:{(31 - time.gmtime().tm_min) % 60:02}"
        settings = start_slurmdbd(stack, lab.cluster) | {
            "AccountingStorageEnforce": "safe",
            "AccountingStorageTRES": "license/matlab",
            "Licenses": "matlab:2",
            "PriorityType": "priority/multifactor",
        }
        lab.start(POOLS, slurm_conf=settings, site_nodes=1)
        for account in ("vision", "speech"):
            lab.run("sacctmgr", "-i", "add", "account", account)
            lab.run("sacctmgr", "-i", "add", "user", USER, f"account={account}")
        lab.tpu("apply")
        stack.enter_context(logs_on_failure(lab.logs))
        yield lab


def recipe(lab, words, *more):
    """The output of the page's one command that has these words."""
    (command,) = (line[2:] for line in PAGE.read_text().splitlines() if line[:2] == "$ " and words in line)
    return lab.run(*shlex.split(command), *more)


def charged(lab, job):
    """The seconds and the resources in the job's line of `sacct`, once slurmdbd has them."""

    def line():
        return re.search(rf"(?m)^{job}\|.*\|(\d\d):(\d\d):(\d\d)\|(\S+)$", recipe(lab, "sacct --", "-P"))

    hours, minutes, seconds, resources = lab.wait_for(line, f"sacct to show job {job}", interval=0.5).groups()
    return (int(hours) * 60 + int(minutes)) * 60 + int(seconds), set(resources.split(","))


def wait_for_reason(lab, job, reason):
    lab.wait_for(lambda: lab.job(job).reason == reason, f"job {job} to wait as {reason}")


def test_chips_are_counted_billed_limited_and_reported(site):
    def job(pool, minutes=10, account="vision"):
        return site.hold_job("-p", pool, "-t", minutes, "-A", account)

    recipe(site, "GrpTRES=")
    first, second, third, others = job("small"), job("small"), job("small"), job("large", account="speech")
    for each in (first, second, others):
        site.wait_for_job(each, "RUNNING")
    wait_for_reason(site, third, "AssocGrpGRES")
    assert charged(site, first)[1] >= {"gres/tpu=4", "gres/tpu:v6e=4", "billing=540"}
    assert "billing=1" in charged(site, job("cpu"))[1]
    assert "license/matlab" in site.run("scontrol", "show", "config")
    site.finish(first)
    site.wait_for_job(third, "RUNNING")
    for each in (second, third, others):
        site.finish(each)
        site.wait_for_job(each, "COMPLETED")

    recipe(site, "GrpTRESMins=")
    too_long = job("small", minutes=1501)
    wait_for_reason(site, too_long, "AssocGrpGRESMinutes")
    site.run("scontrol", "update", f"jobid={too_long}", "timelimit=1400")
    site.wait_for_job(too_long, "RUNNING")
    site.finish(too_long)
    site.wait_for_job(too_long, "COMPLETED")
    assert re.search(r"vision +gres/tpu=6000 .*gres/tpu=\d", recipe(site, "sshare"))

    # Slurm charges a job whose slice never came up.
    site.machines.hold()
    waiting = job("fresh")
    site.wait_for(lambda: site.node("fresh-0").address != "fresh-0" and charged(site, waiting)[0] >= 2)
    assert site.job(waiting).state == "CONFIGURING"
    site.run("scancel", waiting)
    site.wait_for(lambda: not site.run("sacct", "-nX", "-s", "RUNNING", "-r", "small,fresh"))
    seconds, resources = charged(site, waiting)
    assert seconds >= 2
    assert "gres/tpu=4" in resources

    # slurmdbd would do this at the end of the hour.
    site.run("sacctmgr", "-i", "rollup", "now-2hours", "now+2hours")
    report = recipe(site, "sreport", "-P", "-t", "seconds")
    chip_seconds = 4 * sum(charged(site, each)[0] for each in (first, second, third, too_long, waiting))
    assert f"|vision|||gres/tpu|{chip_seconds}\n" in report
