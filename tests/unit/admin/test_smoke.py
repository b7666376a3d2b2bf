import re
from pathlib import Path

import pytest

from slurm_tpu.admin.smoke.cost import estimate
from slurm_tpu.admin.smoke.evidence import Evidence
from slurm_tpu.admin.smoke.guesses import GUESSES, findings
from slurm_tpu.admin.smoke.job import Output
from slurm_tpu.admin.smoke.redaction import Redactor
from slurm_tpu.admin.smoke.stages import Stage, diagnose
from slurm_tpu.core.site import Site
from tests.support.configs import config_with

DOCS = Path(__file__).parents[3] / "docs/google-cloud.md"


def pool(**keys):
    return config_with(keys).pools["big"]


def shown(evidence):
    return {it.guess: it.verdict for it in findings(evidence) if it.verdict != "not shown"}


def test_the_report_has_each_guess_of_the_docs():
    table = DOCS.read_text().partition("## Unconfirmed")[2]
    rows = re.findall(r"(?m)^\| (.*?) \|", re.sub(r"\[(.*?)\]\(.*?\)", r"\1", table))
    assert [guess.text for guess in GUESSES] == rows[1:]


@pytest.mark.parametrize("keys", [{}, {"capacity": "flex-start"}, {"accelerator": "tpu7x-16"}])
def test_a_test_that_got_nowhere_confirms_and_refutes_nothing(keys):
    assert shown(Evidence(pool(**keys), failure="stockout in europe-west4-a")) == {}


def test_a_guess_is_wrong_only_if_the_slice_showed_that():
    group = pool(api="compute")
    mixed = Evidence(group, output=Output(orders=frozenset({"same", "other"})))
    assert shown(mixed) == {"VM `SLICE-N` becomes TPU worker N": "wrong"}
    assert shown(Evidence(group, output=Output(orders=frozenset({"unknown"})))) == {}
    assert list(shown(Evidence(group, failure="failed to boot: identity: no number")).values()) == ["wrong"]


def test_only_a_create_that_asks_for_the_long_notice_shows_whether_it_is_taken():
    guess = "A spot TPU on Compute takes `preemptionNoticeDuration`"
    spot = {"api": "compute", "capacity": "spot"}
    asks, refusal = pool(**spot, long_preemption_notice=True), "Invalid scheduling.preemptionNoticeDuration"
    assert shown(Evidence(asks, passed={Stage.CREATE}))[guess] == "confirmed"
    assert shown(Evidence(asks, failure=refusal)) == {guess: "wrong"}
    assert guess not in shown(Evidence(pool(**spot), passed={Stage.CREATE}))


@pytest.mark.parametrize(
    "text",
    [
        "projects/123456789012/locations/us-east5-a/nodes/x of hidden-project",
        "consumer 'project_number:123456789012'",
        "HIDDEN-PROJECT, in projects/hidden-host/regions/r/subnetworks/hidden-net",
        "robot@hidden-other.iam.gserviceaccount.com may not use hidden-net",
        "hidden-ctl and hidden-filer:/hidden-export/ at 10.1.2.3:6817, fd00:1::23 or 10.1.2.0/24",
        "gs://hidden-bucket/slurm.tar.gz, https://hidden.example/x?token=1 and hidden.example.edu.",
        "Bearer hidden-token, ya29.hidden, aGlkZGVuIGtleSBvZiB0aGUgY2x1c3RlciAxMjM0NTY3OA==",
        "-----BEGIN PRIVATE KEY-----\nhidden\n-----END PRIVATE KEY-----",
        "hidden-lab-big-0 of hidden-user has no /home/hidden-dir/prolog",
    ],
)
def test_nothing_that_names_the_site_is_left(text):
    config = config_with(
        {"network": {"subnetwork": "hidden-net"}},
        cluster="hidden-lab",
        project="hidden-project",
        worker={"mounts": [{"source": "hidden-filer:/home", "target": "/home"}]},
    )
    left = Redactor(config, Site(controllers=("hidden-ctl",)), "hidden-user")(text)
    assert not re.search(r"hidden|123456789012|10\.1\.2|fd00|aGlk", left, re.IGNORECASE), left


@pytest.mark.parametrize(
    "text",
    [
        "Permission 'tpu.nodes.create' denied; enable tpu.googleapis.com",
        "Quota limit 'TPUV5sPreemptibleLitepodPerProjectPerZoneForTPUAPI' exceeded. Limit: 16 in us-east5-a",
        "big-0-[0-3] did not register by 2026-10-01 12:30:05 UTC, with Slurm 24.11.5 and slurm.conf",
    ],
)
def test_what_explains_a_failure_is_kept(text):
    assert Redactor(config_with(), Site())(text) == text


@pytest.mark.parametrize(
    ("reached", "why", "stage", "words"),
    [
        (Stage.REQUEST, "big-0 could not be created: quota in us-east5-a (...)", Stage.CREATE, "more quota"),
        (Stage.CREATE, "big-0 failed to boot: mounts: access denied by server", Stage.BOOT, "export"),
        (Stage.BOOT, "big-0-1 did not register, still in stage key", Stage.BOOT, "slurmd's port"),
        (Stage.JOB, "big-0 was preempted in us-east5-a", Stage.JOB, "try again"),
        (Stage.DELETE, "access denied: no", Stage.DELETE, "still be billed"),
    ],
)
def test_a_failure_is_laid_at_the_stage_that_it_names(reached, why, stage, words):
    failed, fix = diagnose(reached, why)
    assert failed is stage and words in fix


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "about $10.80, at $43.20 an hour"),
        ({"accelerator": "v5p-16"}, "about $8.40"),
        ({"price_per_chip_hour": 0}, "about 0.00"),
        ({"accelerator": "v3-8"}, "about 1 chip-hours"),
    ],
)
def test_the_cost_counts_chips_at_the_pools_price_or_else_the_list_price(keys, words):
    assert words in estimate(pool(**keys))


def test_starting_a_stopped_slice_has_a_cost_too_and_promises_no_delete():
    said = estimate(pool(), stopped=True)
    assert "starts a stopped v6e-16" in said and "about $10.80" in said and "deletes" not in said
