"""Which slurmd a slurmctld accepts. A worker has only this package, so it reads versions for itself."""

import re

# From 23.11 on there is a release every May and November.
_EARLIER = ((17, 11), (18, 8), (19, 5), (20, 2), (20, 11), (21, 8), (22, 5), (23, 2))
_WIDER_SINCE = (24, 11)


def version_in(text: str) -> str:
    """The version in `slurm-wlm 22.05.8` or `21.08.5-2ubuntu1`, or nothing."""
    match = re.search(r"\d\d\.\d\d(\.\d+)?", text)
    return match[0] if match else ""


def version_conflict(worker: str, controller: str) -> str | None:
    """Why a slurmd of the first version cannot serve a slurmctld of the second, if it cannot."""
    if not version_in(worker) or not version_in(controller):
        return f"cannot compare the worker's Slurm version {worker!r} with the controller's, {controller!r}"
    ours, theirs = _release(worker), _release(controller)
    if ours > theirs:
        return f"the worker's Slurm {worker} is newer than the controller's {controller}"
    behind, allowed = _rank(theirs) - _rank(ours), 3 if theirs >= _WIDER_SINCE else 2
    if behind > allowed:
        return (
            f"the worker's Slurm {worker} is {behind} releases older than the controller's {controller}, "
            f"which accepts {allowed}"
        )
    return None


def _release(version: str) -> tuple[int, int]:
    year, month = version_in(version).split(".")[:2]
    return int(year), int(month)


def _rank(release: tuple[int, int]) -> int:
    year, month = release
    return sum(earlier < release for earlier in _EARLIER) + max(0, 2 * (year - 24) + 1 + (month > 6))
