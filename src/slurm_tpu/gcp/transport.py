"""HTTP to Google, with credentials."""

import ipaddress
import logging
import os
import threading
import time
import warnings
from collections.abc import Mapping
from concurrent.futures import Future, wait
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import google.auth
import requests
from google.auth import exceptions
from google.auth.transport.requests import AuthorizedSession
from google.auth.transport.requests import Request as TokenRequest
from requests.adapters import HTTPAdapter

from slurm_tpu.config.pool import CLOUD_PLATFORM
from slurm_tpu.config.schema import CloudConfig
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.core.text import printable, span
from slurm_tpu.gcp import threads

CONNECTIONS = 32
_CHUNK = 1024
"""Small, so that a thread which nobody waits for any more soon hangs up on a trickling reply."""

# At DEBUG, google-auth logs its exchanges with the token endpoint.
logging.getLogger("google.auth").setLevel(logging.WARNING)


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """Looked up in lower case."""
    content: bytes


class Transport:
    """Sends each request once, to the address given and no other. Threads may share it."""

    def __init__(self, config: CloudConfig, session: requests.Session | None = None) -> None:
        self._config = config
        self.timeout = config.request_timeout
        self._plain = session or _pooled_session()
        endpoint = urlsplit(config.endpoint or "https://googleapis.com")
        self._plain.trust_env = not _is_loopback(endpoint.hostname or "")
        # Ignoring the environment's proxies must not also ignore its certificates.
        self._plain.verify = os.environ.get("REQUESTS_CA_BUNDLE") or self._plain.verify
        self._anonymous = config.credentials == "anonymous" or endpoint.scheme != "https"
        self._authorized: Any = None
        self._login: Future[Any] | None = None
        self._lock = threading.Lock()
        self.unbatched_until: dict[str, float] = {}
        """For each batch endpoint that has refused: when to try it again, on the monotonic clock."""

    def authorize(self, *, afresh: bool = False) -> Fault | None:
        """Have a valid token ready. Call it before `send`, so that many requests share one refresh."""
        if self._anonymous or (not afresh and self._authorized and self._authorized.credentials.valid):
            return None
        with self._lock:
            # Loading again at each expiry lets a service outlive a rotated key.
            login = self._login = self._login or threads.start(self._log_in)
        try:
            if not wait([login], self.timeout).done:
                return Fault(Cause.UNKNOWN, f"no access token came in {span(self.timeout)}")
            self._authorized = login.result()
        except (exceptions.GoogleAuthError, OSError, ValueError, AttributeError) as error:
            return self._credentials_fault(error)
        finally:
            self._login = None
        return None

    def send(
        self, method: str, url: str, body: bytes | None, content_type: str, timeout: float | None = None
    ) -> Reply | Fault:
        """The timeout covers it all. That of `requests` omits DNS, and starts again with every byte."""
        headers = {"user-agent": "slurm-tpu (gzip)", **({"content-type": content_type} if body else {})}
        timeout = timeout or self.timeout
        exchange = threads.start(partial(self._exchange, method, url, body, headers, timeout))
        try:
            if not wait([exchange], timeout).done:
                raise TimeoutError("timed out")
            return exchange.result()
        except exceptions.GoogleAuthError as error:
            return self._credentials_fault(error)
        except OSError as error:
            return Fault(Cause.UNKNOWN, f"{urlsplit(url).netloc}: {printable(_root_cause(error))}")

    def _exchange(
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str], timeout: float
    ) -> Reply:
        session, deadline, chunks = self._authorized or self._plain, time.monotonic() + timeout, []
        response = session.request(
            method, url, data=body, headers=headers, timeout=timeout, allow_redirects=False, stream=True
        )
        with closing(response):
            for chunk in response.iter_content(_CHUNK):
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
                chunks.append(chunk)
        content = b"".join(chunks)
        if token := self._authorized and self._authorized.credentials.token:
            # A gateway's error may quote the request's headers, and errors are logged.
            content = content.replace(token.encode(), b"[token]")
        return Reply(response.status_code, response.headers, content)

    def _log_in(self) -> Any:
        source = self._config.credentials
        auth: Any = google.auth
        if source == "default":
            credentials, _ = auth.default(scopes=[CLOUD_PLATFORM])
        else:
            with warnings.catch_warnings():
                # google-auth warns about untrusted key files, but this one is the admin's own.
                warnings.simplefilter("ignore", DeprecationWarning)
                credentials, _ = auth.load_credentials_from_file(source, scopes=[CLOUD_PLATFORM])
        token_request = TokenRequest()
        timeout = {"timeout": self.timeout}
        credentials.refresh(lambda *args, **kwargs: token_request(*args, **kwargs | timeout))
        session = AuthorizedSession(credentials, max_refresh_attempts=0)  # type: ignore[no-untyped-call]
        session.adapters, session.verify = self._plain.adapters, self._plain.verify
        session.trust_env = self._plain.trust_env
        # Without an `auth` of its own, requests would let ~/.netrc replace the token.
        session.auth = lambda request: request
        return session

    def _credentials_fault(self, error: Exception) -> Fault:
        # On a Google VM, a metadata server that does not answer is reported as a permanent RefreshError.
        unreached = any(isinstance(it, exceptions.TransportError) for it in (error, error.__cause__))
        transient = unreached or getattr(error, "retryable", False)
        # Later arguments hold whole replies and the contents of files.
        reason = error.args[0] if isinstance(error, exceptions.GoogleAuthError) and error.args else error
        return Fault(
            Cause.UNKNOWN if transient else Cause.DENIED,
            printable(
                f"cannot use the credentials (cloud.credentials: {self._config.credentials}): {reason}"
            ),
        )


def _pooled_session() -> requests.Session:
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(pool_maxsize=CONNECTIONS))
    return session


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _root_cause(error: BaseException) -> str:
    """`Connection refused`, rather than the three exceptions that wrap it."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error) or type(error).__name__
