"""`python -m benchmarks.sharing`."""

from collections import Counter
from statistics import mean, quantiles

import click

from benchmarks.sharing import fixed, shared
from benchmarks.sharing.workload import CHIPS, DAY, Starts, draw

SIZES = (4, 8, 16, 32)
HEADINGS = (
    "Day",
    "Slices",
    "Chip use",
    "Mean wait",
    "Median",
    "95th percentile",
    "Mean of the largest size",
    "Last job ends",
)


@click.command()
@click.option("--seed", "seeds", multiple=True, type=int, default=(1, 2, 3), show_default=True)
@click.option("--largest", multiple=True, type=click.Choice(["16", "32"]), default=("16", "32"))
@click.option("--load", default=0.8, show_default=True, type=click.FloatRange(0.1, 2))
def main(seeds: tuple[int, ...], largest: tuple[str, ...], load: float) -> None:
    """Replay a day for each seed and each largest size, in chips."""
    _print_row(*HEADINGS)
    _print_row(*["---"] * len(HEADINGS))
    for most in map(int, largest):
        for seed in seeds:
            jobs = draw(seed, [size for size in SIZES if size <= most], load)
            _print_row(
                f"Up to {most}, seed {seed}, {len(jobs)} jobs", "shared", *figures(shared.replay(jobs))
            )
            split, starts = fixed.best(jobs)
            _print_row(
                "", " + ".join(f"{n} x {size}" for size, n in Counter(split).items()), *figures(starts)
            )


def figures(starts: Starts) -> list[str]:
    """Chip use is the share of the day's chip-hours that jobs asked for and got within the day."""
    waits = {job: (start - job.submitted) / 60 for job, start in starts.items()}
    used = sum(job.chips * min(job.seconds, max(DAY - start, 0)) for job, start in starts.items())
    largest, twentieths = max(job.chips for job in waits), quantiles(waits.values(), n=20, method="inclusive")
    of_largest = mean(wait for job, wait in waits.items() if job.chips == largest)
    return [
        f"{used / (CHIPS * DAY):.0%}",
        *(f"{it:.0f} min" for it in (mean(waits.values()), twentieths[9], twentieths[18], of_largest)),
        f"{max(start + job.seconds for job, start in starts.items()) / 3600:.1f} h",
    ]


def _print_row(*cells: str) -> None:
    click.echo(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
