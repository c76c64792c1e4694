"""The API client that the engine and plugins write through."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial

import msgspec
import structlog

from phalanx.framework import ApiError, ClientConfig
from phalanx.framework.ports import Manifest
from phalanx.kube.backoff import Backoff
from phalanx.kube.connection import MERGE_PATCH, STRATEGIC_PATCH, Connection
from phalanx.kube.informer import pages
from phalanx.kube.lanes import Lane, Lanes, Write
from phalanx.kube.paths import path_of
from phalanx.model import PODS, AnyKind, Pod

_EVICTION_TRIES = 8
# About a minute.
_DENIED_TRIES = 20

log = structlog.get_logger()

_decode = msgspec.json.Decoder(Manifest).decode


def timestamp(seconds: float | None = None, precision: str = "seconds") -> str:
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")


class Client:
    def __init__(self, connection: Connection, lanes: Lanes) -> None:
        self._connection, self._lanes = connection, lanes
        self._request = connection.request
        self.binds_paused = 0
        self.config: ClientConfig = connection.credentials.config

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod.name, "uid": pod.uid, "annotations": annotations},
            "target": {"kind": "Node", "name": node_name},
        }
        send = partial(self._request, "POST", path_of(PODS, pod.namespace, pod.name, "binding"), binding)
        backoff = None
        while True:
            try:
                try:
                    await self._lanes.urgently(Lane.BIND, send)
                    return
                except ApiError as error:
                    # After a lost reply the bind may have landed, whatever the next try is told.
                    in_doubt = error.status == 409 or backoff is not None
                    if _may_pass_later(error) or not (in_doubt and await self._is_on(pod, node_name)):
                        raise
                    return
            except ApiError as error:
                backoff = backoff or Backoff(0.1, 5)
                # While the permission is missing nobody else can use the room, and a gang must not lose it.
                if annotations and _is_denied(error) and backoff.failures < _DENIED_TRIES:
                    if not backoff.failures:
                        log.warning("a bind is not permitted; trying again", error=str(error))
                elif not _may_pass_later(error):
                    raise
                await self._pause_bind(backoff.after(error))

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
            if error.status != 404 and (error.transient or await self._current(pod)):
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
        return _decode(
            await self._request("POST", path_of(kind, manifest["metadata"].get("namespace", "")), manifest)
        )

    async def patch(
        self, kind: AnyKind, name: str, namespace: str, patch: Manifest, subresource: str = ""
    ) -> Manifest:
        path = path_of(kind, namespace, name, subresource)
        return _decode(await self._request("PATCH", path, patch, content_type=MERGE_PATCH))

    async def delete(self, kind: AnyKind, name: str, namespace: str = "") -> None:
        await self._request("DELETE", path_of(kind, namespace, name))

    async def _pause_bind(self, seconds: float) -> None:
        self.binds_paused += 1
        try:
            await asyncio.sleep(seconds)
        finally:
            self.binds_paused -= 1

    async def _current(self, pod: Pod) -> Manifest | None:
        try:
            current = await self.get(PODS, pod.name, pod.namespace)
        except ApiError as error:
            if error.status == 404:
                return None
            raise
        return current if current["metadata"]["uid"] == pod.uid else None

    async def _is_on(self, pod: Pod, node_name: str) -> bool:
        current = await self._current(pod)
        return current is not None and current["spec"].get("nodeName") == node_name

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


def _may_pass_later(error: ApiError) -> bool:
    # Admission comes before storage, so a webhook's failure is a definite no although it is a 500.
    return error.transient and "webhook" not in str(error)


def _is_denied(error: ApiError) -> bool:
    """By RBAC, as opposed to admission, which answers for one pod."""
    return error.status == 403 and "cannot create resource" in str(error)
