"""Time, as something that is passed in."""

from typing import Protocol


class Clock(Protocol):
    """The `time` module is one."""

    def time(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...
