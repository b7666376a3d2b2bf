"""Putting a bundle where workers fetch it. Its name has its checksum, so no upload changes an earlier one."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from slurm_tpu.core.errors import Error, Problem, UsageError
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.gcp import storage
from slurm_tpu.gcp.project import Project
from slurm_tpu.worker.bundle import Manifest
from slurm_tpu.worker.settings import Package

_SETUP = "`slurm-tpu setup` prints the commands that make the bucket and grant its roles"


def place_in(folder: str, content: bytes, manifest: Manifest) -> Package:
    digest = hashlib.sha256(content).hexdigest()
    return Package(f"{folder}/slurm-{manifest.version}-{digest[:16]}.tar.gz", digest)


def store(project: Project, file: Package, content: bytes) -> bool:
    """Whether it had to be stored, since it was not there yet."""
    if is_stored(project, file):
        return False
    if not file.url.startswith("gs://"):
        save(Path(file.url), content)
    elif fault := storage.upload(project, file.url, content):
        raise _refused(f"cannot upload {file.url}", fault)
    return True


def is_stored(project: Project, file: Package) -> bool:
    if not file.url.startswith("gs://"):
        with suppress(FileNotFoundError):
            return hashlib.sha256(Path(file.url).read_bytes()).hexdigest() == file.sha256
        return False
    found = storage.exists(project, file.url)
    if isinstance(found, Fault):
        raise _refused(f"cannot look for {file.url}", found)
    return found


def save(path: Path, content: bytes) -> None:
    """In one step, and for all to read: an NFS server may take a worker's root for nobody."""
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a regular file; name one")
    path = path.resolve()
    draft, umask = path.with_name(f".{path.name}.new"), os.umask(0o022)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        with draft.open("xb") as file:
            file.write(content)
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise Error(f"cannot write {path}: {error.strerror}") from None
    finally:
        os.umask(umask)


def _refused(what: str, fault: Fault) -> Error:
    fix = _SETUP if fault.cause in (Cause.DENIED, Cause.NOT_FOUND) else "try again"
    return Error(Problem(f"{what}: {fault.message}", fix))
