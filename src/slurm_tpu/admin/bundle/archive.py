"""Packing the archive, and reading one back. The same files give the same bytes."""

import gzip
import io
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zlib
from collections.abc import Iterable
from pathlib import Path

from slurm_tpu.admin.bundle.contents import Contents
from slurm_tpu.core.errors import Error, Problem, UsageError
from slurm_tpu.worker.bundle import LIBRARY_PATH, LOADER, MANIFEST, NSS_SLURM, PREFIX, Manifest, glibc_version
from slurm_tpu.worker.versions import version_in

_LARGEST = 2**30


def pack(contents: Contents) -> bytes:
    files = {**contents.programs, **contents.libraries, **contents.glibc, **contents.static}
    with tempfile.TemporaryDirectory(prefix="slurm-tpu-") as scratch:
        for name, source in files.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, Path(scratch, name))
        # A program's RPATH, unlike a RUNPATH, also serves its plugins and their libraries, if they have
        # neither. Unlike LD_LIBRARY_PATH it does not reach jobs.
        _patchelf(scratch, contents.libraries, "--remove-rpath")
        _patchelf(scratch, contents.programs, "--set-interpreter", LOADER)
        _patchelf(scratch, contents.programs, "--force-rpath", "--set-rpath", LIBRARY_PATH)
        if NSS_SLURM in files:  # Jobs' own programs load this one.
            _patchelf(scratch, [NSS_SLURM], "--force-rpath", "--set-rpath", f"{PREFIX}/lib")
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
            _add(archive, MANIFEST, json.dumps(_manifest(contents)._asdict(), indent=2).encode(), 0o644)
            for name in sorted(files):
                _add(archive, name, Path(scratch, name).read_bytes(), 0o755)
    return gzip.compress(packed.getvalue(), compresslevel=6, mtime=0)


def read_archive(file: Path) -> bytes:
    if file.stat().st_size > _LARGEST:
        raise _not_a_bundle(str(file))
    return file.read_bytes()


def manifest_of(content: bytes, name: str) -> Manifest:
    """Reads the whole archive, so that a copy that was cut short is noticed here and not on a worker."""
    try:
        with tarfile.open(fileobj=io.BytesIO(gzip.decompress(content)), mode="r:") as archive:
            file = archive.extractfile(MANIFEST)
            if file and not any(re.search(r"^/|(^|/)\.\.(/|$)", path) for path in archive.getnames()):
                manifest = Manifest.from_fields(json.load(file))
                if manifest.version == version_in(manifest.version) != "":
                    return manifest
    except (OSError, EOFError, zlib.error, tarfile.TarError, KeyError, ValueError, TypeError):
        pass
    raise _not_a_bundle(name)


def _not_a_bundle(name: str) -> Error:
    return UsageError(Problem(f"{name} is not a whole bundle", "make one with `slurm-tpu bundle --out FILE`"))


def _manifest(contents: Contents) -> Manifest:
    libmunge = contents.libraries.get("lib/libmunge.so.2")
    socket = libmunge and re.search(rb"/[\w/.-]+/munge\.socket\.2", libmunge.read_bytes())
    return Manifest(
        version=contents.version,
        architecture=platform.machine(),
        glibc=glibc_version(),
        loader=contents.loader,
        plugin_dirs=tuple(contents.plugin_dirs),
        plugins=tuple(sorted({Path(it).name for it in contents.libraries if it.startswith("plugins/")})),
        programs=tuple(sorted(Path(it).name for it in (*contents.programs, *contents.static))),
        munge_socket=socket[0].decode() if socket else "",
    )


def _patchelf(folder: str, files: Iterable[str], *options: str) -> None:
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    program = shutil.which("patchelf", path=path)
    if not program:
        fix = f"install slurm-tpu[bundle], or run `{sys.executable} -m pip install patchelf`"
        raise Error(Problem("packing needs patchelf", fix))
    for file in files:  # Older releases take one at a time.
        done = subprocess.run(
            [program, *options, file], cwd=folder, capture_output=True, text=True, timeout=120
        )
        if done.returncode:
            raise Error(f"patchelf cannot change the copy of {Path(file).name}: {done.stderr.strip()}")


def _add(archive: tarfile.TarFile, name: str, content: bytes, mode: int) -> None:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode, entry.mtime = len(content), mode, 10**9  # tar warns of a time of 0
    archive.addfile(entry, io.BytesIO(content))
