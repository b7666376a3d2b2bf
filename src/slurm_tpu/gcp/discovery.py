"""Requests, as Google's discovery client builds them from its bundled documents."""

import functools
import json
import threading
from typing import Any, NamedTuple

from googleapiclient import discovery, discovery_cache

Json = dict[str, Any]


class Request(NamedTuple):
    method: str
    url: str
    body: bytes | None


class Service:
    """One version of one API, at Google or at `endpoint`. It builds requests and sends none."""

    def __init__(self, name: str, version: str, endpoint: str | None) -> None:
        document = json.loads(discovery_cache.get_static_doc(name, version))
        root = endpoint.rstrip("/") + "/" if endpoint else document["rootUrl"]
        self.batch_url: str = root + document["batchPath"]
        self._lock = threading.RLock()
        self._resources = {
            "": discovery.build_from_document(
                document,
                http=object(),  # given none, the library would go looking for credentials
                requestBuilder=_request,
                client_options={"api_endpoint": root + document["servicePath"]},
            )
        }

    def __getitem__(self, path: str) -> Any:
        """A collection such as `projects.locations.nodes`, kept because each costs milliseconds to build."""
        with self._lock:  # Building one changes the document.
            if path not in self._resources:
                parent, _, name = path.rpartition(".")
                self._resources[path] = getattr(self[parent], name)()
            return self._resources[path]


service = functools.cache(Service)


def _request(_http: object, _parse: object, url: str, *, method: str, body: str | None, **_: Any) -> Request:
    return Request(method, url, body.encode() if body else None)
