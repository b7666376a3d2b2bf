"""The cluster that every case runs on: Slurm's own timers, slurm-tpu installed by `apply`, `sync` running."""

import atexit
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from slurm_tpu.core import prologs
from tests.support.packaging import CHECKOUT, install
from tests.support.site import StockLab
from tests.support.waiting import wait_for

LATENCY = 0.05
"""Seconds that the emulator takes for each request."""
PLAIN, FAST = "plain", "+fast"
"""The column of the plain hooks, and the ending of a column that has `slurm.fast_start`."""


def api_and_settings(column: str) -> tuple[str, dict[str, bool]]:
    """The pool's API, and the config's `slurm` section."""
    return column.removesuffix(FAST), {"fast_start": True} if column.endswith(FAST) else {}


def wait_for_fast_start(state_dir: Path) -> None:
    """Until `sync` serves the prologs, they end at once, and Slurm starts the job at its 30 s check."""
    wait_for(lambda: any(state_dir.glob(f"{prologs.FOLDER}/*/{prologs.LOCK}")), "sync to serve prologs")


@cache
def installed() -> Path:
    """The `slurm-tpu` of one installation that all clusters share. Call it before starting the runs."""
    folder = Path(tempfile.mkdtemp(prefix="slurm-tpu-bench-", dir="/tmp"))
    atexit.register(shutil.rmtree, folder)
    folder.chmod(0o755)
    return install(CHECKOUT, folder / "opt")


class Site(StockLab):
    def install(self, source: Path) -> None:
        self.cluster.slurm_tpu = (str(installed()),)


def timed(environ: Mapping[str, str], *args: str) -> dict[str, float]:
    """Runs `slurm-tpu ARGS` under `time`, since a child of ours would inherit this process's peak memory."""
    command = ["/usr/bin/time", "--format=%e %M", installed(), *args]
    done = subprocess.run(command, env=environ, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    seconds, kibibytes = done.stderr.split()[-2:]
    return {"short_seconds": float(seconds), "megabytes": int(kibibytes) * 1024 / 1e6}
