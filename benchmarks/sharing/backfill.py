"""A model of how Slurm queues jobs for a license of chips: oldest first, with conservative backfill."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from benchmarks.sharing.workload import CHIPS, Job


class Booking(NamedTuple):
    start: float
    end: float
    chips: int


def startable(pending: Iterable[Job], running: Iterable[Booking], now: float) -> Iterator[Job]:
    """Each job books the first time at which it fits, so none delays an older one. Only limits are known."""
    bookings = list(running)
    for job in pending:
        times = sorted({now, *(it.end for it in bookings)})
        tries = (Booking(time, time + job.time_limit, job.chips) for time in times)
        bookings.append(next(it for it in tries if _fits(it, bookings)))
        if bookings[-1].start == now:
            yield job


def _fits(new: Booking, bookings: Sequence[Booking]) -> bool:
    rises = [new.start, *(it.start for it in bookings if new.start < it.start < new.end)]
    return all(new.chips + sum(it.chips for it in bookings if it.start <= t < it.end) <= CHIPS for t in rises)
