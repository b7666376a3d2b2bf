"""Time, as something that is passed in."""

from typing import Annotated, Protocol

Time = Annotated[float, "a reading of our clock"]
"""For a stored time that a timer runs from or to. It moves with the clock, should that step back."""


class Clock(Protocol):
    """The `time` module is one."""

    def time(self) -> float: ...

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...
