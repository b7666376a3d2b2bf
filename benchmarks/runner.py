"""Running the cases, each run in a process of its own, side by side where they mostly sleep."""

import fcntl
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from enum import Enum
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.report import Figures, summary

_FORK = multiprocessing.get_context("fork")
_TIME_TO_CLEAN_UP = 30


class Pace(Enum):
    """When a case runs. The value is the share of the whole time that one run may take."""

    BACKGROUND = 1.0
    """It sleeps for many minutes, so it starts first and goes on beside the next two."""
    TOGETHER = 0.45
    """It mostly sleeps."""
    BOOTING = 0.35
    """It mostly sleeps, but its emulated hosts would disturb the cases above."""
    ALONE = 0.2
    """It is bound by the processor, so nothing runs beside it."""


class Chance(Random):
    """The random numbers of one run. Runs that differ only in their column get the same."""

    def __init__(self, *, seed: int, number: int, runs: int) -> None:
        # Python 3.10 refuses a Random more than one positional argument.
        super().__init__(f"{seed}/{number}")
        self.phase = (Random(seed).random() + number / runs) % 1
        """Random too, but spread evenly over a case's runs, so that a few runs give a steady median."""


class Case(NamedTuple):
    name: str
    measure: Callable[[ExitStack, str, Chance], Iterator[Figures]]
    """Makes one run for one column, and yields figures as it gets them. The stack ends whatever it starts."""
    columns: tuple[str, ...]
    pace: Pace
    runs: int = 3


class Run(NamedTuple):
    case: Case
    column: str
    number: int
    seed: int

    def __str__(self) -> str:
        return f"{self.case.name}, {self.column}, run {self.number}"


@dataclass
class Result:
    samples: list[Figures] = field(default_factory=list)
    problem: str = "was not started in time"
    """Empty if the run came to its end. The samples from before a problem still count."""


class _Child(NamedTuple):
    run: Run
    process: BaseProcess
    deadline: float


@contextmanager
def busy() -> Iterator[None]:
    """A run holds this while it keeps a core busy, so that two such moments never meet."""
    with Path(__file__).open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


class Runner:
    """A run that fails, dies or hangs costs only its own figures."""

    def __init__(self, runs: Sequence[Run], seconds: float) -> None:
        self._results = {run: Result() for run in runs}
        self._began, self._seconds = time.monotonic(), seconds
        self._children: dict[Connection, _Child] = {}

    def run_all(self) -> dict[Run, Result]:
        by_pace = {pace: [run for run in self._results if run.case.pace is pace] for pace in Pace}
        try:
            self._start(by_pace[Pace.BACKGROUND])
            self._run(by_pace[Pace.TOGETHER])
            self._run(by_pace[Pace.BOOTING])
            self._wait_for(by_pace[Pace.BACKGROUND])
            # Every case gets its first run before any gets a second, in case the time runs out.
            for run in sorted(by_pace[Pace.ALONE], key=lambda run: run.number):
                self._run([run])
        finally:
            self._end(list(self._children), "was interrupted")
        return self._results

    def _run(self, runs: Sequence[Run]) -> None:
        self._start(runs)
        self._wait_for(runs)

    def _start(self, runs: Iterable[Run]) -> None:
        now, end = time.monotonic(), self._began + self._seconds
        for run in runs if now < end else ():
            reader, writer = _FORK.Pipe(duplex=False)
            with writer:
                process = _FORK.Process(target=_measure, args=[run, writer], name=str(run))
                process.start()
            self._children[reader] = _Child(run, process, min(now + run.case.pace.value * self._seconds, end))

    def _wait_for(self, runs: Sequence[Run]) -> None:
        while any(child.run in runs for child in self._children.values()):
            soonest = min(child.deadline for child in self._children.values())
            ready = wait(self._children, max(soonest - time.monotonic(), 0))
            for reader in [it for it in self._children if it in ready]:
                self._read(reader)
            late = [reader for reader, child in self._children.items() if child.deadline <= time.monotonic()]
            self._end(late, "ran out of time")

    def _read(self, reader: Connection) -> None:
        run = self._children[reader].run
        try:
            figures = reader.recv()
        except EOFError:
            self._end([reader], "")
        else:
            self._results[run].samples.append(figures)
            self._say(f"{run}:{summary(figures)}")

    def _end(self, readers: Sequence[Connection], problem: str) -> None:
        """With a problem the processes are told to stop. Without one, they have ended by themselves."""
        children = [self._children.pop(reader) for reader in readers]
        for child in children if problem else ():
            child.process.terminate()
        deadline = time.monotonic() + _TIME_TO_CLEAN_UP
        for reader, (run, process, _) in zip(readers, children, strict=True):
            process.join(max(deadline - time.monotonic(), 0))
            process.kill()
            reader.close()
            self._results[run].problem = problem or ("" if process.exitcode == 0 else "failed")
            self._say(f"{run} {self._results[run].problem or 'has ended'}")

    def _say(self, text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
        print(f"[{minutes}:{seconds:02}] {text}", file=sys.stderr, flush=True)


def _measure(run: Run, results: Connection) -> None:
    chance = Chance(seed=run.seed, number=run.number, runs=run.case.runs)
    with ExitStack() as stack:
        for figures in run.case.measure(stack, run.column, chance):
            results.send(figures)
