"""The live page's HTTP server, on loopback only. Its threads never block the simulator."""

import contextlib
import hmac
import json
import os
import re
import secrets
import select
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import MAX_COORDINATE
from robo_sim.view.timeline import render_page

# A browser opens six connections to a server at most, and its commands need one of them.
MAX_VIEWERS, MAX_CONNECTIONS = 5, 32
MAX_COMMAND_BYTES = 4096
_DISCONNECT_TIME = 1.0  # s within which a closed page is noticed, and its slot is free
_CHUNK_BYTES = 65536
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?", re.IGNORECASE)  # any port: tunnels

# The largest x and y of each kind of command.
_LIMITS = {"drive": 1.0, "goal": MAX_COORDINATE, "move": MAX_COORDINATE}
_LIMITS |= {"pause": 0.0, "resume": 0.0, "reset": 0.0}


class PageCommand(NamedTuple):
    """What the page asks of the robot or obstacle `name`. To drive, x is ahead and y is left."""

    kind: str
    name: str = ""
    x: float = 0.0
    y: float = 0.0


class Server(socketserver.ThreadingTCPServer):
    """Sends each viewer the lines of `stream`, and offers its commands to `enqueue`."""

    daemon_threads, request_queue_size = True, MAX_CONNECTIONS
    allow_reuse_address = os.name == "posix"  # on Windows it would let two servers share a port

    def __init__(
        self, port: int, stream: Callable[[], Iterator[str]], enqueue: Callable[[PageCommand], bool]
    ) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(
                f"web_port {port} can't be used: {error.strerror}; 0 picks a free one"
            ) from None
        self.stream, self.enqueue = stream, enqueue
        self.token, self.page = secrets.token_urlsafe(16), render_page().encode()
        self.viewers = threading.Semaphore(MAX_VIEWERS)
        self._connections = threading.Semaphore(MAX_CONNECTIONS)
        self.address = f"http://127.0.0.1:{self.server_address[1]}/?token={self.token}"
        threading.Thread(target=self.serve_forever, args=(0.25,), name="page", daemon=True).start()

    def close(self) -> None:
        """Stop listening, and give the viewers a moment to receive their last line."""
        self.shutdown()
        self.server_close()
        deadline = time.monotonic() + 0.5
        for _ in range(MAX_VIEWERS):
            self.viewers.acquire(timeout=max(deadline - time.monotonic(), 0.0))

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Take a connection slot, or refuse the request if all MAX_CONNECTIONS are in use."""
        return self._connections.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        """Handle a request, and release the slot that `verify_request` took."""
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._connections.release()


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout, disable_nagle_algorithm = 5.0, True  # s, for each read and each write

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # a viewer may leave at any time
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since requests hold the token."""

    def do_GET(self) -> None:
        self._route({"/": self._send_page, "/stream": self._send_stream})

    def do_POST(self) -> None:
        self._route({"/commands": self._receive_command})

    def _route(self, routes: dict[str, Callable[[], None]]) -> None:
        """Check Host, Origin and token, and then call the path's handler; else send 403 or 404."""
        path, _, query = self.path.partition("?")
        host, token = self.headers.get("Host", ""), parse_qs(query).get("token", [""])[0]
        # Against DNS rebinding: another site's name can point here, but shows in Host.
        if not _LOCAL_HOST.fullmatch(host):
            self._send_text(HTTPStatus.FORBIDDEN, "open the page as 127.0.0.1 or localhost")
        elif self.headers.get("Origin", f"http://{host}") != f"http://{host}":
            self._send_text(HTTPStatus.FORBIDDEN, "other sites may not use the simulator")
        elif not hmac.compare_digest(token.encode(), self.server.token.encode()):
            self._send_text(HTTPStatus.FORBIDDEN, "open the whole address that robo_sim printed")
        elif path not in routes:
            self._send_text(HTTPStatus.NOT_FOUND, "there is nothing here but the page")
        else:
            routes[path]()

    def _send_page(self) -> None:
        self._send_headers(HTTPStatus.OK, "text/html")
        self.wfile.write(self.server.page)

    def _send_stream(self) -> None:
        """Stream JSON lines until the viewer leaves, or send 503 if there are MAX_VIEWERS."""
        if not self.server.viewers.acquire(timeout=_DISCONNECT_TIME):
            self._send_text(HTTPStatus.SERVICE_UNAVAILABLE, f"the limit is {MAX_VIEWERS} viewers")
            return
        try:
            self._send_headers(HTTPStatus.OK, "application/x-ndjson")
            for line in self.server.stream():
                data = line.encode()
                for start in range(0, len(data), _CHUNK_BYTES):
                    self.wfile.write(data[start : start + _CHUNK_BYTES])
                # A viewer sends nothing more, so a readable socket has been closed.
                if select.select([self.connection], [], [], 0.0)[0]:
                    return
        finally:
            self.server.viewers.release()

    def _receive_command(self) -> None:
        """Validate a POSTed JSON command, queue it for the simulator, and send the status."""
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch(r"[0-9]{1,9}", length) or int(length) > MAX_COMMAND_BYTES:
            self._send_text(HTTPStatus.BAD_REQUEST, f"the limit is {MAX_COMMAND_BYTES} bytes")
            return
        try:
            kind, name, x, y = PageCommand(**json.loads(self.rfile.read(int(length))))
            is_valid = abs(x) <= _LIMITS[kind] and abs(y) <= _LIMITS[kind] and isinstance(name, str)
        except (ValueError, TypeError, KeyError, RecursionError):
            is_valid = False
        if not is_valid:
            self._send_text(HTTPStatus.BAD_REQUEST, "the simulator knows no such command")
        elif self.server.enqueue(PageCommand(kind, name, float(x), float(y))):
            self._send_text(HTTPStatus.ACCEPTED, "Accepted")
        else:
            self._send_text(HTTPStatus.TOO_MANY_REQUESTS, "Too Many Requests")

    def _send_text(self, status: HTTPStatus, text: str) -> None:
        self._send_headers(status, "text/plain")
        self.wfile.write(f"{text}\n".encode())

    def _send_headers(self, status: HTTPStatus, media_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.send_header("Referrer-Policy", "same-origin")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
