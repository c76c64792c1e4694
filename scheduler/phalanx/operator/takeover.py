"""Makes sure that a new leader has seen every bind of the old one."""

import asyncio
from collections.abc import Iterable

import structlog

from phalanx.framework import ApiError
from phalanx.kube.backoff import Backoff
from phalanx.kube.connection import Connection
from phalanx.kube.informer import Informer, identity, pages
from phalanx.kube.paths import path_of
from phalanx.model import PODS

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

log = structlog.get_logger()


async def catch_up(connection: Connection, pods: Informer, scheduler_names: Iterable[str]) -> None:
    """Waits until the watch has reached the latest change to any pod that names this scheduler.

    A list's own version will not do: it counts every kind, and a quiet watch may not get there for a minute.
    """
    backoff, latest = Backoff(0.2, 5), 0
    for name in scheduler_names:
        while True:
            try:
                query = {"fieldSelector": f"spec.schedulerName={name}"}
                async for page in pages(connection, path_of(PODS), query, _METADATA_ONLY):
                    latest = max([latest, *(int(identity(raw).resource_version) for raw in page.items or ())])
                break
            except ApiError as error:
                log.warning("could not list pods to catch up with the last leader", error=str(error))
                await asyncio.sleep(backoff.after(error))
    while int(pods.version or 0) < latest:  # noqa: ASYNC110 - happens once
        await asyncio.sleep(0.02)
