"""One `slurm-tpu sync` on a large, full cluster where nothing needs doing."""

import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random

from benchmarks.report import Figures
from benchmarks.site import LATENCY, Site, timed
from tests.support.lab import ZONE
from tests.support.waiting import wait_for

SLICES, PENDING_TASKS, ARRAY_SIZE = 1024, 50_000, 1000
LIVES_A_YEAR = 365 * 500
SAMPLES = 21
"""They span a whole 30 s cycle of slurmctld, which answers slowly while it schedules."""
_ROOM_FOR_THE_JOBS = {
    "MaxJobCount": 2 * PENDING_TASKS,
    "SchedulerParameters": f"default_queue_depth={2 * SLICES}",
}
_AS_IF_BOOTED = {"sinfo": "s/+not_responding+powering_up//", "squeue": "s/CONFIGURING/RUNNING/"}


def syncs(stack: ExitStack, api: str, _: Random) -> Iterator[Figures]:
    site = full_cluster(stack, api)
    for _sample in range(SAMPLES):
        site.cloud.clear_logs()
        figures = timed(site.environ, "sync")
        assert not site.cloud.deletions(), "sync deleted a slice"
        yield {"An idle `sync`, whole process": figures | {"calls": site.cloud.counts().api_calls}}


def full_cluster(stack: ExitStack, api: str) -> Site:
    """Every slice has a job. No worker boots, so the output of sinfo and squeue is edited."""
    site = Site(stack, emulator={"latency": LATENCY})
    site.machines.hold()
    (programs := site.dir / "bin").mkdir()
    for name in ("sinfo", "squeue", "scontrol"):
        (programs / name).symlink_to(shutil.which(name))
    config = {
        "slurm": {"bin_dir": str(programs)},
        "quotas": {"grant": {"generation": "v6e", "zones": [ZONE], "chips": 16 * SLICES}},
        "budget": {"monthly": 10**9},
    }
    pool = {"api": api, "slices": SLICES, "price_per_chip_hour": 2.7}
    site.start({"a": pool}, config=config, slurm_conf=_ROOM_FOR_THE_JOBS)
    site.stop_sync()
    for first in range(0, SLICES + PENDING_TASKS, ARRAY_SIZE):
        tasks = min(ARRAY_SIZE, SLICES + PENDING_TASKS - first)
        site.sbatch("-p", "a", "-t", "60", f"--array=1-{tasks}", script="true")
    try:
        wait_for(lambda: sum(it.running for it in site.cloud.slices()) == SLICES, timeout=600, interval=2)
    except AssertionError as error:
        raise RuntimeError(f"{error}\n{site.logs()}") from None
    site.tpu("sync")  # It sees the last create end, so the hooks that still wait have nothing left to ask.
    for name, edit in _AS_IF_BOOTED.items():
        (programs / name).unlink()
        (programs / name).write_text(f'#!/bin/sh\n{shutil.which(name)} "$@" | {shutil.which("sed")} {edit}\n')
        (programs / name).chmod(0o755)
    _add_a_year(site.dir / "state/ledger.db")
    site.tpu("sync")
    (status,) = site.tpu("status", "--json")["pools"]
    assert status["waiting_jobs"] == PENDING_TASKS, status
    return site


def _add_a_year(store: Path) -> None:
    """500 slices a day, each with one job and ten events."""
    lives = [(n % 1024, time.time() - 86400 - n * 170.0, n) for n in range(LIVES_A_YEAR)]
    with closing(sqlite3.connect(store)) as db, db:
        events = ((began + step, number) for number, began, _ in lives for step in range(10))
        db.executemany("INSERT INTO events VALUES (?, 'a', ?, 'create', 'create a-0 in us-east5-a')", events)
        db.executemany(
            "INSERT INTO lives VALUES"
            " ('a', ?1, 'tpu', 'us-east5-a', ?2, 1, ?2, 16, ?2, ?2 + 9, ?2 + 99, '[[0, 2.7]]', 0)",
            [life[:2] for life in lives],
        )
        db.executemany("INSERT INTO uses VALUES ('a', ?1, ?3, ?2, 'user', 'account', 1, ?2 + 90, 0)", lives)
