"""Why a node must stay, whether or not its pods would find room."""

from collections.abc import Collection
from enum import StrEnum

from phalanx.framework import NodeInfo
from phalanx.model import NODES, PODS, Pod, Wire
from phalanx.simulate.helpers import belongs_to_node, is_static, taint_text
from phalanx.simulate.node_copies import PASSING_TAINTS
from phalanx.simulate.simulator import Simulator

_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_SAFE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt", "true"
_NODE_OPT_OUTS = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "true"), _DO_NOT_DISRUPT
_POD_OPT_OUTS = (_SAFE_TO_EVICT, "false"), _DO_NOT_DISRUPT
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


class Allow(StrEnum):
    """The reasons to keep a node that can be waived."""

    TAINTED = "tainted"
    NOT_READY = "not-ready"
    CONTROL_PLANE = "control-plane"
    STATIC_PODS = "static-pods"
    LOCAL_STORAGE = "local-storage"


class _Volume(Wire, frozen=True):
    name: str = ""
    empty_dir: dict[str, object] | None = None
    host_path: object = None


class _PodSpec(Wire, frozen=True):
    volumes: tuple[_Volume, ...] = ()


class _Pod(Wire, frozen=True):
    spec: _PodSpec = _PodSpec()


class _Condition(Wire, frozen=True):
    type: object = None
    status: object = None


class _NodeStatus(Wire, frozen=True):
    conditions: tuple[_Condition, ...] = ()


class _Node(Wire, frozen=True):
    status: _NodeStatus = _NodeStatus()


def pods_to_move(node: NodeInfo) -> list[Pod]:
    return [pod for pod in node.pods.values() if not (pod.terminating or belongs_to_node(pod))]


def reason_to_keep(simulator: Simulator, info: NodeInfo, allow: Collection[str]) -> str:
    node = info.node
    for key, value in _NODE_OPT_OUTS:
        if node.annotations.get(key) == value:
            return f"it is annotated {key}={value}"
    if Allow.CONTROL_PLANE not in allow and any(label in node.labels for label in _CONTROL_PLANE):
        return "it is a control-plane node"
    if Allow.NOT_READY not in allow and not _is_ready(simulator, node.name):
        return "it is not ready"
    for taint in node.taints if Allow.TAINTED not in allow else ():
        if taint.effect != "PreferNoSchedule" and taint.key not in PASSING_TAINTS:
            return f"it has taint {taint_text(taint)}"
    for pod in simulator.nominator.pods_on(node.name):
        return f"it is promised to pod {pod.key}"
    for pod in info.pods.values():
        if not pod.terminating and (reason := _reason_to_stay(simulator, pod, allow)):
            return f"pod {pod.key} {reason}"
    return ""


def _is_ready(simulator: Simulator, node: str) -> bool:
    conditions = simulator.source.part(NODES, node, _Node).status.conditions
    return all(str(each.status) == "True" for each in conditions if each.type == "Ready")


def _reason_to_stay(simulator: Simulator, pod: Pod, allow: Collection[str]) -> str:
    for key, value in _POD_OPT_OUTS:
        if pod.annotations.get(key) == value:
            return f"is annotated {key}={value}"
    if belongs_to_node(pod):
        return "is a static pod" if is_static(pod) and Allow.STATIC_PODS not in allow else ""
    if Allow.LOCAL_STORAGE in allow or pod.annotations.get(_SAFE_TO_EVICT) == "true":
        return ""
    waived = pod.annotations.get(_SAFE_VOLUMES, "").split(",")
    for volume in simulator.source.part(PODS, pod.key, _Pod).spec.volumes:
        is_on_disk = volume.empty_dir is not None and volume.empty_dir.get("medium") != "Memory"
        if (is_on_disk or volume.host_path is not None) and volume.name not in waived:
            return f"has local storage in volume {volume.name}"
    return ""
