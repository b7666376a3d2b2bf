"""Bringing a TensorBoard viewer up, and finding it again."""

import http.client
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from slurm_tpu.core.clock import Clock
from slurm_tpu.core.errors import Error
from slurm_tpu.tensorboard.jobs import ViewerJobs
from slurm_tpu.tensorboard.viewer import Request, Viewer, complete

_POLL_SECONDS = 1
_LOG_LINES = 15


def find(jobs: ViewerJobs) -> Viewer | None:
    return next((viewer for viewer in jobs.read() if viewer.alive), None)


def reuse_or_submit(jobs: ViewerJobs, command: Callable[[], Sequence[str]], asked: Request) -> int:
    """The viewer's job id.

    A lock would not hold across login nodes. Instead each racer submits, Slurm runs one job of a name at a
    time, and all but the oldest are cancelled.
    """
    if viewer := find(jobs):
        return viewer.job
    partitions = jobs.partitions()
    request = complete(asked, partitions)
    # Every TPU, since the site's submit plugin may move the job to another partition.
    tpus = sorted({nodes for each in partitions for nodes in each.tpu_nodes})
    ours = jobs.submit(command(), request, tpus)
    oldest = find(jobs)
    if oldest and oldest.job < ours:
        jobs.cancel(ours)
        return oldest.job
    return ours


def wait_until_ready(jobs: ViewerJobs, job: int, clock: Clock, seconds: float) -> tuple[Viewer, bool]:
    """The viewer, and whether it answered in time."""
    deadline = clock.time() + seconds
    while True:
        viewer = next((each for each in jobs.read() if each.job == job), Viewer(job, "ended"))
        late = clock.time() >= deadline
        # COMPLETING hides how the job ended, and its log may still lack the last lines.
        if not viewer.alive and (late or viewer.state != "COMPLETING"):
            raise Error(f"the viewer, job {job}, is over ({viewer.state}). {_last_words(jobs.log(job))}")
        ready = answers(viewer)
        if ready or late:
            return viewer, ready
        clock.sleep(_POLL_SECONDS)


def answers(viewer: Viewer) -> bool:
    """Asks directly: a proxy from the environment would not reach the node, or would answer in its place."""
    if viewer.port is None:
        return False
    try:
        with closing(http.client.HTTPConnection(viewer.address, viewer.port, timeout=3)) as connection:
            connection.request("GET", "/")
            connection.getresponse().close()
    except (OSError, http.client.HTTPException):
        return False
    return True


def _last_words(log: Path) -> str:
    try:
        lines = log.read_text(errors="replace").splitlines()[-_LOG_LINES:]
    except FileNotFoundError:
        return f"It left no {log}; if the node lacks that directory, set XDG_STATE_HOME to a shared one"
    return "\n".join([f"{log} ends:", *(f"  {line}" for line in lines)]) if lines else f"{log} is empty"
