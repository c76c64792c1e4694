"""Keeps pods off nodes whose taints they do not tolerate."""

from operator import attrgetter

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
from phalanx.model import Pod, Taint, Toleration, tolerated

_TAINTS = attrgetter("taints")


class TaintToleration(FilterPlugin, ScorePlugin):
    depends_on = Depends.NODE
    wakes_on = frozenset({Change.NODE_ADDED, Change.NODE_TAINTS})

    def filter_key(self, pod: Pod) -> tuple[Toleration, ...]:
        return pod.spec.tolerations

    score_key = filter_key

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> dict[str, Mask]:
        return {"node(s) had untolerated taint(s)": repelling(pod, nodes)}

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        return nodes.measure(_TAINTS, lambda taints: _untolerated(pod, taints, "PreferNoSchedule"))

    def normalize(self, state: CycleState, pod: Pod, scores: Ints) -> Ints:
        return MAX_SCORE - scale_to_max(scores)


def repelling(pod: Pod, nodes: Nodes) -> Mask:
    return nodes.where(_TAINTS, lambda taints: _untolerated(pod, taints, "NoSchedule", "NoExecute") > 0)


def _untolerated(pod: Pod, taints: tuple[Taint, ...], *effects: str) -> int:
    return sum(taint.effect in effects and not tolerated(taint, pod.spec.tolerations) for taint in taints)
