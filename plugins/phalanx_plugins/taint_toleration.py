"""Keeps pods off nodes whose taints they do not tolerate."""

from phalanx.framework import (
    MAX_SCORE,
    Change,
    CycleState,
    Depends,
    FilterPlugin,
    Ints,
    Mask,
    Nodes,
    ScorePlugin,
    scale_to_max,
)
from phalanx.model import Node, Pod, Taint, Toleration, tolerated


class TaintToleration(FilterPlugin, ScorePlugin):
    depends_on = Depends.NODE
    wakes_on = frozenset({Change.NODE_ADDED, Change.NODE_TAINTS})

    def filter_key(self, pod: Pod) -> tuple[Toleration, ...]:
        return pod.spec.tolerations

    score_key = filter_key

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> dict[str, Mask]:
        return {"node(s) had untolerated taint(s)": repelling(pod, nodes)}

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        return nodes.measure(_soft_taints, lambda taints: _untolerated(pod, taints))

    def normalize(self, state: CycleState, pod: Pod, scores: Ints) -> Ints:
        return MAX_SCORE - scale_to_max(scores)


def repelling(pod: Pod, nodes: Nodes) -> Mask:
    return nodes.where(_hard_taints, lambda taints: _untolerated(pod, taints) > 0)


def _hard_taints(node: Node) -> tuple[Taint, ...]:
    return node.taints and tuple(each for each in node.taints if each.effect in ("NoSchedule", "NoExecute"))


def _soft_taints(node: Node) -> tuple[Taint, ...]:
    return node.taints and tuple(each for each in node.taints if each.effect == "PreferNoSchedule")


def _untolerated(pod: Pod, taints: tuple[Taint, ...]) -> int:
    return sum(not tolerated(taint, pod.spec.tolerations) for taint in taints)
