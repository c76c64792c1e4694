"""Serves the dashboard to its user alone: on loopback, under a secret path, and by GET only."""

import secrets
import sys
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import msgspec

from phalanx.manifests import InputError
from phalanx.pictures.page import build_page

_ADDRESS = "127.0.0.1"


class DashboardServer(ThreadingHTTPServer):
    """The answers take long and run event loops of their own, so each request has a thread."""

    def __init__(self, port: int, routes: Mapping[str, Callable[[str], object]]) -> None:
        """Each route is given the query's `subject`."""
        self.routes = routes
        self.page = build_page("dashboard", asks_server=True)
        # Not a cookie, which a browser would also send to other users' ports.
        self.token = secrets.token_urlsafe(24)
        try:
            super().__init__((_ADDRESS, port), _Handler)
        except OSError as error:
            raise InputError(f"{_ADDRESS}:{port}", f"cannot listen: {error.strerror}") from None
        self.url = f"http://{_ADDRESS}:{self.server_port}/{self.token}/"

    def handle_error(self, *request: object) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A closed tab is no fault.
            sys.excepthook(*sys.exc_info())


class _Handler(BaseHTTPRequestHandler):
    server: DashboardServer
    timeout = 30

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        token, slash, route = path.removeprefix("/").partition("/")
        # Any port will do, as a tunnel may change it. Another name means that a site has rebound its own.
        if self.headers.get("Host", "").lower().partition(":")[0] not in (_ADDRESS, "localhost"):
            self._refuse(HTTPStatus.MISDIRECTED_REQUEST, f"the host must be {_ADDRESS} or localhost")
        elif not (slash and secrets.compare_digest(token.encode(), self.server.token.encode())):
            self._refuse(HTTPStatus.FORBIDDEN, "open the whole address that `phalanx dashboard` printed")
        elif not route:
            self._send(HTTPStatus.OK, "text/html", self.server.page.html)
        elif find := self.server.routes.get(route):
            self._answer(lambda: find(parse_qs(query).get("subject", [""])[0]))
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "there is no such page")

    def log_message(self, format: str, *args: object) -> None:
        """Paths hold the token."""

    def _answer(self, find: Callable[[], object]) -> None:
        try:
            body = msgspec.json.encode(find())
        except InputError as error:
            self._refuse(HTTPStatus.NOT_FOUND, str(error))
        except Exception as error:
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, f"{type(error).__name__}: {error}")
        else:
            self._send(HTTPStatus.OK, "application/json", body)

    def _refuse(self, status: HTTPStatus, why: str) -> None:
        self._send(status, "text/plain", why.encode(errors="replace"))

    def _send(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
        self.send_response(status)
        for name, value in {
            "Content-Type": f"{content_type}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Content-Security-Policy": f"{self.server.page.policy}; frame-ancestors 'none'",
            "Cache-Control": "no-store",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
