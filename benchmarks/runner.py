"""Running the cases, each run in a process of its own, side by side where they mostly sleep."""

import multiprocessing
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from contextlib import ExitStack
from enum import Enum
from functools import partial
from random import Random
from typing import NamedTuple

from benchmarks.report import Figures, summary

_FORK = multiprocessing.get_context("fork")
busy = _FORK.Lock()
"""A run holds this while it keeps a core busy, so that two such moments never meet."""


class Pace(Enum):
    BACKGROUND = "sleeps for many minutes, so it starts first and nothing waits for it"
    TOGETHER = "mostly sleeps"
    BOOTING = "mostly sleeps, but its emulated hosts would disturb the other cases"
    ALONE = "is bound by the processor"


class Case(NamedTuple):
    name: str
    measure: Callable[[ExitStack, str, Random], Figures]
    """Makes one run for one column. The stack ends whatever it starts."""
    columns: Sequence[str]
    pace: Pace
    runs: int = 3


class Run(NamedTuple):
    case: Case
    column: str
    seed: str
    """Runs that differ only in their column have the same one, and so the same delays."""


def run_all(runs: Sequence[Run]) -> dict[Run, Figures]:
    """A run that fails is reported and left out."""
    started, futures = time.monotonic(), {}

    def report(run: Run, future: Future[Figures]) -> None:
        minutes, seconds = divmod(int(time.monotonic() - started), 60)
        ended, error = sum(it.done() for it in list(futures.values())), future.exception()
        outcome = "".join(traceback.format_exception(error)) if error else summary(future.result())
        head = f"[{minutes}:{seconds:02}, {ended} of {len(runs)}] {run.case.name}, {run.column}"
        print(f"{head}: {outcome}", file=sys.stderr)

    with ProcessPoolExecutor(sum(it.case.pace is not Pace.ALONE for it in runs) + 1, _FORK) as processes:

        def start(some: Iterable[Run]) -> list[Future[Figures]]:
            begun = {run: processes.submit(_measure, run) for run in some}
            futures.update(begun)
            for run, future in begun.items():
                future.add_done_callback(partial(report, run))
            return list(begun.values())

        by_pace = {pace: [it for it in runs if it.case.pace is pace] for pace in Pace}
        start(by_pace[Pace.BACKGROUND])
        wait(start(by_pace[Pace.TOGETHER]))
        wait(start(by_pace[Pace.BOOTING]))
        for run in by_pace[Pace.ALONE]:
            wait(start([run]))
    return {run: futures[run].result() for run in runs if not futures[run].exception()}


def _measure(run: Run) -> Figures:
    with ExitStack() as stack:
        return run.case.measure(stack, run.column, Random(run.seed))
