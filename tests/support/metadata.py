"""One VM's metadata server, with the few Google APIs that a worker calls."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from urllib.parse import parse_qsl, urlsplit

PREFIX = "/computeMetadata/v1/instance/"
TOKEN = "token-of-the-vm"


def tpu_api_values(number, addresses):
    """What the Cloud TPU API tells worker `number`."""
    endpoints = (f"t1v-n-1a2b-w-{i}:{7000 + i}:{address}" for i, address in enumerate(addresses))
    return {
        "name": f"t1v-n-1a2b-w-{number}",
        "network-interfaces/0/ip": addresses[number],
        "attributes/agent-worker-number": str(number),
        "attributes/worker-network-endpoints": ",".join(endpoints),
        "attributes/tpu-env": f"ACCELERATOR_TYPE: 'v6e-16'\nWORKER_ID: '{number}'\nZONE: 'europe-west4-a'\n",
    }


def compute_values(number, names, address):
    """What Compute Engine tells worker `number`. `names` are the VMs' in worker order."""
    return {
        "name": names[number],
        "network-interfaces/0/ip": address,
        "attributes/worker-network-endpoints": ",".join(names),
        "attributes/tpu-env": f"TPU_ACCELERATOR_TYPE: 'v6e-16'\nTPU_WORKER_ID: '{number}'\n",
    }


class MetadataServer(ThreadingHTTPServer):
    """`values` are by path under `instance/`. `files` are by URL path; those under /api need the token.

    `storage` answers Cloud Storage's URLs, as an emulated cloud's `handle` does.
    """

    def __init__(self, values, address="127.0.0.1", on_guest_attribute=lambda key, value: None):
        super().__init__((address, 0), _Handler)
        token = json.dumps({"access_token": TOKEN, "expires_in": 3599, "token_type": "Bearer"})
        self.values = {"preempted": "FALSE", "service-accounts/default/token": token, **values}
        self.files, self.guest_attributes, self.on_guest_attribute = {}, {}, on_guest_attribute
        self.storage = None
        self.host = f"{address}:{self.server_address[1]}"
        self.api_root = f"http://{self.host}/api/{{api}}"
        self.changed, self.watched = threading.Condition(), threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    @property
    def environment(self):
        """What leads a startup script here, and not to Google."""
        return {"GCE_METADATA_HOST": self.host, "STORAGE_EMULATOR_HOST": self.api_root.format(api="storage")}

    def set(self, path, value, *, wake=True):
        """Without `wake`, a request that waits for the change does not hear of it."""
        with self.changed:
            self.values[path] = value
            if wake:
                self.changed.notify_all()

    def close(self):
        self.shutdown()
        self.server_close()

    def server_bind(self):
        """HTTPServer's own looks the address up."""
        TCPServer.server_bind(self)

    def handle_error(self, request, client_address):
        """A host that is halted drops its connections."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path in self.server.files:
            refused = self.path.startswith("/api/") and self.headers["Authorization"] != f"Bearer {TOKEN}"
            return self._reply(401) if refused else self._reply(200, self.server.files[self.path])
        if self.server.storage and self.path.startswith("/api/storage/"):
            if self.headers["Authorization"] != f"Bearer {TOKEN}":
                return self._reply(401)
            reply = self.server.storage("GET", self.path.removeprefix("/api/storage"), {}, b"")
            return self._reply(reply.status, reply.body)
        if self.headers["Metadata-Flavor"] != "Google" or not self.path.startswith(PREFIX):
            return self._reply(403, b"Forbidden")
        url = urlsplit(self.path)
        path, query = url.path.removeprefix(PREFIX), dict(parse_qsl(url.query))
        with self.server.changed:
            etag = self._etag(path)
            if query.get("wait_for_change") == "true" and query.get("last_etag", etag) == etag:
                self.server.watched.set()
                self.server.changed.wait(int(query.get("timeout_sec", 600)))
            value, etag = self.server.values.get(path), self._etag(path)
        return self._reply(404) if value is None else self._reply(200, value.encode(), etag)

    def do_PUT(self):
        self._write(self.rfile.read(int(self.headers["Content-Length"])).decode())

    def do_DELETE(self):
        self._write(None)

    def _write(self, value):
        enabled = self.server.values.get("attributes/enable-guest-attributes") == "TRUE"
        if self.headers["Metadata-Flavor"] != "Google" or not enabled:
            return self._reply(403)
        key = self.path.removeprefix(f"{PREFIX}guest-attributes/")
        if value is not None:
            self.server.guest_attributes[key] = value
        elif self.server.guest_attributes.pop(key, None) is None:
            return self._reply(404)
        self.server.on_guest_attribute(key, value)
        return self._reply(200)

    def _etag(self, path):
        return f"{hash(self.server.values.get(path)) % 2**64:x}"

    def _reply(self, status, body=b"", etag="0"):
        self.send_response(status)
        self.send_header("Metadata-Flavor", "Google")
        self.send_header("ETag", etag)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass
