"""Makes sure that a new leader has seen all that the old one wrote."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing

import structlog

from phalanx.engine.engine import Engine
from phalanx.framework import ApiError
from phalanx.kube.backoff import Backoff
from phalanx.kube.client import timestamp
from phalanx.kube.connection import Connection
from phalanx.kube.informer import Informer
from phalanx.kube.listing import identity, pages
from phalanx.kube.paths import path_of
from phalanx.model import PODS

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_TOUCHED = "phalanx.scheduling/takeover"
_BEFORE_WRITING = 1.0

_Write = Callable[[], Awaitable[int | None]]

log = structlog.get_logger()


class CatchUp:
    """Waits until a watch has passed a version after which the old leader wrote nothing.

    There are four such versions, and the first to be reached will do. One that the old leader left is
    exact. That of a new listing counts every kind, so only a busy watch gets there soon. The latest of any
    listed object takes as long to learn as the listing does. Failing those, a write of our own has one.
    """

    def __init__(self, connection: Connection, informer: Informer, left: float = math.inf) -> None:
        self._connection, self._informer, self._goal = connection, informer, left

    async def wait(self, queries: Sequence[Mapping[str, str]] = ({},), write: _Write | None = None) -> None:
        """`queries` together select every object that the old leader may have written."""
        if not self._is_reached:
            async with asyncio.TaskGroup() as tasks:
                helpers = [tasks.create_task(self._lower_the_goal(queries))]
                if write is not None:
                    helpers.append(tasks.create_task(self._write_in_the_end(write)))
                while not self._is_reached:  # noqa: ASYNC110 - happens once
                    await asyncio.sleep(0.02)
                for helper in helpers:
                    helper.cancel()

    @property
    def _is_reached(self) -> bool:
        return self._informer.is_absent or int(self._informer.version or -1) >= self._goal

    async def _write_in_the_end(self, write: _Write) -> None:
        version = None
        while version is None:
            await asyncio.sleep(_BEFORE_WRITING)
            try:
                version = await write()
            except ApiError as error:
                log.warning("could not touch a pod to catch up with the last leader", error=str(error))
        self._goal = min(self._goal, version)

    async def _lower_the_goal(self, queries: Sequence[Mapping[str, str]]) -> None:
        backoff = Backoff(0.2, 5)
        while True:
            try:
                latest = [await self._latest(query) for query in queries]
                self._goal = min(self._goal, max(latest))
                return
            except ApiError as error:
                log.warning("could not list objects to catch up with the last leader", error=str(error))
                await asyncio.sleep(backoff.after(error))

    async def _latest(self, query: Mapping[str, str]) -> int:
        latest, path = 0, path_of(self._informer.kind)
        async with aclosing(pages(self._connection, path, query, _METADATA_ONLY)) as listing:
            async for page in listing:
                self._goal = min(self._goal, int(page.metadata.resource_version))
                latest = max([latest, *(int(identity(raw).resource_version) for raw in page.items or ())])
        return latest


async def touch_a_waiting_pod(engine: Engine) -> int | None:
    """Returns its new version. While no pod waits there is none, and no hurry."""
    pod = next(filter(engine.intake.is_waiting, engine.shared.cache.pods), None)
    if pod is None:
        return None
    # The status subresource takes annotations too, so this needs no wider permission.
    patch = {"metadata": {"annotations": {_TOUCHED: timestamp(precision="microseconds")}}}
    touched = await engine.shared.client.patch(PODS, pod.name, pod.namespace, patch, "status")
    return int(touched["metadata"]["resourceVersion"])
