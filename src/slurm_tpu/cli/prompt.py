"""Asking before a command spends money or deletes something."""

import sys

from slurm_tpu.core.errors import Error


def confirm(question: str, otherwise: str) -> None:
    """Returns only after a yes. `otherwise` is the error's text, such as `nothing was deleted`."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer.endswith("\n") or not sys.stdin.isatty():
        print(file=sys.stderr)
    if answer.strip().lower() not in ("y", "yes"):
        advice = "" if answer else "; there was no answer, so give --yes to go ahead"
        raise Error(f"{otherwise}{advice}")
