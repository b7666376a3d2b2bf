"""`validate` warns of just those partition options with which Slurm puts two jobs on one host."""

import pytest

from tests.support.researcher import Researcher
from tests.support.site import slurm_version


@pytest.mark.long
@pytest.mark.parametrize(
    ("options", "shared"),
    [
        ({}, False),
        ({"OverSubscribe": "NO"}, True),
        ({"OverSubscribe": "FORCE:2"}, True),
        ({"Exclusive": "NO"}, True),
        ({"Exclusive": "USER"}, False),
        ({"OverSubscribe": "NO", "Exclusive": "NODE"}, False),
    ],
    ids=str,
)
def test_validate_warns_where_slurm_lets_jobs_share_a_host(lab, options, shared):
    if "Exclusive" in options and slurm_version() < (26, 5):
        pytest.skip("this Slurm has no such option")
    lab = lab({"one": {"accelerator": "v6e-4", "partition": options}})
    ada = Researcher(lab)
    first, second = (ada.hold_job("-p", "one", "--oversubscribe", "--mem=100") for _ in range(2))
    lab.wait_for_job(first, "RUNNING")
    lab.wait_for(lambda: (job := lab.job(second)).nodes or job.reason)
    assert bool(lab.job(second).nodes) == shared

    copy = lab.work / "copy.yaml"
    copy.write_text(lab.cluster.config.read_text())
    said = ada.attempt("slurm-tpu", "validate", "--config", copy)
    assert (said.returncode, "collide on its chips" in said.stdout + said.stderr) == (0, shared), said
