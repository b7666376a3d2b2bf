"""Errors that reach a person. Each says what happened, to what, and what to do next."""

from typing import NamedTuple


class Problem(NamedTuple):
    what: str
    fix: str = ""

    def __str__(self) -> str:
        return "; ".join(filter(None, self))


class Error(Exception):
    """Something failed or remains. It prints as a line for each problem."""

    exit_status = 1

    def __init__(self, *problems: Problem | str) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = [Problem(it) if isinstance(it, str) else it for it in problems]


class UsageError(Error):
    """The command line or the config is wrong."""

    exit_status = 2
