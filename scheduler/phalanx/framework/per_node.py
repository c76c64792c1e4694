"""Plugins written for one pod and one node, adapted to the array interface."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping

from phalanx.cluster.arrays import Ints, Mask
from phalanx.cluster.node_info import NodeInfo
from phalanx.cluster.nodes import Nodes
from phalanx.framework.plugin import Depends, FilterPlugin, ScorePlugin
from phalanx.framework.state import CycleState
from phalanx.framework.status import SKIP, Code, Status
from phalanx.model import Pod

_Key = Callable[[Pod], Hashable | None]


class PerNodeFilter(FilterPlugin):
    @abstractmethod
    def filter_node(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status | None:
        """None if the pod may run on the node."""

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Mapping[str, Mask]:
        refused: dict[str, Mask] = {}
        for index, node in enumerate(nodes):
            status = self.filter_node(state, pod, node)
            if status is None or status is SKIP:
                continue
            if status.code is Code.ERROR:
                raise RuntimeError(status.message)
            if status.message not in refused:
                refused[status.message] = nodes.full(False)
            refused[status.message][index] = True
        return refused

    def unresolvable(self, state: CycleState, pod: Pod, nodes: Nodes) -> Mask:
        def is_final(node: NodeInfo) -> bool:
            status = self.filter_node(state, pod, node)
            return status is not None and status.code is not Code.UNSCHEDULABLE

        return super().unresolvable(state, pod, nodes) | nodes.each(is_final)


class PerNodeScore(ScorePlugin):
    @abstractmethod
    def score_node(self, state: CycleState, pod: Pod, node: NodeInfo) -> int:
        """From 0 to 100, unless `normalize` brings it there."""

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        return nodes.numbers(lambda node: self.score_node(state, pod, node))


def node_filter(
    *, depends: Depends = Depends.EVERYTHING, key: _Key = lambda pod: None
) -> Callable[[Callable[[Pod, NodeInfo], Status | None]], type[FilterPlugin]]:
    """Makes a Filter plugin of a function. With `depends` and `key`, its answers are cached."""

    def adapt(function: Callable[[Pod, NodeInfo], Status | None]) -> type[FilterPlugin]:
        class Adapted(PerNodeFilter):
            depends_on = depends

            def filter_key(self, pod: Pod) -> Hashable | None:
                return key(pod)

            def filter_node(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status | None:
                return function(pod, node)

        Adapted.__name__ = function.__name__
        return Adapted

    return adapt


def node_score(
    *, depends: Depends = Depends.EVERYTHING, key: _Key = lambda pod: None
) -> Callable[[Callable[[Pod, NodeInfo], int]], type[ScorePlugin]]:
    """Makes a Score plugin of a function that returns 0 to 100."""

    def adapt(function: Callable[[Pod, NodeInfo], int]) -> type[ScorePlugin]:
        class Adapted(PerNodeScore):
            depends_on = depends

            def score_key(self, pod: Pod) -> Hashable | None:
                return key(pod)

            def score_node(self, state: CycleState, pod: Pod, node: NodeInfo) -> int:
                return function(pod, node)

        Adapted.__name__ = function.__name__
        return Adapted

    return adapt
