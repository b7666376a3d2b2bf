"""Which release of Slurm is installed."""

import os
import re
import tempfile
from pathlib import Path

from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.site import OLDEST_SLURM, Version, written_version
from slurm_tpu.slurm.programs import Programs, SlurmError


def parse_version(text: str) -> Version | None:
    """From `24.11`, `24.11.5` or `slurm-wlm 24.11.5`."""
    match = re.fullmatch(r"(?:\S+ )?([0-9]{2})\.([0-9]{1,2})(?:\.\S+)?", text.strip())
    return (int(match[1]), int(match[2])) if match else None


def installed_version(bin_dir: Path | None) -> Version | None:
    """None where there is no Slurm."""
    return parse_version(version_printed_by("sinfo", bin_dir))


def version_printed_by(program: str, directory: Path | None) -> str:
    """Nothing if it cannot be run here."""
    try:
        # Slurm's commands read a config even for this, and look for one in DNS when there is no file.
        with tempfile.NamedTemporaryFile("w") as conf:
            print("ClusterName=none\nSlurmctldHost=localhost", file=conf, flush=True)
            programs = Programs(directory, {**os.environ, "SLURM_CONF": conf.name})
            return programs.run(program, "-V", check=False, timeout=10)
    except (OSError, SlurmError):
        return ""


def supported(version: Version) -> Version:
    if version < OLDEST_SLURM:
        raise UsageError(f"Slurm {written_version(version)} is too old: 22.05 or later is needed")
    return version
