"""Resuming and suspending 256 slices at once. Real slurmctld calls the hooks, and no worker boots."""

import getpass
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.report import Figures
from benchmarks.runner import busy
from benchmarks.site import LATENCY, PLAIN, Site
from slurm_tpu.core.hostlist import fold
from slurm_tpu.render.startup import startup_script
from tests.support.waiting import wait_for

SLICES = 256
BASELINES = {PLAIN: "best", "32 threads": "32", "8 threads": "8"}
"""By column, the styles of baseline.py."""
TIMEOUT = 900
_CHANGES = (".create", ".insert", ".createInstances", ".delete")
_BOOT_REPORTS = ".getGuestAttributes"
_HOOK = """#!/bin/bash
echo "$EPOCHREALTIME" > {notes}/began
{program} "$1"
echo "$EPOCHREALTIME" > {notes}/ended
"""


class Measured(NamedTuple):
    seconds: float
    calls: int
    """Of every process, besides those that create or delete, and the boot reports that follow a create."""


def quick(stack: ExitStack, column: str, chance: Random) -> Iterator[Figures]:
    return _both_ways(stack, column, "3 to 10 s", chance.uniform(3, 10), chance.uniform(3, 10))


def medium(stack: ExitStack, column: str, chance: Random) -> Iterator[Figures]:
    return _both_ways(stack, column, "10 to 60 s", chance.uniform(10, 60), chance.uniform(10, 60))


def slow(stack: ExitStack, column: str, chance: Random) -> Iterator[Figures]:
    create, delete = chance.uniform(285, 315), chance.uniform(285, 315)
    return _both_ways(stack, column, "about 5 minutes", create, delete)


def four_hosts(stack: ExitStack, api: str, chance: Random) -> Iterator[Figures]:
    create = chance.uniform(285, 315)
    resumed = Burst(stack, api, "v6e-16", create_seconds=create).resume()
    figures = {"ratio": resumed.seconds / create, "calls": resumed.calls}
    yield {"Resume four-host slices, about 5 minutes": figures}


def _both_ways(stack: ExitStack, column: str, delays: str, create: float, delete: float) -> Iterator[Figures]:
    burst = Burst(stack, column, "v6e-4", create_seconds=create, delete_seconds=delete)
    resumed = burst.resume()
    yield {f"Resume, {delays}": {"ratio": resumed.seconds / create, "calls": resumed.calls}}
    yield {f"Suspend, {delays}": {"ratio": burst.suspend().seconds / delete}}


class Burst:
    """A baseline gets the same cluster, with its own hooks in place of ours and of `sync`."""

    def __init__(self, stack: ExitStack, column: str, accelerator: str, **cloud: float) -> None:
        self._style = BASELINES.get(column)
        pool = {"api": "tpu" if self._style else column, "slices": SLICES, "accelerator": accelerator}
        with busy():
            self._site = site = Site(stack, emulator={"latency": LATENCY, **cloud})
            site.machines.hold()
            # The baselines are in this checkout, to which another SlurmUser may have no way in.
            site.start({"a": pool}, slurm_conf={"SlurmUser": getpass.getuser()} if self._style else None)
            if self._style:
                site.stop_sync()
            else:
                site.tpu("sync")  # The first scans every zone, which is no part of a resume.
            self._notes = site.dir / "notes"
            self._notes.mkdir()
            self._notes.chmod(0o777)
            self._wrap_the_hooks()
        self._nodes = fold(site.run("sinfo", "-h", "-N", "-p", "a", "-o", "%N").split())

    def resume(self) -> Measured:
        measured = self._measure("resume", "power_up")
        shown = self._site.run("sinfo", "-h", "-N", "-p", "a", "-o", "%o").split()
        slices = self._site.cloud.slices()
        assert all(it.running for it in slices), "the hook ended before the creates"
        assert sorted(shown) == sorted(a for it in slices for a in it.addresses), "Slurm lacks addresses"
        return measured

    def suspend(self) -> Measured:
        measured = self._measure("suspend", "power_down_force")
        assert not self._site.cloud.resources(), "something is left in the cloud"
        return measured

    def _wrap_the_hooks(self) -> None:
        """Each notes when slurmctld started it."""
        site, lines = self._site, ""
        (script := site.dir / "startup-script").write_text(startup_script())
        for verb in ("resume", "suspend"):
            ours = f"{site.cluster.slurm_tpu[0]}-{verb}"
            plain = f"{sys.executable} {Path(__file__).with_name('baseline.py')} {verb} {self._style}"
            program = f"{plain} {site.url} {script}" if self._style else ours
            (site.dir / verb).write_text(_HOOK.format(notes=self._notes, program=program))
            (site.dir / verb).chmod(0o755)
            lines += f"{verb.title()}Program={site.dir / verb}\n"
        with site.cluster.slurm_conf.open("a") as conf:
            conf.write(lines)
        site.restart_slurmctld()

    def _measure(self, verb: str, state: str) -> Measured:
        """From the hook's start to its end."""
        for note in self._notes.iterdir():
            note.unlink()
        self._site.update(self._nodes, state=state)
        began = wait_for(lambda: self._note("began"), f"the {verb} hook to begin")
        ended = wait_for(lambda: self._end_of(verb), f"the {verb} hook to end", timeout=TIMEOUT, interval=0.5)
        calls = (it for it in self._site.cloud.calls() if began <= it.time <= ended)
        return Measured(
            ended - began, sum(not it.method.endswith((*_CHANGES, _BOOT_REPORTS)) for it in calls)
        )

    def _note(self, name: str) -> float | None:
        path = self._notes / name
        return float(text) if path.exists() and (text := path.read_text()) else None

    def _end_of(self, verb: str) -> float | None:
        """From Slurm 23.02 on our hook leaves its work to a child, so only the log tells when that ends."""
        if self._style or not self._note("ended"):
            return self._note("ended")
        log = (self._site.cluster.log_dir / "slurm-tpu.log").read_text()
        if not (last := re.search(rf"(?m)^(\S+ \S+) slurm-tpu-{verb}\S+ INFO (done|ended) after", log)):
            return None
        assert last[2] == "done", log[-2000:]
        return datetime.strptime(last[1], "%Y-%m-%d %H:%M:%S,%f").timestamp()
