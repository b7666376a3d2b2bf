import pytest
from hypothesis import given
from hypothesis import strategies as st

from slurm_tpu.core.cloud import Location
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.limits import Month
from slurm_tpu.core.names import SliceId
from slurm_tpu.usage.metering import NOT_YET, Life, Use
from slurm_tpu.usage.report import GROUPS, rows, total
from slurm_tpu.usage.shares import shares

SLICE = SliceId("a", 0)


def life(began, ended, booted=NOT_YET, zone="here"):
    """With 3600 chips, so that a second is a chip-hour."""
    return Life(
        SLICE, Location("tpu", zone), began, True, began, 3600, booted=booted, ended=ended, prices=((0, 2),)
    )


def use(user, began, ended):
    return Use(SLICE, hash((user, began, ended)), began, user, "", ended=ended)


def usage(lives, uses, by):
    return rows(shares(lives, uses, 0, 1000, Fleet("lab", {})), by)


def table(lives, uses, by="user"):
    """With boot and idle time charged to the jobs that caused them."""
    return {row.name: (row.job, row.boot, row.idle) for row in usage(lives, uses, by)}


def test_jobs_that_overlap_share_the_slice_equally():
    uses = [use("ann", 10, 50), use("bob", 30, 90)]
    assert table([life(0, 100, booted=15)], uses) == {"ann": (30, 10, 0), "bob": (50, 0, 10)}
    assert table([life(0, 100)], uses, "account")["(none)"] == (80, 10, 10)


def test_a_slice_in_two_zones_is_billed_twice_and_runs_its_job_once():
    lives = [life(0, 100, booted=0), life(20, 60, booted=20, zone="there")]
    assert table(lives, [use("ann", 0, 100)]) == {"ann": (100, 0, 0), "(no job)": (0, 0, 40)}


def test_december_ends_with_the_year():
    assert Month(2026, 12).end == Month(2027, 1).start == 1798761600


times = st.integers(-100, 1100)
spans = st.tuples(times, times | st.just(NOT_YET)).map(sorted)


@given(st.lists(st.tuples(spans, times), max_size=4), st.lists(spans, max_size=6), st.sampled_from(GROUPS))
def test_the_rows_add_up_to_the_lifetimes(lifetimes, runs, by):
    lives = [life(*span, booted) for span, booted in lifetimes]
    uses = [use(f"user{n}", *span) for n, span in enumerate(runs)]
    whole = total(usage(lives, uses, by))
    expected = sum(max(min(it.ended, 1000) - max(it.began, 0), 0) for it in lives)
    assert whole.total == pytest.approx(expected)
    assert (whole.cost or 0) == pytest.approx(2 * expected)
