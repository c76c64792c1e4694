"""Requests on aiohttp's connection pool and response parser, without its ClientSession.

The session spends more on a bind than the whole engine does, on redirects, cookies and headers that never
vary here. The level below it is not a documented interface, so aiohttp's minor version is pinned.
"""

import asyncio
from importlib.metadata import version

import aiohttp
from aiohttp.connector import Connection as Socket
from aiohttp.http import HttpProcessingError, RawResponseMessage
from yarl import URL

from phalanx.kube.credentials import Credentials

TRANSPORT_ERRORS = (aiohttp.ClientError, aiohttp.EofStream, HttpProcessingError, OSError)

_CONNECTING = aiohttp.ClientTimeout(sock_connect=10, connect=15)


class Transport:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._pool = aiohttp.TCPConnector(limit=0, keepalive_timeout=60)
        self._agent = f"phalanx/{version('phalanx-scheduler')}"
        self._prepared_for: object = None

    async def close(self) -> None:
        await self._pool.close()

    async def connect(self) -> Socket:
        """Release it afterwards. One whose answer was not read to the end is then closed, not reused."""
        credentials = self._credentials
        if self._prepared_for != (credentials.ssl, credentials.authorization):
            self._prepare()
        return await self._pool.connect(self._route, [], _CONNECTING)

    async def exchange(
        self,
        socket: Socket,
        method: str,
        target: str,
        body: bytes,
        content_type: str,
        accept: str,
        silence: float,
    ) -> tuple[RawResponseMessage, aiohttp.StreamReader]:
        """Sends before it first waits. `target` is escaped; `silence` is how long the answer may stall."""
        protocol, wire = socket.protocol, socket.transport
        if protocol is None or wire is None or wire.is_closing():
            raise aiohttp.ServerDisconnectedError
        protocol.set_response_params(read_timeout=silence)
        protocol.start_timeout()
        # No Accept-Encoding: compressing a list costs the server more time than sending it does.
        head = (
            f"{method} {self._prefix}{target} HTTP/1.1\r\n{self._headers}Accept: {accept}\r\n"
            f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        wire.write(head.encode() + body)
        try:
            return await protocol.read()
        except BaseException:
            # Its answer may still come, and must not be taken for the next request's.
            socket.close()
            raise

    def _prepare(self) -> None:
        credentials = self._credentials
        config, authorization = credentials.config, credentials.authorization
        server, proxy = URL(config.server), URL(config.proxy) if config.proxy else None
        headers = {"Host": server.host_port_subcomponent or "", "User-Agent": self._agent}
        if authorization:
            headers["Authorization"] = authorization
        self._route = aiohttp.ClientRequest(
            "GET",
            server,
            loop=asyncio.get_running_loop(),
            ssl=credentials.ssl,
            proxy=proxy,
            server_hostname=config.tls_server_name,
        )
        # Without TLS there is no tunnel, and the proxy reads the whole address from each request.
        self._prefix = (str(server) if proxy and server.scheme == "http" else server.raw_path).rstrip("/")
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._prepared_for = credentials.ssl, authorization
