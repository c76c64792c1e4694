"""Lists one kind, then follows it."""

import asyncio
import math
import random
import time
from collections.abc import Mapping
from contextlib import aclosing
from typing import Protocol

import msgspec
import structlog

from phalanx.framework import ApiError
from phalanx.kube.backoff import Backoff
from phalanx.kube.connection import Connection
from phalanx.kube.listing import identity, pages
from phalanx.kube.paths import path_of
from phalanx.model import AnyKind, Object, Wire, object_key

_DECODED_A_TURN = 250
_LOOK_FOR_ABSENT_KIND_EVERY = 5.0
# A stalled watch looks like a quiet one, since not every server sends bookmarks. So after this much silence,
# or as much as a load balancer allows, the server is asked for watches that end sooner. A stalled one won't.
_SILENCE = 75.0
_GONE = 410

log = structlog.get_logger()


class Sink(Protocol):
    def known(self, kind: AnyKind, name: str, namespace: str) -> Object | None: ...

    def put(self, kind: AnyKind, new: Object) -> None: ...

    def delete(self, kind: AnyKind, key: str) -> None: ...

    def replace(self, kind: AnyKind, listed: Mapping[str, Object], absence: str) -> None: ...


class _Failure(Wire, frozen=True):
    code: int = 0
    message: str = ""


class _Event(Wire, frozen=True):
    type: str
    object: msgspec.Raw


_decode_event = msgspec.json.Decoder(_Event).decode


class Informer:
    def __init__(self, connection: Connection, kind: AnyKind, sink: Sink) -> None:
        self.kind = kind
        self.synced = asyncio.Event()
        self.version = ""
        """Of the last change passed on; empty when a listing is due."""
        self.changed_at = 0
        """The same, leaving out bookmarks, which other watchers may not be sent."""
        self.heard_at = time.monotonic()
        self.restarts = 0
        self._connection, self._sink = connection, sink
        self._backoff = Backoff(0.8, 30)
        self.is_absent = False
        self._opened_at = self._quiet_timeout = math.inf
        self._log = log.bind(kind=f"{kind.plural} ({kind.api_version})")

    async def run(self) -> None:
        while True:
            self._opened_at = math.inf
            try:
                if not self.version:
                    await self._list()
                await self._watch()
            except ApiError as error:
                if error.status or not self._shorten_watches():
                    await self._recover(error)
            except ValueError as error:
                await self._recover(ApiError(0, f"unreadable answer: {error}"))
            self.restarts += not self.is_absent

    def _shorten_watches(self) -> bool:
        """After a watch broke: whether that may be only because it was quiet, which deserves no pause."""
        lasted = min(time.monotonic() - self._opened_at, _SILENCE)
        if lasted < _SILENCE / 3 or _well_within(lasted) >= self._quiet_timeout:
            return False
        self._quiet_timeout, self._backoff.failures = _well_within(lasted), 0
        return True

    async def _list(self) -> None:
        listed = {}
        async with aclosing(pages(self._connection, path_of(self.kind))) as listing:
            async for page in listing:
                self.heard_at = time.monotonic()
                for index, raw in enumerate(page.items or ()):
                    if not index % _DECODED_A_TURN:
                        await asyncio.sleep(0)
                    if (decoded := self._decode(raw)) is not None:
                        # Or listing again would hold the cluster twice.
                        known = self._sink.known(self.kind, decoded.name, decoded.namespace)
                        listed[decoded.key] = known if known and known == decoded else decoded
        self._publish(listed)
        self.version, self.is_absent = page.metadata.resource_version, False
        self.changed_at = int(self.version or 0)

    def _publish(self, listed: Mapping[str, Object], absence: str = "") -> None:
        self._sink.replace(self.kind, listed, absence)
        self.synced.set()

    async def _watch(self) -> None:
        seconds = min(self._quiet_timeout, random.randint(300, 600))
        began = time.monotonic()
        query = {
            "watch": 1,
            "allowWatchBookmarks": 1,
            "resourceVersion": self.version,
            "timeoutSeconds": seconds,
        }
        before = self.version
        async with aclosing(self._connection.lines(path_of(self.kind), query, _SILENCE)) as stream:
            async for lines in stream:
                self._opened_at = min(self._opened_at, time.monotonic())
                if lines:
                    self.heard_at, self._quiet_timeout = time.monotonic(), math.inf
                    self._take(lines)
                if self.heard_at > began + seconds + _SILENCE:
                    break
        if self.version == before and time.monotonic() < began + 1:
            raise ApiError(0, "the watch was closed at once")
        self.heard_at, self._backoff.failures = time.monotonic(), 0
        # What cut an earlier watch short may have happened only once.
        self._quiet_timeout = max(self._quiet_timeout, _well_within(_SILENCE))

    def _take(self, lines: list[bytes]) -> None:
        last = changed = None
        try:
            for line in filter(None, lines):
                event = _decode_event(line)
                if event.type == "ERROR":
                    failure = msgspec.json.decode(event.object, type=_Failure)
                    raise ApiError(failure.code, failure.message)
                last = event.object
                if event.type == "BOOKMARK":
                    continue
                changed = last
                if event.type != "DELETED" and (decoded := self._decode(last)) is not None:
                    self._sink.put(self.kind, decoded)
                else:
                    gone = identity(last)
                    self._sink.delete(self.kind, object_key(gone.namespace, gone.name))
        finally:
            if last is not None:
                self.version, self._backoff.failures = identity(last).resource_version, 0
            if changed is not None:
                self.changed_at = int(self.version if changed is last else identity(changed).resource_version)

    def _decode(self, raw: msgspec.Raw) -> Object | None:
        try:
            decoded: Object = self.kind.decode(raw)
        except ValueError as error:
            self._log.warning(
                "ignoring an object that cannot be read", name=identity(raw).name, error=str(error)
            )
            return None
        return decoded

    async def _recover(self, error: ApiError) -> None:
        if self.kind.optional and error.status in (403, 404) and not (self.version and error.status == 403):
            if not self.is_absent:
                report = self._log.warning if error.status == 403 else self._log.info
                absence = str(error) if error.status == 403 else _not_served(self.kind)
                report("not available, so taken as empty until it is", error=absence)
                self._publish({}, absence)
            self.version, self.is_absent, self.heard_at = "", True, time.monotonic()
            await asyncio.sleep(_LOOK_FOR_ABSENT_KIND_EVERY)
            return
        # A server that was restored from a backup calls our version too large.
        if error.status == _GONE or "Too large resource version" in str(error):
            self.version = ""
        self._log.warning("will list again" if not self.version else "will watch again", error=str(error))
        is_first_expiry = error.status == _GONE and not self._backoff.failures
        pause = self._backoff.after(error)
        await asyncio.sleep(0 if is_first_expiry else pause)


def _well_within(seconds: float) -> int:
    return max(1, int(round(seconds, 1) * 0.8))


def _not_served(kind: AnyKind) -> str:
    return f"the cluster does not serve {kind.plural} of {kind.api_version}: its CRD or API is missing"
