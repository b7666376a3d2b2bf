"""Steps that are scheduled for a later time."""

import heapq
from collections.abc import Callable
from itertools import count

Step = Callable[[], None]


class Timeline:
    """While a step runs, `now` is its due time, so one jump of the clock equals many small ones."""

    def __init__(self, now: float) -> None:
        self.now = now
        self._due: list[tuple[float, int, Step]] = []
        self._order = count()

    def after(self, seconds: float, step: Step) -> None:
        heapq.heappush(self._due, (self.now + max(seconds, 0), next(self._order), step))

    def advance(self, now: float) -> None:
        now = max(now, self.now)
        while self._due and self._due[0][0] <= now:
            self.now, _, step = heapq.heappop(self._due)
            step()
        self.now = now
