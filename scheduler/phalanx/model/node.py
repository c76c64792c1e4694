"""Nodes."""

import msgspec

from phalanx.model.meta import Metadata, Object, Wire, shared, shared_texts
from phalanx.model.quantity import MAX_ALLOCATABLE, Amounts, ResourceList, parse_amounts
from phalanx.model.taints import Taint

HOSTNAME_LABEL = "kubernetes.io/hostname"
ZONE_LABEL = "topology.kubernetes.io/zone"


class Node(Object, frozen=True, kw_only=True):
    """Holds nothing that a heartbeat changes, so a heartbeat decodes to an equal Node."""

    annotations: dict[str, str]
    allocatable: Amounts
    taints: tuple[Taint, ...]
    unschedulable: bool
    images: dict[str, int]
    """Size in bytes, under each of an image's names."""


class _Image(Wire, frozen=True):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class _Spec(Wire, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class _Status(Wire, frozen=True):
    allocatable: ResourceList = {}
    images: tuple[_Image, ...] = ()


class _Node(Wire, frozen=True):
    metadata: Metadata
    spec: _Spec = _Spec()
    status: _Status = msgspec.field(default_factory=_Status)


_decode = msgspec.json.Decoder(_Node).decode


def decode_node(raw: bytes | msgspec.Raw) -> Node:
    wire = _decode(raw)
    return Node(
        name=shared(wire.metadata.name),
        namespace="",
        uid=wire.metadata.uid,
        labels=shared_texts(wire.metadata.labels),
        annotations=shared_texts(wire.metadata.annotations),
        allocatable=parse_amounts(wire.status.allocatable, MAX_ALLOCATABLE),
        taints=wire.spec.taints,
        unschedulable=wire.spec.unschedulable,
        images={shared(name): image.size_bytes for image in wire.status.images for name in image.names or ()},
    )
