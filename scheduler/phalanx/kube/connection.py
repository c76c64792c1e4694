"""HTTP to the API server."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import AbstractAsyncContextManager
from importlib.metadata import version
from urllib.parse import urlencode

import aiohttp
import msgspec
import structlog
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from phalanx.framework import ApiError
from phalanx.kube.credentials import Credentials, CredentialsError

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=70, sock_connect=10)
_REFRESH_EVERY = 60.0
_RELOAD_AT_MOST_EVERY = 1.0

log = structlog.get_logger()


class _Failure(msgspec.Struct):
    message: str = ""


class _Write(aiohttp.BytesPayload):
    """Checks the deadline again as it is sent: the process may have been paused while it was connecting."""

    def __init__(self, body: bytes, connection: "Connection", content_type: str) -> None:
        super().__init__(body, content_type=content_type)
        self._connection = connection

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        self._connection.check_leadership()
        await super().write_with_length(writer, content_length)


class Connection:
    """A pool of connections. Whatever goes wrong is raised as an ApiError."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.write_deadline = math.inf
        """On the monotonic clock. Leadership cannot be assumed past it, so nothing is written."""
        self._agent = f"phalanx/{version('phalanx-scheduler')}"
        self._reloaded_at = -math.inf
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            cookie_jar=aiohttp.DummyCookieJar(),
            # Compressing a list costs the server more time than sending it does.
            skip_auto_headers=["Accept-Encoding"],
        )

    async def close(self) -> None:
        await self._session.close()

    def check_leadership(self) -> None:
        if time.monotonic() >= self.write_deadline:
            raise ApiError(0, "not sent, because the Lease was not renewed in time")

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = JSON,
        accept: str = JSON,
        query: Mapping[str, object] | None = None,
    ) -> bytes:
        if method != "GET":
            self.check_leadership()
        data = None if body is None else _Write(msgspec.json.encode(body), self, content_type)
        try:
            async with self._open(
                method, path, query, data, content_type, accept, _REQUEST_TIMEOUT
            ) as response:
                if response.status < 300:
                    return await response.read()
                raise await self._refusal(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _unanswered(error) from None

    async def lines(
        self, path: str, query: Mapping[str, object], limits: aiohttp.ClientTimeout
    ) -> AsyncGenerator[list[bytes]]:
        """A streamed answer in batches of whole lines, of any length. The first batch is empty."""
        try:
            async with self._open("GET", path, query, None, JSON, JSON, limits) as response:
                if response.status >= 300:
                    raise await self._refusal(response)
                yield []
                unfinished: list[bytes] = []
                async for chunk in response.content.iter_any():
                    unfinished.append(chunk)
                    if b"\n" in chunk:
                        *whole, rest = b"".join(unfinished).split(b"\n")
                        unfinished = [rest] if rest else []
                        yield whole
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _unanswered(error) from None

    async def keep_credentials_fresh(self) -> None:
        while True:
            await asyncio.sleep(_REFRESH_EVERY)
            try:
                await asyncio.to_thread(self.credentials.refresh)
            except Exception as error:
                log.warning("could not refresh the credentials", error=str(error))

    def _open(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] | None,
        data: aiohttp.Payload | None,
        content_type: str,
        accept: str,
        timeout: aiohttp.ClientTimeout,
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        credentials = self.credentials
        config = credentials.config
        headers = {"Accept": accept, "Content-Type": content_type, "User-Agent": self._agent}
        if credentials.authorization:
            headers["Authorization"] = credentials.authorization
        return self._session.request(
            method,
            URL(f"{config.server}{path}?{urlencode(query)}" if query else config.server + path, encoded=True),
            data=data,
            headers=headers,
            ssl=credentials.ssl,
            server_hostname=config.tls_server_name,
            proxy=config.proxy,
            timeout=timeout,
            allow_redirects=False,
        )

    async def _refusal(self, response: aiohttp.ClientResponse) -> ApiError:
        body = await response.read()
        try:
            message = msgspec.json.decode(body, type=_Failure).message
        except ValueError:
            message = body[:200].decode(errors="replace").strip()
        if response.status == 401 and time.monotonic() >= self._reloaded_at + _RELOAD_AT_MOST_EVERY:
            self._reloaded_at = time.monotonic()
            try:
                await asyncio.to_thread(self.credentials.reload)
            except CredentialsError as error:
                log.warning("could not reload the credentials", error=str(error))
        retry_after = response.headers.get("Retry-After", "")
        return ApiError(
            response.status,
            message or f"HTTP {response.status}",
            int(retry_after) if retry_after.isdecimal() else 0,
        )


def _unanswered(error: Exception) -> ApiError:
    # The repr of an aiohttp error can include the request's headers; its text does not.
    return ApiError(0, f"no answer from the API server: {str(error) or type(error).__name__}")
