"""Telling the prologs of `slurm.fast_start` when to end. `core/prologs.py` has the protocol."""

import errno
import fcntl
import logging
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from slurm_tpu.core.errors import Error
from slurm_tpu.core.hostlist import expand
from slurm_tpu.core.prologs import END, FOLDER, LOCK, SILENCE, WAIT, Prolog
from slurm_tpu.planner.prologs import keeps_waiting
from slurm_tpu.reconciler.cluster import Cluster, Current

log = logging.getLogger(__name__)

LOOK_EVERY = 0.1
"""For new prologs. A job on a warm slice waits this long at most."""
ASK_EVERY = 1
"""For the nodes, while a prolog waits."""


def serve(current: Current) -> NoReturn:
    """Whenever this is not at work, the prologs end by themselves."""
    known = ""
    while True:
        try:
            if current().config.slurm.fast_start:
                _serve_while_wanted(current)
        except (Error, OSError) as error:
            if str(error) != known:
                log.warning("for now, jobs start at Slurm's 30s check despite slurm.fast_start: %s", error)
            known = str(error)
        current().clock.sleep(ASK_EVERY)


def _serve_while_wanted(current: Current) -> None:
    # Two controllers may share the state directory, and a FIFO joins only the processes of one machine.
    folder = current().config.state_dir / FOLDER / socket.gethostname()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    clock, answered = current().clock, set[str]()
    nodes_due = jobs_due = 0.0
    with (folder / LOCK).open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        while (cluster := current()).config.slurm.fast_start:
            names, now = {fifo.stem for fifo in folder.glob("*.fifo")}, clock.monotonic()
            if names - answered or (names and now >= nodes_due):
                # Reading all jobs is slow, and only matters if a job's hosts have just gone to another.
                with_jobs = bool(names & answered) and now >= jobs_due
                jobs_due = now + cluster.config.sync.interval if with_jobs else jobs_due
                _answer(cluster, folder, [_read(folder, name) for name in names], with_jobs=with_jobs)
                nodes_due = now + ASK_EVERY
            answered = names
            clock.sleep(LOOK_EVERY)


def _read(folder: Path, name: str) -> Prolog:
    """A request that cannot be read, as after a power cut, has no hosts to wait for."""
    with suppress(OSError, ValueError, Error):
        job, began_at, nodes = (folder / f"{name}.job").read_text().split()
        return Prolog(name, int(job), int(began_at), tuple(expand(nodes)))
    return Prolog(name, 0, 0, ())


def _answer(cluster: Cluster, folder: Path, prologs: Sequence[Prolog], *, with_jobs: bool) -> None:
    hosts, configuring = cluster.hosts(), None
    if with_jobs:
        configuring = {
            it.number for it in cluster.slurm.jobs(cluster.config.pools).values() if it.configuring
        }
    for prolog in prologs:
        waits = keeps_waiting(prolog, hosts, configuring, cluster.site.prolog_timeout, cluster.clock.time())
        fifo = folder / f"{prolog.name}.fifo"
        if _tell(fifo, WAIT if waits else END):
            over = not waits
        else:
            over = abs(cluster.clock.time() - fifo.stat().st_mtime) > SILENCE
        if over:
            fifo.unlink()
            fifo.with_suffix(".job").unlink(missing_ok=True)


def _tell(fifo: Path, word: str) -> bool:
    """False if nobody reads: the prolog has ended, or is about to open its end."""
    try:
        descriptor = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(descriptor, f"{word}\n".encode())
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno in (errno.ENXIO, errno.EPIPE, errno.EAGAIN):
            return False
        raise
    return True
