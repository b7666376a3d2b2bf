import pytest

from slurm_tpu.cli.job_ids import parse_job_id
from slurm_tpu.core.hosts import PLACEHOLDER, Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.licenses import Share
from slurm_tpu.core.reasons import OURS, until_deleted
from slurm_tpu.core.text import moment
from slurm_tpu.why import explain

LOSS = f"the site's note | {OURS}a-0 was lost"
FEATURES = ("slurm-tpu", "slurm-tpu-hosts-1")
NOW = 1_800_000_000


def host(state, address="a-0", **fields):
    return Host("a-0", frozenset(state.split("+")), address, partitions=("a",), features=FEATURES, **fields)


def why(job_state, node=None, **fields):
    job = Job("7", job_state, hosts=() if job_state == "PENDING" else ("a-0",), partitions=("a",), **fields)
    return explain(job, {"a-0": node} if node else {}, NOW).removeprefix("Job 7 ")


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        (host("allocated+powering_up", PLACEHOLDER), "is waiting for the slice of a-0 to be created."),
        (host("allocated+powering_up", "10.0.0.2"), "is waiting for a-0 to boot (0 of 1 host up)."),
        (
            host("allocated+powering_up", PLACEHOLDER, comment=f"{OURS}queued"),
            "is waiting for the slice of a-0: queued.",
        ),
        (host("allocated", "10.0.0.2"), "is about to start: all its hosts are up."),
        (None, "is waiting for a-0 to come up."),
    ],
)
def test_a_job_that_has_nodes_is_told_how_far_they_are(node, expected):
    assert why("CONFIGURING", node) == expected


@pytest.mark.parametrize(
    ("node", "reason", "expected"),
    [
        (host("idle+drain", reason=f"{OURS}paused: x"), "Resources", "paused: x (an admin can run"),
        (host("idle+drain", reason=f"{OURS}paused: x"), "JobHeldUser", "for you to release it"),
        (
            host("idle+drain", reason=until_deleted().for_slurm()),
            "Resources",
            "an earlier slice is being deleted",
        ),
        (host("allocated"), "QOSMaxJobsPerUserLimit", "to schedule it (QOSMaxJobsPerUserLimit)"),
        (host("idle"), "PartitionNodeLimit", "submit it again without -N"),
        (host("allocated"), "JobArrayTaskLimit", "for other tasks of its array to end"),
        (None, "", "no reason given yet"),
    ],
)
def test_a_pending_job_is_told_what_stands_in_its_way(node, reason, expected):
    assert expected in why("PENDING", node, reason=reason)


def test_a_failure_that_also_closed_the_pool_is_told_once():
    cooling = host("idle+drain", reason=f"{OURS}cooling down until noon: a-0 was lost")
    assert why("PENDING", cooling, restarts=1, admin_comment=LOSS) == (
        "is waiting because pool a is cooling down until noon: a-0 was lost; "
        "it was requeued once for that reason."
    )


@pytest.mark.parametrize(
    ("state", "restarts", "comment", "expected"),
    [
        ("FAILED", 0, "the site's note", "has failed by itself, with no fault seen in its nodes."),
        ("FAILED", 2, LOSS, "has failed; it had been requeued 2 times, at least once because a-0 was lost."),
        ("NODE_FAIL", 0, LOSS, "ended, and could not be requeued, because a-0 was lost."),
        ("CANCELLED", 0, LOSS, "was cancelled."),
        ("BOOT_FAIL", 0, "", "has ended as BOOT_FAIL."),
    ],
)
def test_an_ended_job_is_told_whose_fault_it_was(state, restarts, comment, expected):
    assert why(state, restarts=restarts, admin_comment=comment) == expected


@pytest.mark.parametrize(
    ("state", "node", "job", "stale"),
    [
        (
            "PENDING",
            host("idle", reason=until_deleted().for_slurm()),
            {"reason": "Resources"},
            "being deleted",
        ),
        ("PENDING", host("idle"), {"reason": "BeginTime", "eligible_at": NOW - 1}, "start time"),
        ("PENDING", host("idle"), {"reason": "Dependency"}, "depends on"),
        ("PENDING", host("idle"), {"reason": "Nodes required for job are DOWN, DRAINED"}, "DOWN"),
        (
            "PENDING",
            host("idle+drain", reason=f"{OURS}cooling down until {moment(NOW - 600)}: no room"),
            {"reason": "Resources"},
            "cooling down",
        ),
        (
            "CONFIGURING",
            host("allocated+powering_up", PLACEHOLDER, comment=f"{OURS}waiting until {moment(NOW - 600)}"),
            {},
            "waiting until",
        ),
        ("CONFIGURING", host("allocated+powering_up", comment=f"{OURS}queued"), {}, "queued"),
        ("RUNNING", host("allocated", "10.0.0.2", comment=f"{OURS}booting"), {}, "booting"),
        ("NODE_FAIL", None, {"restarts": 1, "admin_comment": LOSS}, "could not be requeued"),
    ],
)
def test_a_reason_that_has_stopped_being_true_is_not_given(state, node, job, stale):
    assert stale not in why(state, node, **job)


def test_a_job_is_not_told_of_a_cooldown_or_of_other_jobs_while_a_slice_is_free_for_it():
    nodes = {
        name: Host(
            name, frozenset(state.split("+")), "10.0.0.2", reason, partitions=("a",), features=FEATURES
        )
        for name, state, reason in (
            ("a-0", "idle", ""),
            ("a-1", "allocated", ""),
            ("a-2", "idle+drain+powered_down", f"{OURS}cooling down"),
        )
    }
    job = Job("7", "PENDING", partitions=("a",), reason="Resources")
    assert explain(job, nodes, NOW).endswith("although pool a has room for it now.")


@pytest.mark.parametrize(
    ("reason", "needed", "expected"),
    [
        ("Licenses", 16, "is waiting for chips: it needs 16 chips, and 8 of the 16 chips of quota grant are"),
        ("Priority", 16, "is waiting for chips"),
        ("", 4, "is waiting for its turn, as Slurm may keep chips for a job ahead of it: it needs 4 chips"),
        ("Licenses", 32, "cannot start: it needs 32 chips, and quota grant has only 16"),
        ("JobHeldUser", 16, "is waiting for you to release it"),
        ("AssocGrpGRES", 16, "is waiting for Slurm to schedule it (AssocGrpGRES)"),
    ],
)
def test_a_job_under_a_quota_is_told_how_many_chips_are_in_use(reason, needed, expected):
    job = Job("7", "PENDING", partitions=("a",), reason=reason)
    shares = [Share("roomy", needed, 8, 256), Share("grant", needed, 8, 16)]
    assert explain(job, {"a-0": host("idle")}, NOW, shares=shares).startswith(f"Job 7 {expected}")


def test_a_job_is_not_told_that_chips_are_kept_for_another_while_none_is_in_use():
    job = Job("7", "PENDING", partitions=("a",))
    assert "chips" not in explain(job, {"a-0": host("idle")}, NOW, shares=[Share("grant", 4, 0, 16)])


def test_a_job_whose_dependency_was_just_restored_waits_for_that_and_not_for_a_slice():
    said = why("PENDING", host("allocated"), dependency="afterok:6(unfulfilled)")
    assert said == "is waiting for the jobs that it depends on."


def test_a_running_job_is_told_of_a_preemption_notice():
    notice = f"preemption notice until {moment(NOW + 20)}"
    warned = host("allocated+drain", reason=OURS + notice)
    assert why("RUNNING", warned) == f"is running on a-0, but a-0 has a {notice}."


def test_a_running_job_is_told_of_a_bad_chip_in_this_run_only():
    note = "[chip fault in run 0 on a-0: /dev/vfio/1 is gone]"
    told = "is running on a-0, but a-0 had a bad chip (/dev/vfio/1 is gone)."
    assert why("RUNNING", host("allocated"), admin_comment=note) == told
    assert why("RUNNING", host("allocated"), admin_comment=note, restarts=1) == "is running on a-0."


def test_a_job_that_completes_after_its_hosts_went_down_is_not_placed_on_any():
    assert explain(Job("7", "COMPLETING"), {}, NOW) == "Job 7 is completing."


@pytest.mark.parametrize("shown", ["7_[4]", "7_[4-9%2]", "7_[1,3,10-90:5]", "7_[1,3,5,", "7_[1,3,...]"])
def test_the_waiting_tasks_of_an_array_as_squeue_shows_them_stand_for_the_array(shown):
    assert parse_job_id(shown) == "7"
