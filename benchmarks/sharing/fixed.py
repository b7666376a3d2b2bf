"""The same jobs on slices of fixed sizes, which are always up, so that no job waits for a create."""

from collections.abc import Iterator, Sequence

from benchmarks.sharing.workload import CHIPS, Job, Starts

Split = tuple[int, ...]
"""The chips of each slice, smallest first."""


def best(jobs: Sequence[Job]) -> tuple[Split, Starts]:
    """Of every split that can run all the jobs, the one that turns out to have the least mean wait."""
    sizes = sorted({job.chips for job in jobs})
    usable = (split for split in splits(sizes, CHIPS) if sizes[-1] in split)
    runs = ((it, replay(jobs, it, spills=spills)) for it in usable for spills in (False, True))
    return min(runs, key=lambda run: sum(run[1].values()))


def splits(sizes: Sequence[int], chips: int) -> Iterator[Split]:
    if not sizes or chips < sizes[0]:
        yield ()
        return
    *smaller, size = sizes
    for number in range(chips // size + 1) if smaller else [chips // size]:
        yield from ((*rest, *[size] * number) for rest in splits(smaller, chips - number * size))


def replay(jobs: Sequence[Job], split: Split, *, spills: bool) -> Starts:
    """Oldest first. A job uses the smallest size that holds it, or if it `spills`, the first that is free."""
    free_at, starts = [0.0] * len(split), {}
    for job in jobs:
        smallest = next(size for size in split if size >= job.chips)
        usable = [n for n, size in enumerate(split) if size == smallest or (spills and size > smallest)]
        starts[job], chosen = min((max(free_at[n], job.submitted), n) for n in usable)
        free_at[chosen] = starts[job] + job.seconds
    return starts
