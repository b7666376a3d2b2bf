"""Which of Slurm's optional plugins this machine can load. slurmctld does not start without one it needs."""

import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

from slurm_tpu.core.site import OPTIONAL_PLUGINS, Site
from slurm_tpu.slurm.programs import Programs, SlurmError

LDD_TIMEOUT = 30
_SLURMS_LIBRARY = re.compile(r"=> (/.*)/libslurmfull\.so")


def with_plugins(site: Site, bin_dir: Path | None) -> Site:
    """The site as it is if Slurm's plugins cannot be found here."""
    directories = [Path(it) for it in site.get("PluginDir").split(":") if it] or _built_in(bin_dir)
    if not any(directory.is_dir() for directory in directories):
        return site
    return replace(site, plugins=frozenset(name for name in OPTIONAL_PLUGINS if _loads(name, directories)))


def _built_in(bin_dir: Path | None) -> list[Path]:
    """Slurm installs its plugins beside the library that its commands share."""
    try:
        scontrol = Programs(bin_dir, os.environ).find("scontrol")
    except SlurmError:
        return []
    return [Path(it) for it in _SLURMS_LIBRARY.findall(_libraries(Path(scontrol)))]


def _loads(plugin: str, directories: list[Path]) -> bool:
    """A package may bring the plugin without the library that it is linked to."""
    files = (directory / f"{plugin.replace('/', '_')}.so" for directory in directories)
    libraries = next((_libraries(file) for file in files if file.exists()), "")
    return bool(libraries) and "not found" not in libraries


def _libraries(file: Path) -> str:
    """What `ldd` prints, or nothing if this is no program or library."""
    environ = {**os.environ, "PATH": os.defpath, "LC_ALL": "C"}
    try:
        done = subprocess.run(("ldd", file), env=environ, capture_output=True, timeout=LDD_TIMEOUT)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else os.fsdecode(done.stdout)
