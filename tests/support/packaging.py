"""Building and installing the package with no network, where any user can run it."""

import io
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

CHECKOUT = Path(__file__).parents[2]
FIRST_RELEASE = "a6f531c"
_OFFLINE = ("--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir")


def export(commit, folder):
    """That commit's files."""
    command = ["git", "-c", f"safe.directory={CHECKOUT}", "-C", CHECKOUT, "archive", commit]
    archive = subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=60).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extraction_filter = lambda member, path: member
        files.extractall(folder)
    return folder


def build_wheel(checkout, folder):
    """From a copy, since a build leaves files beside its source."""
    source, junk = folder / "source", shutil.ignore_patterns("__pycache__", "*.egg-info")
    shutil.copytree(checkout / "src", source / "src", ignore=junk)
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(checkout / name, source)
    _pip("wheel", *_OFFLINE, "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


def install(checkout, prefix):
    """Into a virtualenv, in place of any earlier installation there. Returns the path of `slurm-tpu`."""
    if not prefix.exists():
        venv.create(prefix, symlinks=True)
        copy_dependencies(next(prefix.glob("lib/python*/site-packages")))
    with tempfile.TemporaryDirectory() as folder:
        wheel = build_wheel(checkout, Path(folder))
        _pip("--python", prefix / "bin/python", "install", *_OFFLINE, "--force-reinstall", wheel)
    return prefix / "bin/slurm-tpu"


def copy_dependencies(target):
    """Copies, since SlurmUser may have no way into the checkout."""
    source = Path(sysconfig.get_path("purelib"))
    for name in {"pip", *_required("slurm-tpu")}:
        for file in metadata.files(name):
            if file.parts[0] != ".." and (source / file).is_file() and not (target / file).exists():
                (target / file).parent.mkdir(parents=True, exist_ok=True)
                try:
                    os.link(source / file, target / file)
                except OSError:
                    shutil.copy2(source / file, target / file)
    return target


def _pip(*args):
    subprocess.run([sys.executable, "-m", "pip", *args], check=True, timeout=240)


def _required(name, extras=()):
    for requirement in map(Requirement, metadata.requires(name) or ()):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": it}) for it in ("", *extras)):
            yield requirement.name
            yield from _required(requirement.name, requirement.extras)
