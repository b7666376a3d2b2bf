"""Many requests at once, with one result for each."""

import json
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from math import inf
from typing import Any, TypeVar

from slurm_tpu.core.batches import batched
from slurm_tpu.core.clock import Clock
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.core.rate_limit import LONGEST_RETRY_AFTER
from slurm_tpu.core.text import span
from slurm_tpu.gcp import multipart
from slurm_tpu.gcp.discovery import Json, Request
from slurm_tpu.gcp.errors import is_missing, reply_fault
from slurm_tpu.gcp.retry import Retry, is_transient
from slurm_tpu.gcp.threads import in_parallel
from slurm_tpu.gcp.transport import CONNECTIONS, Reply, Transport

log = logging.getLogger(__name__)

K = TypeVar("K")
Result = Json | Fault
PageRequest = Callable[..., Request]
"""Builds the request for a page from `pageToken`, which is None for the first."""

BATCH_PARTS = 100
BATCH_BYTES = 4 << 20
UNBATCHED_FOR = 300
"""How long single calls replace a batch endpoint that refused. It may have been a proxy's passing fault."""
MOST_PAGES = 1000
TIMEOUTS_FOR_A_LISTING = 3
"""A listing asks for no further page once it has taken this many times `cloud.request_timeout`."""


@dataclass
class Pages:
    """What a listing gave, and the fault that cut it short, if any."""

    pages: list[Json] = field(default_factory=list)
    fault: Fault | None = None

    def items(self, key: str) -> list[Any]:
        return [item for page in self.pages for item in page.get(key, ())]


@dataclass(frozen=True)
class Client:
    transport: Transport
    batch_url: str
    clock: Clock
    retry: Retry
    trace: bool = False

    def one(self, request: Request) -> Result:
        return self.call({0: request})[0]

    def call(self, requests: Mapping[K, Request], *, batch: bool = True) -> dict[K, Result]:
        """Only the requests that failed with a transient error are retried."""
        results: dict[K, Result] = {}
        deadline = self.clock.monotonic() + self.retry.within
        pending, tries = list(requests), 0
        while pending:
            results.update(zip(pending, self._try([requests[key] for key in pending], batch), strict=True))
            tries += 1
            faults = {k: r for k in pending if isinstance(r := results[k], Fault) and is_transient(r)}
            if not faults:
                break
            pause = self.retry.pause(tries, faults.values())
            if self.clock.monotonic() + pause >= deadline:
                break
            pending = list(faults)
            log.info("trying %d again in %.1fs after %s", len(pending), pause, faults[pending[0]])
            self.clock.sleep(pause)
        return results

    def records(self, requests: Mapping[str, Request]) -> dict[str, Json] | Fault:
        """Gets resources, leaving out those that no longer exist."""
        records = {}
        for name, result in self.call(requests).items():
            if not isinstance(result, Fault):
                records[name] = result
            elif not is_missing(result):
                return result
        return records

    def pages(
        self, listings: Mapping[K, PageRequest], enough: Callable[[K, Pages], bool] = lambda *_: False
    ) -> dict[K, Pages]:
        """Follow every listing to its end, in parallel and unbatched, so that a slow zone fails alone."""
        found = {key: Pages() for key in listings}
        tokens: dict[K, str | None] = dict.fromkeys(listings)
        allowed = TIMEOUTS_FOR_A_LISTING * self.transport.timeout + self.retry.within
        deadline = self.clock.monotonic() + allowed
        while tokens:
            asked, tokens = tokens, {}
            requests = {key: listings[key](pageToken=token) for key, token in asked.items()}
            for key, page in self.call(requests, batch=False).items():
                if isinstance(page, Fault):
                    found[key].fault = page
                    continue
                found[key].pages.append(page)
                token = page.get("nextPageToken")
                if not token or enough(key, found[key]):
                    continue
                if token == asked[key] or len(found[key].pages) >= MOST_PAGES:
                    found[key].fault = Fault(Cause.UNKNOWN, "the listing does not end")
                elif self.clock.monotonic() >= deadline:
                    found[key].fault = Fault(Cause.UNKNOWN, f"the listing did not end in {span(allowed)}")
                else:
                    tokens[key] = token
        return found

    def _try(self, requests: Sequence[Request], batch: bool) -> list[Result]:
        if fault := self.transport.authorize():
            return [fault] * len(requests)
        replies = self._send(requests, batch)
        # A token can be revoked before it expires, and a request that got 401 did nothing.
        rejected = [n for n, reply in replies.items() if isinstance(reply, Reply) and reply.status == 401]
        if rejected and not self.transport.authorize(afresh=True):
            again = self._send([requests[n] for n in rejected], batch)
            replies.update({rejected[n]: reply for n, reply in again.items()})
        results = [self._read(replies[n]) for n in range(len(requests))]
        if self.trace:
            for request, result in zip(requests, results, strict=True):
                body = _traced(json.loads(request.body)) if request.body else ""
                log.debug("%s %s %s -> %s", request.method, request.url, body, _traced(result))
        return results

    def _send(self, requests: Sequence[Request], batch: bool) -> dict[int, Reply | Fault]:
        replies: dict[int, Reply | Fault] = {}
        if batch and len(requests) > 1 and self._takes_batches:
            for answered in in_parallel(self._send_batch, _batches(requests), CONNECTIONS):
                replies.update(answered)
        rest = [n for n in range(len(requests)) if n not in replies]
        replies.update(zip(rest, self._send_singly([requests[n] for n in rest]), strict=True))
        return replies

    @property
    def _takes_batches(self) -> bool:
        return self.clock.monotonic() >= self.transport.unbatched_until.get(self.batch_url, -inf)

    def _send_singly(self, requests: Sequence[Request]) -> list[Reply | Fault]:
        unanswered: list[Fault] = []

        def send(request: Request) -> Reply | Fault:
            # Against a dead endpoint, a thousand requests must not each wait for their own timeout.
            if len(unanswered) >= CONNECTIONS:
                return unanswered[0]
            reply = self.transport.send(*request, "application/json")
            if isinstance(reply, Fault):
                unanswered.append(reply)
            else:
                unanswered.clear()
            return reply

        return in_parallel(send, requests, CONNECTIONS)

    def _send_batch(self, batch: Mapping[int, Request]) -> Mapping[int, Reply | Fault]:
        """Empty if the endpoint refused the batch, so that none of it was done."""
        reply = self.transport.send("POST", self.batch_url, *multipart.encode(list(batch.values())))
        if isinstance(reply, Fault) or _would_fail_unbatched(reply.status):
            return dict.fromkeys(batch, reply)
        parts = multipart.decode(reply) if reply.status == 200 else None
        if parts is None:
            if self._takes_batches:
                log.info("%s takes no batches (HTTP %d); sending single calls", self.batch_url, reply.status)
            self.transport.unbatched_until[self.batch_url] = self.clock.monotonic() + UNBATCHED_FOR
            if reply.status != 200:
                return {}
        missing = Fault(Cause.UNKNOWN, "the reply to the batch left this request out")
        return {key: (parts or {}).get(number, missing) for number, key in enumerate(batch)}

    def _read(self, reply: Reply | Fault) -> Result:
        if isinstance(reply, Fault):
            return reply
        body = _parsed(reply.content)
        if reply.status == 200 and isinstance(body, dict):
            return body
        return reply_fault(reply.status, body, self._seconds(reply.headers.get("retry-after", "")))

    def _seconds(self, retry_after: str) -> float | None:
        try:
            date = parsedate_tz(retry_after)
            seconds = mktime_tz(date) - self.clock.time() if date else int(retry_after)
        except (ValueError, OverflowError):
            return None
        return max(0, min(seconds, LONGEST_RETRY_AFTER))


def _parsed(content: bytes) -> Any:
    """None if it is not JSON. JSON can hold half a surrogate pair, which no file or command can take."""
    try:
        text = content.decode("utf-8-sig", errors="replace")
        value = json.loads(text)
        if re.search(r"\\u[dD]", text):
            return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value


def _would_fail_unbatched(status: int) -> bool:
    return status in (401, 408, 429) or (status >= 500 and status != 501)


def _batches(requests: Sequence[Request]) -> list[dict[int, Request]]:
    largest = max(len(request.body or b" ") for request in requests)
    size = max(1, min(BATCH_PARTS, BATCH_BYTES // largest))
    return [dict(batch) for batch in batched(list(enumerate(requests)), size)]


def _traced(value: Any) -> Any:
    """A body without its instance metadata, which is long and may hold a site's secrets."""
    if isinstance(value, dict):
        is_operation = "verb" in value.get("metadata", ()) and "target" in value["metadata"]
        return {k: "..." if k == "metadata" and not is_operation else _traced(v) for k, v in value.items()}
    return [_traced(item) for item in value] if isinstance(value, list) else value
