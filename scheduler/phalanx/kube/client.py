"""The API client that the engine and plugins write through."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial

import msgspec

from phalanx.framework import ApiError, ClientConfig
from phalanx.framework.ports import Manifest
from phalanx.kube.backoff import Backoff
from phalanx.kube.binding import Binds, current_version
from phalanx.kube.connection import JSON, MERGE_PATCH, STRATEGIC_PATCH, Connection
from phalanx.kube.lanes import Lane, Lanes, Write
from phalanx.kube.listing import pages
from phalanx.kube.paths import path_of
from phalanx.model import PODS, AnyKind, Pod

_EVICTION_TRIES = 8

_decode = msgspec.json.Decoder(Manifest).decode


def timestamp(seconds: float | None = None, precision: str = "seconds") -> str:
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")


class Client:
    def __init__(self, connection: Connection, lanes: Lanes) -> None:
        self._connection, self._lanes = connection, lanes
        self._request = connection.request
        self.binds = Binds(connection, lanes)
        self.config: ClientConfig = connection.credentials.config
        self.unanswered: Counter[AnyKind] = Counter()
        """How many calls of `create`, `patch` and `delete` are under way."""

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        await self.binds.bind(pod, node_name, annotations)

    async def evict(self, pod: Pod, reason: str, message: str) -> None:
        condition = {"type": "DisruptionTarget", "status": "True", "reason": reason, "message": message}
        patch = {
            "metadata": {"uid": pod.uid},
            "status": {"conditions": [condition | {"lastTransitionTime": timestamp()}]},
        }
        path = path_of(PODS, pod.namespace, pod.name)
        try:
            await self._insist(
                partial(self._request, "PATCH", f"{path}/status", patch, content_type=STRATEGIC_PATCH)
            )
            await self._insist(partial(self._request, "DELETE", path, {"preconditions": {"uid": pod.uid}}))
        except ApiError as error:
            # A pod of the same name and another UID is refused as invalid, or as a conflict.
            if error.status != 404 and (error.transient or await current_version(self._request, pod)):
                raise

    async def get(self, kind: AnyKind, name: str, namespace: str = "") -> Manifest:
        return _decode(await self._request("GET", path_of(kind, namespace, name)))

    async def list(self, kind: AnyKind, namespace: str = "") -> list[Manifest]:
        return [
            _decode(raw)
            async for page in pages(self._connection, path_of(kind, namespace))
            for raw in page.items or ()
        ]

    async def create(self, kind: AnyKind, manifest: Manifest) -> Manifest:
        path = path_of(kind, manifest["metadata"].get("namespace", ""))
        return _decode(await self._write(kind, "POST", path, manifest))

    async def patch(
        self, kind: AnyKind, name: str, namespace: str, patch: Manifest, subresource: str = ""
    ) -> Manifest:
        path = path_of(kind, namespace, name, subresource)
        return _decode(await self._write(kind, "PATCH", path, patch, MERGE_PATCH))

    async def delete(self, kind: AnyKind, name: str, namespace: str = "") -> None:
        await self._write(kind, "DELETE", path_of(kind, namespace, name))

    async def _write(
        self, kind: AnyKind, method: str, path: str, body: object = None, content_type: str = JSON
    ) -> bytes:
        self.unanswered[kind] += 1
        try:
            return await self._request(method, path, body, content_type=content_type)
        finally:
            self.unanswered[kind] -= 1

    async def _insist(self, write: Write) -> None:
        backoff = Backoff(0.1, 5)
        while True:
            try:
                await self._lanes.urgently(Lane.EVICTION, write)
                return
            except ApiError as error:
                if not error.transient or backoff.failures >= _EVICTION_TRIES:
                    raise
                await asyncio.sleep(backoff.after(error))
