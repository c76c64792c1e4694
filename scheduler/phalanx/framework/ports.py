"""What plugins may ask of the world outside. The operator and the test harness each supply these."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from phalanx.model import AnyKind, Object, Pod

Manifest = dict[str, Any]
EventType = Literal["Normal", "Warning"]

_In = TypeVar("_In")
_Out = TypeVar("_Out")


class ApiError(Exception):
    def __init__(self, status: int, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, or 0 if no answer came."""
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        """Whether the same request may pass later."""
        return self.status in (0, 401, 408, 429) or self.status >= 500


@dataclass(frozen=True)
class ClientConfig:
    """Enough to build another client for the same cluster."""

    server: str
    kubeconfig: str | None = None
    """None when the pod's service account is used."""
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    verify: bool = True
    tls_server_name: str | None = None
    proxy: str | None = None


class ApiClient(Protocol):
    """Failures raise ApiError."""

    config: ClientConfig

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        """Returns once the pod is on that node, and raises only once it surely is not."""

    async def evict(self, pod: Pod, reason: str, message: str) -> None:
        """Sets `DisruptionTarget` and deletes the pod. It is no error if the pod is gone."""

    async def get(self, kind: AnyKind, name: str, namespace: str = "") -> Manifest: ...

    async def list(self, kind: AnyKind, namespace: str = "") -> list[Manifest]: ...

    async def create(self, kind: AnyKind, manifest: Manifest) -> Manifest: ...

    async def patch(
        self, kind: AnyKind, name: str, namespace: str, patch: Manifest, subresource: str = ""
    ) -> Manifest:
        """Applies a JSON merge patch."""

    async def delete(self, kind: AnyKind, name: str, namespace: str = "") -> None: ...


class EventRecorder(Protocol):
    def record(
        self,
        kind: AnyKind,
        about: Object,
        type: EventType,
        reason: str,
        note: str,
        action: str = "Scheduling",
    ) -> None:
        """Queues an Event and returns at once."""


async def map_concurrently(
    function: Callable[[_In], Awaitable[_Out]], items: Iterable[_In], limit: int
) -> list[_Out]:
    """Results in order, with at most `limit` calls under way. The first error cancels the rest."""
    work = list(enumerate(items))
    remaining = iter(work)
    results: dict[int, _Out] = {}

    async def worker() -> None:
        for index, item in remaining:
            results[index] = await function(item)

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(max(limit, 1), len(work))):
                workers.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [results[index] for index, _ in work]
