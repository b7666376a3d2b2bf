"""Whether time and memory grow faster than the work."""

import os
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from random import Random

import yaml

from benchmarks.report import Figures
from benchmarks.site import timed
from slurm_tpu.config.load import load
from slurm_tpu.core.cloud import CloudSlice, Listing, Phase, Ref
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.planner.plan import plan
from slurm_tpu.planner.snapshot import Snapshot
from tests.support.lab import ZONE

SLICES_A_POOL, SAMPLES = 256, 3


def sizes(stack: ExitStack, column: str, _: Random) -> Iterator[Figures]:
    nodes = int(column.split()[0].replace(",", ""))
    pool = {"accelerator": "v6e-16", "zones": [ZONE], "slices": SLICES_A_POOL}
    pools = {f"p{number}": dict(pool) for number in range(nodes // 4 // SLICES_A_POOL)}
    scratch = stack.enter_context(tempfile.TemporaryDirectory())
    path = Path(scratch, "slurm-tpu.yaml")
    path.write_text(yaml.safe_dump({"cluster": "lab", "project": "my-project", "pools": pools}))
    environ = {**os.environ, "SLURM_CONF": f"{scratch}/slurm.conf"}
    for _sample in range(SAMPLES):
        yield {
            "`validate`, whole process": timed(environ, "validate"),
            "`render`, whole process": timed(environ, "render", "--out", f"{scratch}/out"),
            "Planning, with a job on every slice; memory allocated": _planning(load(path).fleet()),
        }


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
    return {"short_seconds": seconds, "megabytes": peak / 1e6}
