"""The signal that a job asked for with `--signal`.

No Slurm command shows it, and slurmctld sends it only on a 30 s tick. So it is read where sbatch read it.
"""

import re
import shlex
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

# Slurm takes any unambiguous beginning of an option's name.
_OPTION = re.compile(r"--si(?:g(?:n(?:al?)?)?)?(?:=(.*))?")
_VALUE = re.compile(r"(?:([BR]{1,2}):)?(?:SIG)?([A-Z0-9]{1,8})(?:@\d+)?")
_VARIABLES = ("SBATCH_SIGNAL", "SALLOC_SIGNAL", "SLURM_SIGNAL")


class Request(NamedTuple):
    number: int
    script_only: bool = False


def requested(submit_line: str, command: str, environ: Mapping[str, str], script: str) -> Request | None:
    """In Slurm's order: the command line, then the environment, then the script's `#SBATCH` lines."""
    values = [
        _last_value(_own_options(submit_line, command, script)),
        *(environ.get(name, "") for name in (_VARIABLES[:1] if script else _VARIABLES[1:])),
        _last_value(_directives(script)),
    ]
    return _parse(next(filter(None, values), ""))


def _own_options(submit_line: str, command: str, script: str) -> list[str]:
    """Slurm joins the words without quotes. A wrapped command and a script's arguments are not sbatch's."""
    if wrapped := script.partition("sbatch --wrap.\n")[2].strip():
        return submit_line.replace(wrapped, "").split()
    words, program = submit_line.split()[1:], PurePath(command).name
    # A job may well be named after its script, so the last mention is taken for the script.
    mentions = (at for at, word in enumerate(words) if PurePath(word).name == program)
    return words[: max(mentions, default=len(words))]


def _directives(script: str) -> list[str]:
    words = []
    for line in script.splitlines():
        if line.startswith("#SBATCH"):
            with suppress(ValueError):
                words += shlex.split(line.removeprefix("#SBATCH"), comments=True)
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    return words


def _last_value(words: Sequence[str]) -> str:
    value = ""
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if match := _OPTION.fullmatch(word):
            value = match[1] or following
    return value


def _parse(value: str) -> Request | None:
    """SIGKILL would cancel the job for good, and SIGSTOP would keep it from saving."""
    if not (match := _VALUE.fullmatch(value.upper())):
        return None
    number = int(match[2]) if match[2].isdecimal() else signal.Signals.__members__.get(f"SIG{match[2]}", 0)
    if not 0 < number < signal.NSIG or number in (signal.SIGKILL, signal.SIGSTOP):
        return None
    return Request(int(number), script_only="B" in (match[1] or ""))
