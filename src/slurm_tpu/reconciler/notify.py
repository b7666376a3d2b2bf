"""Running the admin's notification command, once for each event."""

import json
import logging
import os
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial

from slurm_tpu.config.schema import NotifyConfig
from slurm_tpu.core.notices import Notice
from slurm_tpu.core.text import printable, span
from slurm_tpu.planner.notices import news
from slurm_tpu.reconciler.cluster import Cluster

log = logging.getLogger(__name__)

sender = ThreadPoolExecutor(
    1, initializer=partial(signal.pthread_sigmask, signal.SIG_BLOCK, {signal.SIGTSTP})
)
"""It keeps the order of events, and holds up no reconcile. The process waits for it before it exits.

Any thread that accepted Ctrl-Z would stop the whole process, even under the lock.
"""


def claim(cluster: Cluster) -> list[Notice]:
    """The notices that no process has taken yet. The caller holds the lock, and sends them after it."""
    if not cluster.config.notify.command:
        return []
    before = cluster.store.announced()
    notices, announced = news(
        cluster.store.state(), cluster.fleet, before, cluster.store.last_summary().spent, cluster.clock.time()
    )
    if announced != before:
        cluster.store.set_announced(announced)
    return notices


def send(config: NotifyConfig, notices: list[Notice]) -> None:
    for notice in notices:
        sender.submit(_run, config, notice)


def finish() -> None:
    """Wait for the commands to end. A process that is SlurmUser only for a while must, before it is root."""
    sender.submit(lambda: None).result()


def _run(config: NotifyConfig, notice: Notice) -> None:
    try:
        problem = _problem_of(config, json.dumps(asdict(notice)) + "\n")
    except OSError as error:
        problem = f"cannot be run ({error})"
    if problem:
        log.error("notify.command %s; nobody was told that %s", printable(problem), notice.message)


def _problem_of(config: NotifyConfig, event: str) -> str:
    """Its errors go to a file: `mail` leaves a child behind, which would keep a pipe open."""
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            config.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,
        ) as process,
    ):
        try:
            process.communicate(event.encode(), timeout=config.timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return f"was killed after {span(config.timeout)}"
        errors.seek(0)
        said = errors.read(300).decode(errors="replace").strip()
        return f"ended with status {process.returncode} ({said})" if process.returncode else ""
