"""Which release of Slurm is installed."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from slurm_tpu.core.site import Version


def parse_version(text: str) -> Version | None:
    """From `24.11`, `24.11.5` or `slurm-wlm 24.11.5`."""
    match = re.fullmatch(r"(?:\S+ )?([0-9]{2})\.([0-9]{1,2})(?:\.\S+)?", text.strip())
    return (int(match[1]), int(match[2])) if match else None


def installed_version(bin_dir: Path | None) -> Version | None:
    """None where there is no Slurm."""
    sinfo = bin_dir / "sinfo" if bin_dir else "sinfo"
    try:
        # Slurm's commands read a config even for this, and look for one in DNS when there is no file.
        with tempfile.NamedTemporaryFile("w") as conf:
            print("ClusterName=none\nSlurmctldHost=localhost", file=conf, flush=True)
            environ = {**os.environ, "SLURM_CONF": conf.name}
            done = subprocess.run(
                [sinfo, "--version"], env=environ, capture_output=True, text=True, timeout=10
            )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return parse_version(done.stdout)


def ask_slurmd(slurmd: Path) -> str:
    """What it prints as its version, or nothing if it cannot be run here."""
    try:
        done = subprocess.run((slurmd, "-V"), capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")
