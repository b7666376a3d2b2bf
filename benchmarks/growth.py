"""Whether time and memory grow faster than the work."""

import os
import sqlite3
import subprocess
import tempfile
import time
import tracemalloc
from contextlib import closing
from pathlib import Path

import yaml

from benchmarks.report import Figures
from benchmarks.rig import PROGRAMS, ZONE, Rig, rig
from slurm_tpu.config.load import load
from slurm_tpu.core.cloud import CloudSlice, Listing, Phase, Ref
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.planner import plan
from slurm_tpu.planner.snapshot import Snapshot

SLICES_A_POOL = 256
LIVES_A_YEAR = 365 * 500


def sizes(nodes: str) -> Figures:
    pool = {"accelerator": "v6e-16", "zones": [ZONE], "slices": SLICES_A_POOL}
    pools = {f"p{number}": dict(pool) for number in range(int(nodes) // 4 // SLICES_A_POOL)}
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "slurm-tpu.yaml")
        path.write_text(yaml.safe_dump({"cluster": "lab", "project": "my-project", "pools": pools}))
        environ = {**os.environ, "SLURM_CONF": f"{scratch}/slurm.conf"}
        return {
            "`validate`": _process(environ, "validate"),
            "`render`": _process(environ, "render", "--out", f"{scratch}/out"),
            "Planning, every slice running a job": _planning(load(path).fleet()),
        }


def _process(environ: dict[str, str], *args: str) -> dict[str, float]:
    """The shell's child is measured, as ours would inherit this process's peak memory."""
    timed = ["/usr/bin/time", "--format=%e %M", str(PROGRAMS / "slurm-tpu"), *args]
    done = subprocess.run(timed, env=environ, capture_output=True, text=True, check=True, timeout=600)
    seconds, kibibytes = done.stderr.split()[-2:]
    return {"seconds": float(seconds), "megabytes": int(kibibytes) * 1024 / 1e6}


def _planning(fleet: Fleet) -> dict[str, float]:
    hosts, jobs, found = {}, {}, []
    for pool in fleet.pools.values():
        for slice_id in pool.slice_ids():
            names, ref = slice_id.host_names(4), Ref(pool.locations[0], slice_id.cloud_name(fleet.cluster))
            hosts |= {name: Host(name, frozenset({"allocated", "cloud"}), "127.16.0.2") for name in names}
            jobs[str(len(jobs))] = Job(str(len(jobs)), "RUNNING", names, (pool.name,))
            found.append(CloudSlice(ref, Phase.READY, labels=fleet.labels(slice_id), created=1))
    snapshot = Snapshot(Listing(tuple(found)), hosts, jobs)

    started = time.perf_counter()
    assert not plan(snapshot, fleet, time.time()).actions
    seconds = time.perf_counter() - started
    tracemalloc.start()
    plan(snapshot, fleet, time.time())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"seconds": seconds, "megabytes": peak / 1e6}


def idle(api: str) -> Figures:
    """1,024 slices are up. Their workers never boot, so `sinfo`'s output is edited to say that they have."""
    with rig({"api": api, "slices": 1024, "accelerator": "v6e-16"}) as it:
        it.resume()
        real = it.bin.joinpath("sinfo").rename(it.bin / "real-sinfo")
        (it.bin / "sinfo").write_text(f'#!/bin/sh\n{real} "$@" | /bin/sed s/+not_responding+powering_up//\n')
        (it.bin / "sinfo").chmod(0o755)
        _sync(it)
        fresh = _sync(it)
        _add_a_year(it.cluster.dir / "state" / "ledger.db")
        return {"An idle `sync` over 4,096 nodes": fresh, "The same with a year of history": _sync(it)}


def _sync(it: Rig) -> dict[str, float]:
    it.cloud.clear_logs()
    figures = _process(it.cluster.environ, "sync")
    assert len(it.cloud.slices()) == 1024, f"sync changed something on {fold(it.nodes)}"
    return {"seconds": figures["seconds"], "api_calls": it.cloud.counts().api_calls}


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
