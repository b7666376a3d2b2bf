"""The cloud over real HTTP, on loopback."""

import socket
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any

from slurm_tpu.emulator.cloud.cloud import Cloud
from slurm_tpu.emulator.cloud.control import control
from slurm_tpu.emulator.cloud.wire import ApiError, Response, Silence, Trickle

TICK_SECONDS = 0.02
SECONDS_A_BYTE = 0.25


class Server:
    """Serves, and keeps the cloud's time moving, for the length of a `with` block."""

    def __init__(self, cloud: Cloud, port: int = 0) -> None:
        self.cloud = cloud
        self._listener = _Listener(cloud, port)
        self._thread = Thread(target=self._listener.serve_forever, args=(TICK_SECONDS,), daemon=True)
        self.url = f"http://127.0.0.1:{self._listener.server_port}"

    def __enter__(self) -> "Server":
        self._thread.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()
        for connection in list(self._listener.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Listener(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, cloud: Cloud, port: int) -> None:
        self.cloud = cloud
        self.connections: set[socket.socket] = set()
        super().__init__(("127.0.0.1", port), _Exchange)

    def server_bind(self) -> None:
        # HTTPServer's own looks up the host's name, which can take seconds.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def service_actions(self) -> None:
        self.cloud.tick()


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def handle(self) -> None:
        """A client that hangs up, or a reply that the cloud loses, just ends the connection."""
        self.server.connections.add(self.connection)
        try:
            with suppress(ConnectionError):
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def _serve(self) -> None:
        try:
            response = self._respond()
        except Silence:
            self.rfile.read()  # Until the client hangs up.
            raise
        except Trickle as trickle:
            # White space may precede both JSON and a batch. It makes the shortest reply last for minutes.
            response = trickle.response._replace(body=b" " * 1000 + trickle.response.body)
            self._send_head(response)
            for byte in response.body:
                self.wfile.write(bytes([byte]))
                time.sleep(SECONDS_A_BYTE)
        else:
            self._send_head(response)
            self.wfile.write(response.body)

    do_GET = do_POST = do_DELETE = do_PATCH = do_PUT = _serve

    def _send_head(self, response: Response) -> None:
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(response.body)))
        self.end_headers()

    def _respond(self) -> Response:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or "Transfer-Encoding" in self.headers:
            self.close_connection = True
            return ApiError(411, "A request with a body needs a Content-Length.").response()
        body = self.rfile.read(int(length))
        if len(body) < int(length):
            raise ConnectionAbortedError
        cloud = self.server.cloud
        if self.path.startswith("/emulator/"):
            return control(cloud, self.command, self.path.removeprefix("/emulator/"), body)
        time.sleep(cloud.settings.latency)
        return cloud.handle(self.command, self.path, dict(self.headers), body)

    def log_message(self, format: str, *args: Any) -> None:
        """Silent: the cloud keeps its own log of calls."""
