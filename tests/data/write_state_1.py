"""Prints `state-1.sql`. Run it at the top of a checkout of commit a6f531c, with `PYTHONPATH=src:.`."""

import sqlite3
import tempfile
from pathlib import Path

from slurm_tpu.core.names import SliceId
from slurm_tpu.workflows.repair import reimage
from tests.support.world import A, B, C, World

NAMES = "running reimaged repairing failed deleting lost orphan stopped booting creating leftover"
pools = {name: {"capacity": "spot"} for name in NAMES.split()} | {
    "stopped": {"accelerator": "v6e-4", "when_idle": "stop"},
    "deleting": {"idle_time": 4},
    "queued": {"zones": [C], "wait_for_capacity": "2h"},
    "fallback": {"zones": [C, B]},
    "cooling": {"zones": [C], "cooldown": "2h"},
    "grouped": {"api": "compute"},
}

with tempfile.TemporaryDirectory() as folder:
    world = World(Path(folder), pools)
    world.google.stockout(C)
    world.slurm.submit("queued")
    world.slurm.submit("cooling")
    world.slurm.end(world.running_job("stopped"))
    jobs = {name: world.running_job(name) for name in NAMES.split()[:6]}
    world.run(200)
    world.google.plant(A, "lab-orphan-0", world.mark("orphan-0"), api="tpu", boot=False)
    world.admin("failed-0-1", state="drain", reason="bad fan")
    with world.running() as current:
        reimage(current, [SliceId("reimaged", 0)])
    world.befall("repair", "repairing-0")

    world.workers.boot = lambda workers: None
    world.slurm.submit("booting")
    world.run(60)
    world.slurm.submit("fallback")
    world.run(20, every=5)
    world.slurm.end(jobs["deleting"])
    world.befall("preempt", "lost-0")
    world.run(8, every=2)
    world.google.plant(A, "lab-leftover-0", world.mark("leftover-0"), api="tpu", boot=False)
    for name in ("creating", "grouped", "leftover"):
        world.slurm.submit(name)
    world.tick(1)
    world.befall("preempt", "failed-0")
    world.run(1, every=1)

    dump = "\n".join(sqlite3.connect(Path(folder, "ledger.db")).iterdump())
    # SQLite writes infinity in a way that it cannot read.
    print(dump.replace(",Inf", ",9e999"), "PRAGMA user_version = 1;", sep="\n")
