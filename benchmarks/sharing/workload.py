"""A day of jobs, drawn from a seed. Times are in seconds from the start of the day."""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

CHIPS = 64
DAY = 86400
MEDIAN_RUN, SHORTEST_RUN, LONGEST_RUN = 45 * 60, 5 * 60, 8 * 3600


class Job(NamedTuple):
    submitted: float
    chips: int
    seconds: float
    time_limit: float


Starts = dict[Job, float]
"""When each job began to run."""


def draw(seed: int, sizes: Sequence[int], load: float) -> list[Job]:
    """Jobs that ask for `load` of the day's chip-hours, of which each size expects an equal share."""
    dice, jobs, asked = random.Random(seed), [], 0.0
    while asked < load * CHIPS * DAY:
        (chips,) = dice.choices(sizes, [1 / size for size in sizes])
        seconds = min(max(dice.lognormvariate(math.log(MEDIAN_RUN), 1), SHORTEST_RUN), LONGEST_RUN)
        jobs.append(Job(dice.uniform(0, DAY), chips, seconds, seconds * dice.uniform(1.2, 3)))
        asked += chips * seconds
    return sorted(jobs)
