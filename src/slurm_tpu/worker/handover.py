"""The worker's end of the key's delivery, and the messages that both ends share.

The controller opens the connection, to slurmd's port. Over it the worker is the TLS client, so it needs no
certificate of its own, and it speaks first, so the controller never sends a byte to a real slurmd.
"""

import base64
import hashlib
import json
import logging
import queue
import secrets
import socket
import socketserver
import ssl
import threading
from contextlib import suppress
from typing import NamedTuple

from slurm_tpu.worker.errors import Failure, PermanentFailure
from slurm_tpu.worker.metadata import Metadata

METADATA_KEY = "slurm-tpu-key-delivery"
ATTRIBUTE = "key-token"
LONGEST_KEY = 65536
_HANDSHAKE_TIME = 10
_ANSWER_TIME = 300


class Invitation(NamedTuple):
    """What the metadata says of the delivery."""

    certificate: str
    """The controller's."""
    nonce: str
    """Only the create request of this slice holds it."""
    port: int
    timeout: float


class Hello(NamedTuple):
    """What a worker tells the controller, once TLS has shown that it is the controller."""

    nonce: str
    token: str
    published: bool
    """Whether the token's digest is in the worker's guest attribute."""


def digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def receive_key(invitation: Invitation, metadata: Metadata) -> bytes:
    token = secrets.token_hex(32)
    hello = Hello(invitation.nonce, token, _publish(metadata, digest(token)))
    with Listener(invitation, hello) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.05], daemon=True).start()
        logging.info("waiting for the controller to deliver the key on port %d", invitation.port)
        try:
            answer = listener.answers.get(timeout=invitation.timeout)
        except queue.Empty:
            fix = f"check that it can reach port {invitation.port} of the workers, and see its log"
            raise PermanentFailure(f"the controller did not deliver the key; {fix}") from None
        finally:
            listener.shutdown()
    if "key" not in answer:
        raise PermanentFailure(f"the controller did not deliver the key: {answer['refused']}")
    return base64.b64decode(answer["key"])


def withdraw(metadata: Metadata) -> None:
    """A healthy worker has no guest attributes of ours."""
    with suppress(Failure):
        metadata.report(ATTRIBUTE, "")


def _publish(metadata: Metadata, text: str) -> bool:
    try:
        metadata.report(ATTRIBUTE, text)
    except PermanentFailure:
        return False
    return True


class Listener(socketserver.ThreadingTCPServer):
    """A thread for each caller, so that one who connects and stays silent holds nobody up."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, invitation: Invitation, hello: Hello, address: str = "") -> None:
        self.answers: queue.Queue[dict[str, str]] = queue.Queue()
        self._hello = json.dumps(hello._asdict()).encode()
        # It trusts this one certificate, so a host name would add nothing.
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.check_hostname, self._tls.minimum_version = False, ssl.TLSVersion.TLSv1_3
        self._tls.load_verify_locations(cadata=invitation.certificate)
        super().__init__((address, invitation.port), socketserver.BaseRequestHandler)

    def finish_request(self, request: socket.socket, client_address: object) -> None:  # type: ignore[override]
        """A caller that hangs up was a probe, an unknown host, or a controller that will call again."""
        request.settimeout(_HANDSHAKE_TIME)
        with suppress(OSError, ValueError), self._tls.wrap_socket(request) as controller:
            controller.sendall(self._hello)
            controller.settimeout(_ANSWER_TIME)
            with controller.makefile("rb") as stream:
                self.answers.put(json.loads(stream.readline(2 * LONGEST_KEY)))
