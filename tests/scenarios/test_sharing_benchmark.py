"""The parts of the benchmark of shared sizes, on days small enough to work out by hand."""

from benchmarks.sharing import fixed, shared
from benchmarks.sharing.backfill import Booking, startable
from benchmarks.sharing.workload import Job


def job(chips, seconds, submitted=0):
    return Job(submitted, chips, seconds, time_limit=seconds)


def test_backfill_starts_only_what_delays_no_older_job():
    whole, long, short = job(64, 50), job(8, 101), job(8, 100)
    assert list(startable([whole, long, short], [Booking(0, 100, 32)], now=0)) == [short]


def test_every_split_uses_all_the_chips():
    assert sorted(fixed.splits([4, 8, 16], 16)) == [(4, 4, 4, 4), (4, 4, 8), (8, 8), (16,)]


def test_the_best_split_is_chosen_with_hindsight():
    jobs = [job(32, 100), *(job(8, 100 + n) for n in range(5))]
    split, starts = fixed.best(jobs)
    assert (split, list(starts.values())) == ((8, 8, 8, 8, 32), [0, 0, 0, 0, 0, 100])


def test_a_shared_slice_is_reused_at_once_and_reshaped_in_the_clouds_own_time():
    first, again, whole = job(32, 300), job(32, 100, submitted=700), job(64, 100, submitted=900)
    starts = shared.replay([first, again, whole])
    assert starts[first] >= shared.CREATE_SECONDS
    assert starts[again] == again.submitted
    assert 0 < starts[whole] - whole.submitted - shared.DELETE_SECONDS - shared.CREATE_SECONDS < 120
