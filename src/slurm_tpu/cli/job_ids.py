"""Job ids as arguments. They are not in `targets`, so that researchers' commands import no config."""

import re

from slurm_tpu.core.errors import UsageError


def parse_job_id(text: str) -> str:
    """An array's waiting tasks, as in `7_[4-9%2]`, stand for the array. squeue cuts a long list short."""
    if not re.fullmatch(r"[1-9][0-9]{0,8}([_+][0-9]{1,9}|_\[[0-9,:%.-]+\]?)?", text):
        raise UsageError(f"{text!r} is not a job id; give one as `squeue` shows it, such as 1234 or 1234_7")
    return text.partition("_[")[0]
