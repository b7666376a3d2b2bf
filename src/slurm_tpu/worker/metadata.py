"""The metadata server, and what a worker fetches with the service account that it hands out."""

import json
import urllib.error
import urllib.request
from dataclasses import dataclass
from http.client import HTTPResponse

from slurm_tpu.worker.errors import Failure, PermanentFailure

HOST_VARIABLE = "GCE_METADATA_HOST"
_WAIT = 60
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Metadata:
    host: str
    api_root: str
    storage_root: str = ""
    """Where an emulator serves Cloud Storage, if one does."""

    def get(self, path: str) -> str:
        """A value under `instance/`; nothing, if there is none."""
        return self._call("GET", path)[0]

    def wait_for(self, path: str, wanted: str) -> None:
        value, etag = self._call("GET", path)
        while value != wanted:
            if not etag:
                raise Failure(f"the metadata has no {path}")
            # With the last tag, a change between two requests is not missed.
            query = f"wait_for_change=true&timeout_sec={_WAIT}&last_etag={etag}"
            value, etag = self._call("GET", f"{path}?{query}", timeout=_WAIT + 10)

    def report(self, key: str, text: str) -> None:
        """Sets a guest attribute for the controller to read, or with no text removes it."""
        self._call("PUT" if text else "DELETE", f"guest-attributes/slurm-tpu/{key}", text.encode() or None)

    def open_api(self, api: str, path: str) -> HTTPResponse:
        account = self.get("service-accounts/default/token")
        if not account:
            raise Failure("the VM has no service account; set the pool's service_account")
        root = (api == "storage" and self.storage_root) or self.api_root.format(api=api)
        request = urllib.request.Request(f"{root}/{path}")
        request.add_unredirected_header("Authorization", f"Bearer {json.loads(account)['access_token']}")
        return open_url(request)

    def _call(self, method: str, path: str, body: bytes | None = None, timeout: float = 5) -> tuple[str, str]:
        url = f"http://{self.host}/computeMetadata/v1/instance/{path}"
        request = urllib.request.Request(url, body, {"Metadata-Flavor": "Google"}, method=method)
        try:
            with _DIRECT.open(request, timeout=timeout) as reply:
                return reply.read().decode().strip(), reply.headers.get("ETag", "")
        except OSError as error:
            status = error.code if isinstance(error, urllib.error.HTTPError) else None
            if status == 404:
                return "", ""
            if status == 403 and method != "GET":
                raise PermanentFailure(
                    "guest attributes are turned off for this VM or its organization"
                ) from None
            raise Failure(f"metadata {path}: {error}") from None


def open_url(request: urllib.request.Request) -> HTTPResponse:
    try:
        reply: HTTPResponse = urllib.request.urlopen(request, timeout=30)
    except urllib.error.HTTPError as error:
        detail = " ".join(error.read(300).decode(errors="replace").split())
        raise Failure(f"{request.full_url}: HTTP {error.code} {detail}") from None
    except OSError as error:
        raise Failure(f"{request.full_url}: {error}") from None
    return reply
