"""Cloud Storage, which holds the workers' bundle. An object is named by its `gs://BUCKET/NAME`."""

import json
from urllib.parse import urlencode

from slurm_tpu.core.faults import Fault
from slurm_tpu.gcp.errors import is_missing, reply_fault
from slurm_tpu.gcp.project import Project

_ROOT = "https://storage.googleapis.com"
_UPLOAD_TIME = 600
_STORED_MEANWHILE = 412


def exists(project: Project, url: str) -> bool | Fault:
    bucket, name = _parts(url)
    api = project.service("storage", "v1")
    found = project.client(api).one(api["objects"].get(bucket=bucket, object=name))
    if isinstance(found, Fault):
        return False if is_missing(found) else found
    return True


def upload(project: Project, url: str, content: bytes) -> Fault | None:
    """Creates the object, and leaves one that exists as it is. So it needs no right to delete."""
    bucket, name = _parts(url)
    query = urlencode({"uploadType": "media", "name": name, "ifGenerationMatch": 0})
    address = f"{(project.endpoint or _ROOT).rstrip('/')}/upload/storage/v1/b/{bucket}/o?{query}"
    reply = project.transport.authorize() or project.transport.send(
        "POST", address, content, "application/gzip", timeout=_UPLOAD_TIME
    )
    if isinstance(reply, Fault):
        return reply
    if reply.status in (200, _STORED_MEANWHILE):
        return None
    try:
        return reply_fault(reply.status, json.loads(reply.content), None)
    except ValueError:
        return reply_fault(reply.status, None, None)


def _parts(url: str) -> tuple[str, str]:
    return url.removeprefix("gs://").partition("/")[::2]
