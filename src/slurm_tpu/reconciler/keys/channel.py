"""The controller's end of the connection that `worker.handover` describes."""

import base64
import json
import socket
import ssl
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime, timezone

from slurm_tpu.reconciler.keys.folder import KeyFolder
from slurm_tpu.slurm.probe import Endpoint
from slurm_tpu.worker.handover import Hello

TIMEOUT = 3
"""For each of connecting, the handshake, the hello and the answer."""
_CERTIFICATE = "-----BEGIN CERTIFICATE-----"


def certificate(folder: KeyFolder) -> str:
    """The controller's, which is made at the first call. The caller holds the lock."""
    with suppress(FileNotFoundError):
        _, mark, rest = folder.identity.read_text(errors="replace").partition(_CERTIFICATE)
        if mark:
            return mark + rest
    folder.write(folder.identity, _new_identity())
    return certificate(folder)


def _new_identity() -> bytes:
    # Imported here, since it is needed once in a controller's life.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "slurm-tpu controller")])
    # Each create request names the certificate anew, so an expiry could only break a boot.
    since, until = datetime(2000, 1, 1, tzinfo=timezone.utc), datetime(9999, 12, 31, tzinfo=timezone.utc)
    unsigned = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), since, until
    )
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + unsigned.sign(key, hashes.SHA256()).public_bytes(pem)


def tls_context(folder: KeyFolder) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version, context.num_tickets = ssl.TLSVersion.TLSv1_3, 0
    context.load_cert_chain(folder.identity)
    return context


@dataclass(frozen=True)
class Call:
    """An open connection to something that asks for the key. Closing it unanswered means "later"."""

    connection: ssl.SSLSocket
    hello: Hello

    def send(self, key: bytes) -> None:
        self._answer(key=base64.b64encode(key).decode())

    def refuse(self, why: str) -> None:
        """A real worker fails its boot with these words."""
        with suppress(OSError):
            self._answer(refused=why)

    def _answer(self, **answer: str) -> None:
        self.connection.sendall(json.dumps(answer).encode() + b"\n")


def call(context: ssl.SSLContext, endpoint: Endpoint) -> Call | None:
    """None unless what listens there trusts our certificate and says hello."""
    with suppress(OSError, ValueError, TypeError, RecursionError), ExitStack() as stack:
        plain = stack.enter_context(socket.create_connection(endpoint, TIMEOUT))
        connection = stack.enter_context(context.wrap_socket(plain, server_side=True))
        hello = Hello(**json.loads(connection.recv(1024)))
        if all(isinstance(it, str) and it.isascii() for it in (hello.nonce, hello.token)):
            stack.pop_all()
            return Call(connection, hello)
    return None
