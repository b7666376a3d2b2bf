"""What keeps a long benchmark from losing its figures."""

import os
import signal

import pytest

from benchmarks.report import PAGE, paste, table
from benchmarks.runner import Case, Chance, Pace, Run, Runner


def measure(_stack, column, chance):
    yield {"row": {"seconds": chance.random()}}
    if column == "raises":
        raise RuntimeError("on purpose")
    if column == "dies":
        os.kill(os.getpid(), signal.SIGKILL)
    if column == "hangs":
        signal.pause()


def run_all(columns, pace, seconds):
    case = Case("case", measure, columns, pace)
    results = Runner([Run(case, column, 1, seed=1) for column in columns], seconds).run_all()
    return {run.column: result for run, result in results.items()}


@pytest.mark.parametrize("pace", [Pace.TOGETHER, Pace.ALONE])
def test_a_run_that_fails_keeps_its_figures_and_stops_no_other(pace):
    results = run_all(("raises", "dies", "works"), pace, seconds=600)
    assert [it.problem for it in results.values()] == ["failed", "failed", ""]
    (sample,) = results["works"].samples
    assert results["raises"].samples == results["dies"].samples == [sample]


def test_a_run_that_hangs_is_ended():
    assert run_all(("hangs",), Pace.BACKGROUND, seconds=0.2)["hangs"].problem == "ran out of time"


def test_the_phases_of_a_cases_runs_are_spread_evenly_from_a_random_start():
    first, *others = sorted(Chance(seed=7, number=number, runs=5).phase for number in range(1, 6))
    assert [it - first for it in others] == pytest.approx([0.2, 0.4, 0.6, 0.8])
    assert Chance(seed=7, number=1, runs=5).phase != Chance(seed=8, number=1, runs=5).phase


def test_a_table_has_medians_and_ranges_and_leaves_out_what_was_not_measured():
    samples = [{"wait": {"seconds": it}} for it in (1, 2, 9)]
    rows = table({"a": samples, "b": [{"other": {"calls": 5}}]}).splitlines()[2:]
    assert rows == ["| wait | 2.0 s (1.0 to 9.0) |  |", "| other |  | 5 calls |"]


@pytest.mark.parametrize("name", ["jobs", "bursts", "idle", "growth"])
def test_the_page_has_a_place_for_each_table(name):
    page = paste(paste(PAGE.read_text(), name, "| old |"), name, "| new |")
    assert "| new |" in page
    assert "| old |" not in page
