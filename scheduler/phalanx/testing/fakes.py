"""Stand-ins for the cluster in the in-memory harness: a client and an Event recorder that keep records."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from datetime import UTC, datetime
from itertools import count
from typing import Any, NamedTuple

import msgspec

from phalanx.framework import ApiError, ClientConfig
from phalanx.framework.ports import EventType, Manifest
from phalanx.model import PODS, AnyKind, Object, Pod

Address = tuple[str, str, str]
"""Kind (with its API version), namespace and name."""

GRACE_SECONDS = 30


class Write(NamedTuple):
    verb: str
    kind: str
    name: str
    body: Any = None


class Event(NamedTuple):
    kind: str
    name: str
    type: str
    reason: str
    note: str


class RecordedEvents(list[Event]):
    def record(
        self,
        kind: AnyKind,
        about: Object,
        type: EventType,
        reason: str,
        note: str,
        action: str = "Scheduling",
    ) -> None:
        self.append(Event(kind.name, about.name, type, reason, note))


def kind_name(kind: AnyKind | Manifest) -> str:
    return (
        f"{kind['apiVersion']}/{kind['kind']}"
        if isinstance(kind, dict)
        else f"{kind.api_version}/{kind.name}"
    )


def merged(target: Any, patch: Any) -> Any:
    """A JSON merge patch applied to a copy."""
    if not isinstance(patch, dict):
        return deepcopy(patch)
    base = target if isinstance(target, dict) else {}
    changed = {key: merged(base.get(key), value) for key, value in patch.items() if value is not None}
    return {key: value for key, value in base.items() if key not in patch} | changed


class RecordingClient:
    """Holds manifests and records the writes made through the ApiClient interface.

    It validates and defaults nothing. For an API server's behaviour, use the sandbox.
    """

    config = ClientConfig("memory:")

    def __init__(
        self, now: Callable[[], float], on_change: Callable[[Address, Manifest | None], None]
    ) -> None:
        self._now, self._on_change = now, on_change
        self._serials = count(1)
        self.objects: dict[Address, Manifest] = {}
        self.writes: list[Write] = []
        self.refuse: Callable[[Write], ApiError | None] = lambda write: None
        """Replace it to make writes fail."""

    def store(self, manifest: Manifest) -> Manifest:
        """Adds or replaces an object, as somebody other than the scheduler."""
        metadata = manifest["metadata"]
        address = kind_name(manifest), metadata.get("namespace", ""), metadata["name"]
        known = self.objects.get(address, {}).get("metadata", {})
        serial = next(self._serials)
        identity = {
            "uid": known.get("uid", f"uid-{serial}"),
            "creationTimestamp": known.get("creationTimestamp") or self._time(),
        }
        stored = self.objects[address] = manifest | {
            "metadata": identity | metadata | {"resourceVersion": str(serial)}
        }
        self._on_change(address, stored)
        return stored

    def change(self, address: Address, patch: Manifest) -> Manifest:
        return self.store(merged(self.find(address), patch))

    def remove(self, address: Address) -> None:
        self.find(address)
        del self.objects[address]
        self._on_change(address, None)

    def find(self, address: Address) -> Manifest:
        if address not in self.objects:
            raise ApiError(404, f'{address[0]} "{address[2]}" not found')
        return self.objects[address]

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        self._record(Write("bind", "Pod", pod.name, node_name))
        address = kind_name(PODS), pod.namespace, pod.name
        current = self.find(address)
        if current["spec"].get("nodeName") or current["metadata"]["uid"] != pod.uid:
            raise ApiError(409, f"pod {pod.name} is already assigned, or is another pod")
        status = {"conditions": None, "nominatedNodeName": None}
        self.change(
            address,
            {
                "metadata": {"annotations": dict(annotations)},
                "spec": {"nodeName": node_name},
                "status": status,
            },
        )

    async def evict(self, pod: Pod, reason: str, message: str) -> None:
        """The pod is left terminating."""
        self._record(Write("evict", "Pod", pod.name, reason))
        address = kind_name(PODS), pod.namespace, pod.name
        if self.objects.get(address, {}).get("metadata", {}).get("uid") == pod.uid:
            condition = {"type": "DisruptionTarget", "status": "True", "reason": reason, "message": message}
            self.change(
                address,
                {
                    "metadata": {"deletionTimestamp": self._time(GRACE_SECONDS)},
                    "status": {"conditions": [condition]},
                },
            )

    async def get(self, kind: AnyKind, name: str, namespace: str = "") -> Manifest:
        return deepcopy(self.find((kind_name(kind), namespace, name)))

    async def list(self, kind: AnyKind, namespace: str = "") -> list[Manifest]:
        wanted = kind_name(kind)
        return [
            deepcopy(each)
            for at, each in self.objects.items()
            if at[0] == wanted and namespace in ("", at[1])
        ]

    async def create(self, kind: AnyKind, manifest: Manifest) -> Manifest:
        metadata = manifest["metadata"]
        self._record(Write("create", kind.name, metadata["name"], manifest))
        if (kind_name(kind), metadata.get("namespace", ""), metadata["name"]) in self.objects:
            raise ApiError(409, f'{kind.plural} "{metadata["name"]}" already exists')
        return self.store(manifest | {"apiVersion": kind.api_version, "kind": kind.name})

    async def patch(
        self, kind: AnyKind, name: str, namespace: str, patch: Manifest, subresource: str = ""
    ) -> Manifest:
        self._record(Write("patch", kind.name, name, patch))
        return self.change((kind_name(kind), namespace, name), patch)

    async def delete(self, kind: AnyKind, name: str, namespace: str = "") -> None:
        self._record(Write("delete", kind.name, name))
        self.remove((kind_name(kind), namespace, name))

    def _record(self, write: Write) -> None:
        if error := self.refuse(write):
            raise error
        self.writes.append(write)

    def _time(self, ahead: float = 0) -> str:
        moment: str = msgspec.to_builtins(datetime.fromtimestamp(int(self._now() + ahead), UTC))
        return moment
