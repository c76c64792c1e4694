"""Reads a collection page by page, leaving its objects undecoded."""

import asyncio
from collections.abc import AsyncGenerator, Mapping

import msgspec

from phalanx.kube.connection import JSON, Connection
from phalanx.model import Wire

_PAGE_SIZE = 1000


class Identity(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _Metadata(Wire, frozen=True):
    metadata: Identity = Identity()


class Page(Wire, frozen=True):
    metadata: Identity
    items: list[msgspec.Raw] | None = None


_decode_metadata = msgspec.json.Decoder(_Metadata).decode


def identity(raw: msgspec.Raw) -> Identity:
    return _decode_metadata(raw).metadata


async def pages(
    connection: Connection, path: str, query: Mapping[str, object] = {}, accept: str = JSON
) -> AsyncGenerator[Page]:
    """A consistent listing. The server works on each page while the caller reads the one before."""

    def fetch(token: str) -> asyncio.Task[bytes]:
        asked = {**query, "limit": _PAGE_SIZE, "continue": token}
        return asyncio.create_task(connection.request("GET", path, query=asked, accept=accept))

    coming: asyncio.Task[bytes] | None = fetch("")
    try:
        while coming is not None:
            page = msgspec.json.decode(await coming, type=Page)
            coming = fetch(page.metadata.next_page) if page.metadata.next_page else None
            yield page
    finally:
        if coming is not None:
            coming.cancel()
