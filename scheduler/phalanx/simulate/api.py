"""An API server in memory. It is the only client that a what-if's plugins are given."""

from collections.abc import Mapping
from copy import deepcopy

from phalanx.framework import ApiError, ClientConfig
from phalanx.framework.ports import Manifest
from phalanx.model import AnyKind, Pod
from phalanx.simulate.store import MemoryStore, pod_address
from phalanx.simulate.stored import address_of, kind_name

GRACE_SECONDS = 30


class MemoryApi(MemoryStore):
    """The ApiClient."""

    config = ClientConfig("memory:")

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        self.assign(pod, node_name, annotations)

    async def evict(self, pod: Pod, reason: str, message: str) -> None:
        """The pod is left terminating."""
        if self.latest(pod):
            condition = {"type": "DisruptionTarget", "status": "True", "reason": reason, "message": message}
            self.change(
                pod_address(pod),
                {
                    "metadata": {"deletionTimestamp": self.time(GRACE_SECONDS)},
                    "status": {"conditions": [condition]},
                },
            )

    async def get(self, kind: AnyKind, name: str, namespace: str = "") -> Manifest:
        return deepcopy(self.find((kind_name(kind), namespace, name)))

    async def list(self, kind: AnyKind, namespace: str = "") -> list[Manifest]:
        objects = self.by_kind[kind_name(kind)]
        return [deepcopy(each.read()) for at, each in objects.items() if namespace in ("", at[1])]

    async def create(self, kind: AnyKind, manifest: Manifest) -> Manifest:
        manifest = manifest | {"apiVersion": kind.api_version, "kind": kind.name}
        if address_of(manifest) in self.by_kind[kind_name(kind)]:
            raise ApiError(409, f'{kind.plural} "{manifest["metadata"]["name"]}" already exists')
        return self.store(manifest)

    async def patch(
        self, kind: AnyKind, name: str, namespace: str, patch: Manifest, subresource: str = ""
    ) -> Manifest:
        return self.change((kind_name(kind), namespace, name), patch)

    async def delete(self, kind: AnyKind, name: str, namespace: str = "") -> None:
        self.remove((kind_name(kind), namespace, name))
