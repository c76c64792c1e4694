"""Manifests for tests: plain dicts that an API server accepts, the same on every call."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from phalanx.framework import Manifest as Manifest
from phalanx.model import GROUP_LABEL, Quantity

Resources = Mapping[str, Quantity]

GPU = "nvidia.com/gpu"


def make_node(
    name: str,
    *,
    cpu: Quantity = "32",
    memory: Quantity = "128Gi",
    pods: int = 110,
    gpus: int = 0,
    allocatable: Resources | None = None,
    labels: Mapping[str, str] | None = None,
    taints: Sequence[Manifest] | None = None,
    unschedulable: bool = False,
    images: Mapping[str, int] | None = None,
) -> Manifest:
    """A Ready node. `allocatable` adds or overrides resources; `images` maps names to sizes in bytes."""
    room = _quantities({"cpu": cpu, "memory": memory, "pods": pods, GPU: gpus or None, **(allocatable or {})})
    held = [{"names": [image], "sizeBytes": size} for image, size in (images or {}).items()]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "spec": _given(taints=taints, unschedulable=unschedulable or None),
        "status": {
            "capacity": dict(room),
            "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True"}],
            **_given(images=held or None),
        },
    }


def make_container(
    name: str = "main",
    *,
    requests: Resources | None = None,
    limits: Resources | None = None,
    sidecar: bool = False,
    ports: Sequence[Manifest | int] | None = None,
    image: str = "app:1",
) -> Manifest:
    """A container. A port given as a number is a host port; a sidecar belongs in `init_containers`."""
    requested = _quantities(requests or {})
    # The API server refuses a request for these without an equal limit.
    required_limits = {
        resource: amount
        for resource, amount in requested.items()
        if "/" in resource or resource.startswith("hugepages-")
    }
    resources = _given(requests=requested or None, limits=required_limits | _quantities(limits or {}) or None)
    return _given(
        name=name,
        image=image,
        resources=resources or None,
        restartPolicy="Always" if sidecar else None,
        ports=ports and [{"containerPort": p, "hostPort": p} if isinstance(p, int) else p for p in ports],
    )


def make_pod(
    name: str,
    *,
    namespace: str = "default",
    scheduler: str = "phalanx",
    cpu: Quantity | None = None,
    memory: Quantity | None = None,
    gpus: int = 0,
    requests: Resources | None = None,
    limits: Resources | None = None,
    init_containers: Sequence[Manifest] | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    group: str | None = None,
    node: str | None = None,
    phase: str | None = None,
    priority: int | None = None,
    image: str = "app:1",
    **spec: Any,
) -> Manifest:
    """A pod with one container. Other keywords are raw spec fields, such as `nodeSelector`.

    An API server takes priorities only from classes, so `priority` names `make_priority_class(priority)`.
    """
    requested = _quantities({"cpu": cpu, "memory": memory, GPU: gpus or None, **(requests or {})})
    all_labels = {**(labels or {}), **({GROUP_LABEL: group} if group else {})}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": _given(
            name=name, namespace=namespace, labels=all_labels or None, annotations=annotations
        ),
        "spec": _given(
            schedulerName=scheduler,
            containers=[make_container(requests=requested, limits=limits, image=image)],
            initContainers=init_containers,
            nodeName=node,
            priority=priority,
            priorityClassName=None if priority is None else priority_class_name(priority),
        )
        | _given(**spec),
        **_given(status={"phase": phase} if phase else None),
    }


def priority_class_name(value: int) -> str:
    return f"priority-{value}"


def make_priority_class(value: int) -> Manifest:
    """The class that `make_pod(priority=value)` names. The sandbox's client creates it when needed."""
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": priority_class_name(value)},
        "value": value,
    }


def make_namespace(name: str, *, labels: Mapping[str, str] | None = None) -> Manifest:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": _given(name=name, labels=labels)}


def make_service(name: str, selector: Mapping[str, str], *, namespace: str = "default") -> Manifest:
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": dict(selector), "ports": [{"port": 80}]},
    }


def make_disruption_budget(
    name: str, selector: Mapping[str, str], allowed: int = 0, *, namespace: str = "default"
) -> Manifest:
    """A PodDisruptionBudget whose status lets `allowed` more of the selected pods go."""
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": dict(selector)}, "maxUnavailable": allowed},
        "status": {"disruptionsAllowed": allowed},
    }


def make_pod_group(
    name: str,
    min_member: int | None,
    *,
    namespace: str = "default",
    min_resources: Resources | None = None,
    timeout: int | None = None,
    status: Manifest | None = None,
) -> Manifest:
    return {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "PodGroup",
        "metadata": {"name": name, "namespace": namespace},
        "spec": _given(
            minMember=min_member,
            minResources=min_resources and _quantities(min_resources),
            scheduleTimeoutSeconds=timeout,
        ),
        **_given(status=status),
    }


def make_quota(
    namespace: str,
    least: Resources | int | None = None,
    most: Resources | int | None = None,
    *,
    weight: float | str | None = None,
    name: str = "quota",
) -> Manifest:
    """An ElasticQuota with this min and max. A bare number is GPUs."""
    lists = {
        field: _quantities({GPU: amounts} if isinstance(amounts, int) else amounts)
        for field, amounts in (("min", least), ("max", most))
        if amounts is not None
    }
    annotations = {} if weight is None else {"phalanx.scheduling/weight": str(weight)}
    return {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "ElasticQuota",
        "metadata": {"name": name, "namespace": namespace, "annotations": annotations},
        "spec": lists,
    }


def make_gang(
    name: str, size: int, *, min_member: int | None = None, namespace: str = "default", **pod: Any
) -> list[Manifest]:
    """A PodGroup, then its pods `name-0`, `name-1`... `min_member` defaults to all of them."""
    group = make_pod_group(name, size if min_member is None else min_member, namespace=namespace)
    return [group, *make_pods(size, name, namespace=namespace, group=name, **pod)]


def make_nodes(count: int, prefix: str = "node", **node: Any) -> list[Manifest]:
    """Equal nodes named `prefix-0`, `prefix-1`..."""
    return [make_node(f"{prefix}-{index}", **node) for index in range(count)]


def make_pods(count: int, prefix: str = "pod", **pod: Any) -> list[Manifest]:
    """Equal pods named `prefix-0`, `prefix-1`..."""
    return [make_pod(f"{prefix}-{index}", **pod) for index in range(count)]


def make_nodes_and_pods(
    node_count: int,
    pods_per_node: int,
    *,
    prefix: str = "node",
    node: Mapping[str, Any] | None = None,
    pod: Mapping[str, Any] | None = None,
) -> list[Manifest]:
    """Nodes, then the pods running on them (`node-0-pod-0`...). `node` and `pod` hold keywords."""
    nodes = make_nodes(node_count, prefix, **(node or {}))
    running: dict[str, Any] = {"phase": "Running", **(pod or {})}
    names = [each["metadata"]["name"] for each in nodes]
    return nodes + [
        each for name in names for each in make_pods(pods_per_node, f"{name}-pod", node=name, **running)
    ]


def _quantities(amounts: Mapping[str, Quantity | None]) -> dict[str, str]:
    return {resource: str(amount) for resource, amount in amounts.items() if amount is not None}


def _given(**fields: Any) -> Manifest:
    """The fields that have a value, copied so that editing one manifest never edits another."""
    return {field: deepcopy(value) for field, value in fields.items() if value is not None}
