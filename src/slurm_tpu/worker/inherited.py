"""The files that the site's Slurm config names. Slurm would miss one only when a job had been sent here."""

import glob
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from slurm_tpu.worker import bundle
from slurm_tpu.worker.errors import PermanentFailure
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.settings import HOME, Need

_NOTHING = f"{HOME}/skipped-script"
_PLUGIN_DIRS = ("lib*/slurm", "lib*/slurm-wlm", "lib/*/slurm", "lib/*/slurm-wlm")
_LIBRARY_DIRS = ("usr/lib", "usr/lib/*-gnu", "usr/local/lib")


def skip_scripts(machine: Machine, needs: Sequence[Need]) -> None:
    """Puts a script that does nothing in the place of each, on this host alone."""
    if not machine.path(_NOTHING).exists():
        machine.write(
            _NOTHING,
            "#!/bin/sh\n# Stands in for a script of the site's: see worker.skip_node_scripts.\n",
            0o755,
        )
    for need in (it for it in needs if it.kind == "script"):
        logging.info("skipping %s", need)
        found = _matches(machine, need.path)
        for script in found:
            if not script.samefile(machine.path(_NOTHING)):
                machine.run("mount", "--bind", _NOTHING, f"/{script.relative_to(machine.root)}")
        place = machine.path(need.path.replace("*", "skipped").replace("?", "0"))
        if not found and _is_on_the_boot_disk(machine, place):
            place.parent.mkdir(parents=True, exist_ok=True)
            place.unlink(missing_ok=True)
            place.symlink_to(machine.path(_NOTHING))


def check(machine: Machine, needs: Sequence[Need], prefix: str) -> str:
    """Fails if something that every job needs is missing. Returns a warning of anything else, or nothing."""
    plugin_dirs = _plugin_dirs(machine, needs, prefix)
    missing = [need for need in needs if not _is_there(machine, need, plugin_dirs)]
    if required := [need for need in missing if need.required]:
        raise PermanentFailure(_lacks(required))
    return _lacks(missing) if missing else ""


def _lacks(needs: Sequence[Need]) -> str:
    fixes = dict.fromkeys(need.fix for need in needs)
    return f"this host lacks {', '.join(map(str, needs))}; {'; '.join(fixes)}"


def _is_there(machine: Machine, need: Need, plugin_dirs: Sequence[Path]) -> bool:
    if need.kind == "library":
        return any(any(machine.root.glob(f"{folder}/{need.path}")) for folder in _LIBRARY_DIRS)
    if not need.path.startswith("/"):
        # With an unusual layout, slurmd must judge for itself.
        return not plugin_dirs or any((folder / need.path).exists() for folder in plugin_dirs)
    found = _matches(machine, need.path)
    # Not os.access: an NFS server may refuse root a script that only jobs run.
    return bool(found) and (need.kind != "script" or any(it.stat().st_mode & 0o111 for it in found))


def _matches(machine: Machine, pattern: str) -> list[Path]:
    found = map(Path, glob.glob(pattern.lstrip("/"), root_dir=machine.root))  # noqa: PTH207
    return [machine.root / path for path in sorted(found) if (machine.root / path).exists()]


def _plugin_dirs(machine: Machine, needs: Sequence[Need], prefix: str) -> list[Path]:
    if named := [machine.path(need.path) for need in needs if need.kind == "plugin folder"]:
        return named
    patterns = ("plugins/*",) if prefix == bundle.PREFIX else _PLUGIN_DIRS
    return [folder for pattern in patterns for folder in machine.path(prefix).glob(pattern)]


def _is_on_the_boot_disk(machine: Machine, path: Path) -> bool:
    """Whether making this file would leave the site's shared storage as it is."""
    nearest = next(folder for folder in path.parents if folder.exists())
    local = (machine.path(folder) for folder in ("/", "/tmp", "/run"))
    return nearest.stat().st_dev in {folder.stat().st_dev for folder in local if os.path.lexists(folder)}
