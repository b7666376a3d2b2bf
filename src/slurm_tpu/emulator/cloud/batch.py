"""The multipart/mixed envelope of a batch.

Split by hand: the `email` package takes longer over a thousand parts than answering them does.
"""

import re
from collections.abc import Iterable
from http.client import responses
from typing import NamedTuple

from slurm_tpu.emulator.cloud.wire import ApiError, Response

MOST_PARTS = 1000
BLANK_LINE = re.compile(rb"\r?\n\r?\n")
CONTENT_ID = re.compile(
    rb"^content-id:\s*<?([^>\r\n]*(?:\r?\n[ \t][^>\r\n]*)*)", re.IGNORECASE | re.MULTILINE
)


class Part(NamedTuple):
    content_id: bytes
    verb: str
    url: str
    body: bytes


def split(content_type: str, body: bytes) -> list[Part]:
    boundary = re.match(r'multipart/mixed\s*;.*?boundary="?([^";]+)', content_type, re.IGNORECASE)
    if not boundary:
        raise ApiError(400, "A batch must be multipart/mixed, with a boundary.")
    sections = body.split(b"--" + boundary[1].encode())
    if len(sections) < 3 or not sections[-1].startswith(b"--"):
        raise ApiError(400, "Failed to parse batch request: no parts, or no closing boundary.")
    if len(sections) - 2 > MOST_PARTS:
        raise ApiError(400, f"Inner request count exceeds the limit of {MOST_PARTS}.")
    return [_part(section) for section in sections[1:-1]]


def _part(section: bytes) -> Part:
    headers, request, body = [*BLANK_LINE.split(section, 2), b"", b""][:3]
    words = request.partition(b"\n")[0].decode("latin-1").split()
    if len(words) < 2:
        raise ApiError(400, "Failed to parse batch request: a part has no request line.")
    content_id = CONTENT_ID.search(headers)
    unfolded = re.sub(rb"\r?\n", b"", content_id[1]) if content_id else b""
    return Part(unfolded, words[0], words[1], body.strip())


def join(answers: Iterable[tuple[Part, Response]], boundary: str) -> Response:
    chunks = []
    for part, response in answers:
        lines = [
            f"--{boundary}",
            "Content-Type: application/http",
            f"Content-ID: <response-{part.content_id.decode('latin-1')}>",
            "",
            f"HTTP/1.1 {response.status} {responses.get(response.status, 'Error')}",
            *(f"{name}: {value}" for name, value in response.headers.items()),
            "",
            "",
        ]
        chunks += ["\r\n".join(lines).encode("latin-1"), response.body, b"\r\n"]
    chunks.append(f"--{boundary}--\r\n".encode())
    return Response(200, {"Content-Type": f"multipart/mixed; boundary={boundary}"}, b"".join(chunks))
