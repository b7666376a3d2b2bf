"""Resuming and suspending. Each case is one run, and returns its figures by row."""

import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks.report import Figures
from benchmarks.rig import PROGRAMS, Measured, at_once, rig
from slurm_tpu.render.startup import startup_script


def _pool(api: str, slices: int, accelerator: str = "v6e-8") -> dict[str, object]:
    return {"api": api, "slices": slices, "accelerator": accelerator}


def _figures(measured: Measured, *names: str) -> dict[str, float]:
    # Compute Engine shows addresses before a VM runs, and the hook goes on to see the create end.
    shown = ("seconds", *names, *(["hook_seconds"] if measured.hook_seconds > measured.seconds + 1 else []))
    return {name: value for name, value in asdict(measured).items() if name in shown}


def one(api: str) -> Figures:
    rows = {}
    for row, accelerator in (("Resume 1 slice", "v6e-8"), ("Resume 1 four-host slice", "v6e-16")):
        with rig(_pool(api, 1, accelerator)) as it:
            rows[row] = _figures(it.resume(), "first_request")
    return rows


def many(api: str) -> Figures:
    counts = ("round_trips", "api_calls", "slurm_commands")
    with rig(_pool(api, 256)) as it:
        return {
            "Resume 256 slices": _figures(it.resume(), *counts),
            "Suspend 256 slices": _figures(it.suspend(), *counts),
        }


def large(api: str) -> Figures:
    with rig(_pool(api, 1024, "v6e-16")) as it:
        return {"Resume 1,024 four-host slices": _figures(it.resume(), "megabytes")}


def unbatched(api: str) -> Figures:
    with rig(_pool(api, 256), batch_refusal=404) as it:
        return {"Resume 256, batches refused": _figures(it.resume())}


def overlapping(api: str) -> Figures:
    with rig(_pool(api, 256)) as it:
        measured = it.resume(at_once(PROGRAMS / "slurm-tpu-resume", it.nodes, 20))
        return {"Resume 256 with 20 hooks at once": _figures(measured, "api_calls")}


def throttled(api: str) -> Figures:
    with rig(_pool(api, 180), creates_per_minute=90) as it:
        return {"Resume 180 at 90 creates a minute": _figures(it.resume(), "api_calls", "throttled")}


def slow(api: str) -> Figures:
    with rig(_pool(api, 1), create_seconds=300) as it:
        return {"A 5-minute create": _figures(it.resume(), "polls")}


def baseline(style: str) -> Figures:
    with rig(_pool("tpu", 256)) as it:
        (script := it.bin / "startup-script").write_text(startup_script())
        program = f"{sys.executable} {Path(__file__).with_name('baseline.py')}"
        counts = ("round_trips", "api_calls")
        resumed = it.resume(f'{program} resume {style} {it.url} {script} "$1"')
        suspended = it.suspend(f'{program} suspend {style} {it.url} {script} "$1"')
    return {
        "Baseline: resume 256": _figures(resumed, *counts),
        "Baseline: suspend 256": _figures(suspended, *counts),
    }
