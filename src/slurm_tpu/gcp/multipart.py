"""The wire format of a batch.

The discovery client's own goes through the `email` package, which is slow on large bodies, and it loses
every result when one part is missing from the reply.
"""

import re
import uuid
from collections.abc import Sequence

from slurm_tpu.gcp.discovery import Request
from slurm_tpu.gcp.transport import Reply

_BOUNDARY = re.compile(r'multipart/mixed.*boundary="?([^";]+)', re.IGNORECASE)
_BLANK_LINE = re.compile(rb"\r?\n\r?\n")
_CONTENT_ID = re.compile(rb"content-id:\s*<?response-\s*part\s*\+\s*(\d+)", re.IGNORECASE)
_STATUS_LINE = re.compile(rb"HTTP/\S+ (\d{3})")


def encode(requests: Sequence[Request]) -> tuple[bytes, str]:
    """The body of a batch, and its content type."""
    boundary = uuid.uuid4().hex
    chunks = []
    for number, request in enumerate(requests):
        _, _, host, path = request.url.split("/", 3)
        lines = [
            f"--{boundary}",
            "Content-Type: application/http",
            "Content-Transfer-Encoding: binary",
            f"Content-ID: <part + {number}>",
            "",
            f"{request.method} /{path} HTTP/1.1",
            f"Host: {host}",
        ]
        if request.body:
            lines += ["Content-Type: application/json", f"Content-Length: {len(request.body)}"]
        chunks += ["\r\n".join([*lines, "", ""]).encode(), request.body or b"", b"\r\n"]
    chunks.append(f"--{boundary}--\r\n".encode())
    return b"".join(chunks), f'multipart/mixed; boundary="{boundary}"'


def decode(reply: Reply) -> dict[int, Reply] | None:
    """The readable parts by the number of their request, or None if this is not a batch's reply."""
    boundary = _BOUNDARY.match(reply.headers.get("content-type", ""))
    if not boundary:
        return None
    parts = {}
    for part in reply.content.split(b"--" + boundary[1].encode()):
        envelope, head, content, *_ = *_BLANK_LINE.split(part, 2), b"", b""
        number, status = _CONTENT_ID.search(envelope), _STATUS_LINE.match(head)
        if number and status:
            fields = (line.partition(":") for line in head.decode("latin-1").splitlines()[1:])
            headers = {name.lower(): value.strip() for name, _, value in fields}
            parts[int(number[1])] = Reply(int(status[1]), headers, content)
    return parts
