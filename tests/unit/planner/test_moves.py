import pytest

from slurm_tpu.core.hosts import Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId
from slurm_tpu.planner.moves import moves
from slurm_tpu.planner.slice import Slice
from tests.support.configs import POOL, config_with

POOLS = {"a": POOL, "b": POOL | {"accelerator": "v6e-32"}}
HOSTS = {"a": 4, "b": 8}


def job(pool="a", number=1, reason="Resources", note=None):
    comment = f"theirs slurm-tpu-pools={note or f'a,b@{HOSTS[pool]}'} | slurm-tpu: a-0 was lost"
    fields = {"reason": reason, "admin_comment": comment, "node_count": HOSTS[pool]}
    return Job(str(number), "PENDING", partitions=(pool,), number=number, **fields)


def moved(jobs, free, closed="", **top):
    fleet = config_with(pools=POOLS, **top).fleet()
    slices = []
    for name, pool in fleet.pools.items():
        flags = frozenset(("idle", "powered_down") if name in free else ("allocated",))
        names = SliceId(name, 0).host_names(HOSTS[name])
        hosts = tuple(Host(it, flags, it, closed_partitions=tuple(closed)) for it in names)
        slices.append(Slice(SliceId(name, 0), pool, hosts))
    return list(moves(jobs, slices, fleet, 0))


@pytest.mark.parametrize(
    ("waits_in", "free", "goes_to"),
    [("a", "b", "b"), ("a", "ab", ""), ("a", "", ""), ("b", "b", ""), ("b", "ab", "a"), ("b", "", "a")],
)
def test_a_job_is_in_its_smallest_size_unless_only_another_is_free(waits_in, free, goes_to):
    assert [it.pools for it in moved([job(waits_in)], free)] == [(it,) for it in goes_to]


def test_one_free_slice_draws_only_the_oldest_job_and_its_comment_is_kept():
    (move,) = moved([job(number=2), job(number=1)], "b")
    assert (move.job.id, move.admin_comment) == (
        "1",
        "theirs slurm-tpu-pools=a,b@8 | slurm-tpu: a-0 was lost",
    )


@pytest.mark.parametrize("reason", ["JobHeldUser", "Dependency", "BeginTime", "AssocGrpGRES"])
def test_a_job_that_could_not_start_anyway_stays(reason):
    assert moved([job(reason=reason)], "b") == []


@pytest.mark.parametrize("note", ["a,b", "a,b@8", "a,!b@4", "a,gone@4", "gone,b@4", "@"])
def test_a_job_of_a_fixed_size_or_with_nowhere_to_go_stays(note):
    assert moved([job(note=note)], "b") == []


def test_a_move_that_is_refused_gives_up_its_pools():
    (move,) = moved([job()], "b")
    assert "slurm-tpu-pools=a,!b@4 " in move.comment_if_refused


@pytest.mark.parametrize("reason", ["AssocGrpGRES", "PartitionTimeLimit", "BadConstraints"])
def test_a_size_in_which_slurm_will_not_start_the_job_is_not_tried_again(reason):
    (move,) = moved([job("b", reason=reason)], "b")
    assert (move.pools, "slurm-tpu-pools=a,!b@4" in move.admin_comment) == (("a",), True)


def test_a_size_for_which_the_quota_has_no_room_is_not_free():
    quotas = {"q": {"generation": "v6e", "zones": POOL["zones"], "chips": 16}}
    assert moved([job()], "b", quotas=quotas) == []


@pytest.mark.parametrize(
    ("waits_in", "closed", "goes_to"), [("a", "ab", ""), ("b", "ab", ""), ("a", "a", "b"), ("b", "b", "a")]
)
def test_a_job_leaves_a_partition_that_is_down_for_one_that_is_up_and_gives_up_neither(
    waits_in, closed, goes_to
):
    found = moved([job(waits_in, reason="PartitionDown")], "ab", closed)
    assert [(it.pools, "!" in it.admin_comment) for it in found] == [((it,), False) for it in goes_to]


def test_a_job_goes_back_to_its_smallest_size_only_when_that_is_up_again():
    assert moved([job("b")], "a", closed="a") == []
