"""Kinds of API object: where each lives and how it is decoded."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import msgspec

from phalanx.model.meta import Object, read_metadata
from phalanx.model.node import decode_node
from phalanx.model.pod import decode_pod
from phalanx.model.pod_group import GroupDecoder

T = TypeVar("T", bound=Object)
Body = TypeVar("Body")


@dataclass(frozen=True)
class Kind(Generic[T]):
    """Kinds that are equal share one informer."""

    api_version: str
    name: str
    plural: str
    decode: Callable[[bytes | msgspec.Raw], T] = field(repr=False)
    optional: bool = False
    """If the cluster does not serve it, it counts as empty until it does."""


class Resource(Object, Generic[Body], frozen=True, kw_only=True):
    """An object of a kind that has no struct of its own."""

    body: Body


@dataclass(frozen=True)
class _ResourceDecoder(Generic[Body]):
    body: type[Body]

    def __call__(self, raw: bytes | msgspec.Raw) -> Resource[Body]:
        meta = read_metadata(raw).metadata
        body = msgspec.json.decode(raw, type=self.body)
        return Resource(name=meta.name, namespace=meta.namespace, uid=meta.uid, labels=meta.labels, body=body)


def resource_kind(
    api_version: str, name: str, plural: str, body: type[Body], *, optional: bool = False
) -> Kind[Resource[Body]]:
    """Any other kind. `body` is `dict` for whole objects, or a msgspec Struct of just the fields needed."""
    return Kind(api_version, name, plural, _ResourceDecoder(body), optional)


AnyKind = Kind[Any]

PODS = Kind("v1", "Pod", "pods", decode_pod)
NODES = Kind("v1", "Node", "nodes", decode_node)
GROUP_KINDS = {
    version: Kind(version, "PodGroup", "podgroups", GroupDecoder(version), optional=True)
    for version in (
        "scheduling.x-k8s.io/v1alpha1",
        "scheduling.volcano.sh/v1beta1",
        "scheduling.k8s.io/v1beta1",
        "scheduling.k8s.io/v1alpha2",
    )
}
POD_GROUPS = GROUP_KINDS["scheduling.x-k8s.io/v1alpha1"]
