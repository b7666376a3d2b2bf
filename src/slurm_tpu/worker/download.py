"""Fetching a file whose checksum the controller gave."""

import hashlib
from urllib.parse import quote
from urllib.request import Request

from slurm_tpu.worker.errors import Failure, PermanentFailure
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.metadata import Metadata, open_url
from slurm_tpu.worker.settings import Package


def download(machine: Machine, metadata: Metadata, file: Package) -> bytes:
    """From a bucket, the web, or a path on this host."""
    content = _content(machine, metadata, file.url)
    if (digest := hashlib.sha256(content).hexdigest()) != file.sha256:
        raise PermanentFailure(f"{file.url} has sha256 {digest}, not {file.sha256}")
    return content


def _content(machine: Machine, metadata: Metadata, url: str) -> bytes:
    if url.startswith("/"):
        try:
            return machine.path(url).read_bytes()
        except OSError as error:
            raise Failure(f"{url}: {error.strerror}; check that worker.mounts supplies it") from None
    if url.startswith("gs://"):
        bucket, _, name = url.removeprefix("gs://").partition("/")
        reply = metadata.open_api("storage", f"storage/v1/b/{bucket}/o/{quote(name, safe='')}?alt=media")
    else:
        reply = open_url(Request(url))
    with reply:
        return reply.read()
