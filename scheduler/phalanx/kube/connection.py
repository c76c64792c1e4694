"""HTTP to the API server."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Mapping
from urllib.parse import urlencode

import msgspec
import structlog
from aiohttp.http import RawResponseMessage

from phalanx.framework import ApiError
from phalanx.kube.credentials import Credentials, CredentialsError
from phalanx.kube.transport import TRANSPORT_ERRORS, Transport

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

# The server gives up on a request after a minute, and says so.
_SILENCE = 70.0
_REFRESH_EVERY = 60.0
_RELOAD_AT_MOST_EVERY = 1.0

log = structlog.get_logger()


class _Failure(msgspec.Struct):
    message: str = ""


class Connection:
    """A pool of connections. Whatever goes wrong is raised as an ApiError."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.write_deadline = math.inf
        """On the monotonic clock. Leadership cannot be assumed past it, so nothing is written."""
        self._reloaded_at = -math.inf
        self._transport = Transport(credentials)

    async def close(self) -> None:
        await self._transport.close()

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
        data = b"" if body is None else msgspec.json.encode(body)
        target = f"{path}?{urlencode(query)}" if query else path
        try:
            socket = await self._transport.connect()
            try:
                # Checked last, since the process may have been paused while it was connecting.
                if method != "GET" and time.monotonic() >= self.write_deadline:
                    raise ApiError(0, "not sent, because the Lease was not renewed in time")
                head, content = await self._transport.exchange(
                    socket, method, target, data, content_type, accept, _SILENCE
                )
                answer = await content.read()
            finally:
                socket.release()
        except TRANSPORT_ERRORS as error:
            raise _unanswered(error) from None
        if head.code >= 300:
            raise await self._refusal(head, answer)
        return answer

    async def lines(
        self, path: str, query: Mapping[str, object], silence: float
    ) -> AsyncGenerator[list[bytes]]:
        """A streamed answer in batches of whole lines, of any length. The first batch is empty."""
        target = f"{path}?{urlencode(query)}"
        try:
            socket = await self._transport.connect()
            try:
                head, content = await self._transport.exchange(
                    socket, "GET", target, b"", JSON, JSON, silence
                )
                if head.code >= 300:
                    raise await self._refusal(head, await content.read())
                yield []
                unfinished: list[bytes] = []
                async for chunk in content.iter_any():
                    unfinished.append(chunk)
                    if b"\n" in chunk:
                        *whole, rest = b"".join(unfinished).split(b"\n")
                        unfinished = [rest] if rest else []
                        yield whole
            finally:
                socket.release()
        except TRANSPORT_ERRORS as error:
            raise _unanswered(error) from None

    async def keep_credentials_fresh(self) -> None:
        while True:
            await asyncio.sleep(_REFRESH_EVERY)
            try:
                await asyncio.to_thread(self.credentials.refresh)
            except Exception as error:
                log.warning("could not refresh the credentials", error=str(error))

    async def _refusal(self, head: RawResponseMessage, body: bytes) -> ApiError:
        try:
            message = msgspec.json.decode(body, type=_Failure).message
        except ValueError:
            message = body[:200].decode(errors="replace").strip()
        if head.code == 401 and time.monotonic() >= self._reloaded_at + _RELOAD_AT_MOST_EVERY:
            self._reloaded_at = time.monotonic()
            try:
                await asyncio.to_thread(self.credentials.reload)
            except CredentialsError as error:
                log.warning("could not reload the credentials", error=str(error))
        retry_after = head.headers.get("Retry-After", "")
        return ApiError(
            head.code,
            message or f"HTTP {head.code}",
            int(retry_after) if retry_after.isdecimal() else 0,
        )


def _unanswered(error: Exception) -> ApiError:
    # The repr of an aiohttp error can include the request's headers; its text does not.
    return ApiError(0, f"no answer from the API server: {str(error) or type(error).__name__}")
