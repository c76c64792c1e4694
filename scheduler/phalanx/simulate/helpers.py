"""Small things that tools built on a scheduler need."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import json, structs

from phalanx.framework.ports import Manifest
from phalanx.manifests.storing import made_up_uid
from phalanx.model import (
    CPU,
    EPHEMERAL_STORAGE,
    HOSTNAME_LABEL,
    MEMORY,
    POD_SLOTS,
    Amounts,
    Node,
    Pod,
    Requests,
    Taint,
    as_quantity,
    is_extended,
)

DEFAULT_SCHEDULER = "default-scheduler"
_MIRROR = "kubernetes.io/config.mirror"
_SOURCE = "kubernetes.io/config.source"


class NodeWithPods(NamedTuple):
    node: Node
    pods: list[Pod]


def pods_by_node(pods: Iterable[Pod], nodes: Iterable[Node]) -> dict[str, NodeWithPods]:
    """Every node with the pods that are bound to it or, failing that, nominated for it."""
    grouped = {node.name: NodeWithPods(node, []) for node in nodes}
    for pod in pods:
        if entry := grouped.get(pod.node_name or pod.nominated_node):
            entry.pods.append(pod)
    return grouped


def clone_node(node: Manifest, pods: Iterable[Manifest], suffix: str) -> tuple[Manifest, list[Manifest]]:
    """Copies with `-suffix` after their names, and new UIDs. The pods are on the new node."""
    node, *copies = (_renamed(each, suffix) for each in (node, *pods))
    name = node["metadata"]["name"]
    node["metadata"].setdefault("labels", {})[HOSTNAME_LABEL] = name
    for pod in copies:
        pod["spec"]["nodeName"] = name
    return node, copies


def bypassed_schedulers(names: Iterable[str]) -> frozenset[str]:
    """A pod that names no scheduler is the default scheduler's."""
    given = frozenset(names)
    return given | {""} if DEFAULT_SCHEDULER in given else given


def resource_list(amounts: Amounts) -> dict[str, str]:
    """As a manifest spells them. The four standard resources are always there."""
    standard = dict.fromkeys((CPU, MEMORY, POD_SLOTS, EPHEMERAL_STORAGE), 0)
    return {resource: as_quantity(resource, amount) for resource, amount in {**standard, **amounts}.items()}


def size_of(amounts: Amounts) -> tuple[int, int, int]:
    """Orders requests: devices count before cpu, and cpu before memory."""
    devices = sum(amount for resource, amount in amounts.items() if is_extended(resource))
    return devices, amounts.get(CPU, 0), amounts.get(MEMORY, 0)


def taint_text(taint: Taint) -> str:
    return f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"


def is_daemon(pod: Pod) -> bool:
    return pod.controller is not None and pod.controller.kind == "DaemonSet"


def is_static(pod: Pod) -> bool:
    """Whether the kubelet runs it from a file, and the API server has only its mirror."""
    return _MIRROR in pod.annotations or pod.annotations.get(_SOURCE, "api") != "api"


def belongs_to_node(pod: Pod) -> bool:
    """Whether it ends with its node, instead of moving to another."""
    return is_daemon(pod) or is_static(pod)


def is_pending(pod: Pod) -> bool:
    return not (pod.node_name or pod.finished or pod.terminating)


def stand_in(pod: Pod, node_name: str, held: Requests, number: int = 0) -> Pod:
    """Like the pod, but in no gang, on this node and taking this room. No API server knows of it."""
    name = f"{pod.name}/{node_name}/{number}"
    return structs.replace(
        pod, name=name, uid=f"{pod.namespace}/{name}", node_name=node_name, group=None, held=held
    )


def _renamed(manifest: Manifest, suffix: str) -> Manifest:
    copy: Manifest = json.decode(json.encode(manifest))
    metadata = copy["metadata"]
    metadata["name"] += f"-{suffix}"
    metadata["uid"] = made_up_uid(metadata.get("uid"), metadata.get("namespace"), metadata["name"])
    return copy
