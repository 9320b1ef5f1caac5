"""Serves the live page to this machine alone. Its threads never make the simulator wait."""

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
from robo_sim.view.timeline import document

# Each kind, and how large its x and y may be.
_REACH = {
    "drive": 1.0, "goal": MAX_COORDINATE, "move": MAX_COORDINATE, "pause": 0.0, "resume": 0.0,
    "reset": 0.0,
}  # fmt: skip


class Order(NamedTuple):
    """`name` is a robot's or an obstacle's. To drive, x is ahead and y to the left."""

    order: str
    name: str = ""
    x: float = 0.0
    y: float = 0.0


def order_from(body: bytes) -> Order:
    """From a JSON object with an Order's fields."""
    try:
        kind, name, x, y = Order(**json.loads(body))
        if abs(x) <= _REACH[kind] and abs(y) <= _REACH[kind] and isinstance(name, str):
            return Order(kind, name, float(x), float(y))
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    raise InputError("this is no order that the simulator knows")


# A browser opens six connections to a server at most, and its orders need one of them.
MAX_VIEWERS, MAX_CONNECTIONS = 5, 32
MAX_ORDER = 4096  # bytes
PATIENCE = 5.0  # s for each part of a request to come, or of an answer to be taken
_LEAVING = 1.0  # s within which a viewer that has left is noticed, and its place is free
_PART = 65536  # bytes

# With any port, since a tunnel may give it another.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?", re.IGNORECASE)


class Server(socketserver.ThreadingTCPServer):
    """`stream` gives one viewer's lines as they come. `take` may refuse an order."""

    daemon_threads, request_queue_size = True, MAX_CONNECTIONS
    allow_reuse_address = os.name == "posix"  # on Windows it would let two servers share a port

    def __init__(
        self, port: int, stream: Callable[[], Iterator[str]], take: Callable[[Order], bool]
    ) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(
                f"web_port {port} can't be used: {error.strerror}; 0 picks a free one"
            ) from None
        self.stream, self.take = stream, take
        self.token, self.page = secrets.token_urlsafe(16), document().encode()
        self.viewers = threading.Semaphore(MAX_VIEWERS)
        self._connections = threading.Semaphore(MAX_CONNECTIONS)
        self.address = f"http://127.0.0.1:{self.server_address[1]}/?token={self.token}"
        threading.Thread(target=self.serve_forever, args=(0.25,), name="page", daemon=True).start()

    def close(self) -> None:
        """Stop listening, and give the viewers a moment to hear the last."""
        self.shutdown()
        self.server_close()
        deadline = time.monotonic() + 0.5
        for _ in range(MAX_VIEWERS):
            self.viewers.acquire(timeout=max(deadline - time.monotonic(), 0.0))

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._connections.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._connections.release()


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout, disable_nagle_algorithm = PATIENCE, True

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # a viewer may leave at any time
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: they hold the token."""

    def do_GET(self) -> None:
        self._route({"/": self._send_page, "/stream": self._send_stream})

    def do_POST(self) -> None:
        self._route({"/orders": self._take_order})

    def _route(self, routes: dict[str, Callable[[], None]]) -> None:
        path, _, query = self.path.partition("?")
        host, token = self.headers.get("Host", ""), parse_qs(query).get("token", [""])[0]
        # Another site can have its own name point to this machine, but can't hide that name.
        if not _OWN_HOST.fullmatch(host):
            self._answer(HTTPStatus.FORBIDDEN, "open the page as 127.0.0.1 or localhost")
        elif self.headers.get("Origin", f"http://{host}") != f"http://{host}":
            self._answer(HTTPStatus.FORBIDDEN, "other sites may not use the simulator")
        elif not hmac.compare_digest(token.encode(), self.server.token.encode()):
            self._answer(HTTPStatus.FORBIDDEN, "open the whole address that robo_sim printed")
        elif path not in routes:
            self._answer(HTTPStatus.NOT_FOUND, "there is nothing here but the page")
        else:
            routes[path]()

    def _send_page(self) -> None:
        self._begin(HTTPStatus.OK, "text/html")
        self.wfile.write(self.server.page)

    def _send_stream(self) -> None:
        if not self.server.viewers.acquire(timeout=_LEAVING):
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, f"the limit is {MAX_VIEWERS} viewers")
            return
        try:
            self._begin(HTTPStatus.OK, "application/x-ndjson")
            for line in self.server.stream():
                data = line.encode()
                for start in range(0, len(data), _PART):
                    self.wfile.write(data[start : start + _PART])
                # A viewer sends nothing more, so all that can be read is its leaving.
                if select.select([self.connection], [], [], 0.0)[0]:
                    return
        finally:
            self.server.viewers.release()

    def _take_order(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch(r"[0-9]{1,9}", length) or int(length) > MAX_ORDER:
            self._answer(HTTPStatus.BAD_REQUEST, f"an order must state {MAX_ORDER} bytes or fewer")
            return
        try:
            is_taken = self.server.take(order_from(self.rfile.read(int(length))))
        except InputError as error:
            self._answer(HTTPStatus.BAD_REQUEST, str(error))
        else:
            status = HTTPStatus.ACCEPTED if is_taken else HTTPStatus.TOO_MANY_REQUESTS
            self._answer(status, status.phrase)

    def _answer(self, status: HTTPStatus, text: str) -> None:
        self._begin(status, "text/plain")
        self.wfile.write(f"{text}\n".encode())

    def _begin(self, status: HTTPStatus, media_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.send_header("Referrer-Policy", "same-origin")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
