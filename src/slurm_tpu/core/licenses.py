"""The Slurm licenses that stand for the chips of a quota, one license a chip."""

import re
from typing import NamedTuple

PREFIX = "slurm-tpu-"
"""The quota's name follows. Every license that begins so is ours."""


class Share(NamedTuple):
    """What a job asks of a quota, and how Slurm counts that quota over all its zones."""

    quota: str
    needed: int
    used: int
    total: int


def chips_by_quota(licenses: str) -> dict[str, int]:
    """Ours in a list of licenses, as slurm.conf or a job has it."""
    found = (re.fullmatch(rf"{PREFIX}(.+)[:=](\d+)", each) for each in _items(licenses))
    return {it[1]: int(it[2]) for it in found if it}


def without_ours(licenses: str) -> list[str]:
    return [each for each in _items(licenses) if not each.startswith(PREFIX)]


def _items(licenses: str) -> list[str]:
    return re.findall(r"[^,;]+", licenses)
