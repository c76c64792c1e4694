"""Keeps pods off cordoned nodes, unless they tolerate the cordon."""

from operator import attrgetter

from phalanx.framework import Change, CycleState, Depends, FilterPlugin, Mask, Nodes
from phalanx.model import Pod, Taint, Toleration, tolerated

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_IS_CORDONED = attrgetter("unschedulable")


class NodeUnschedulable(FilterPlugin):
    depends_on = Depends.NODE
    wakes_on = frozenset({Change.NODE_ADDED, Change.NODE_TAINTS})

    def filter_key(self, pod: Pod) -> tuple[Toleration, ...]:
        return pod.spec.tolerations

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> dict[str, Mask]:
        if tolerated(_CORDON, pod.spec.tolerations):
            return {}
        return {"node(s) were unschedulable": nodes.where(_IS_CORDONED, bool)}
