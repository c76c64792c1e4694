"""The last resort for a gang's members: a bounded search through their arrangements."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from phalanx.cluster.node_info import NodeInfo
from phalanx.cluster.nodes import Nodes
from phalanx.engine.trial import Trial
from phalanx.framework.layout import NodeSet
from phalanx.framework.plugin import Steps
from phalanx.framework.state import CycleState
from phalanx.model import Pod


class _Move(NamedTuple):
    shape: int
    state: CycleState
    node: NodeInfo


class Backtracking:
    """Each step puts one more of a shape on a node or, coming back, rules that out for good."""

    def __init__(
        self, trial: Trial, shapes: Sequence[list[Pod]], needed: int, within: NodeSet | None, is_local: bool
    ) -> None:
        self._trial, self._shapes, self._needed = trial, shapes, needed
        self._within, self._is_local = within, is_local
        self._spare = sum(map(len, shapes)) - needed
        self._taken = [0] * len(shapes)
        self._banned: tuple[frozenset[str], ...] = (frozenset(),) * len(shapes)
        self.effort = 0

    def run(self, allowance: int) -> Steps[bool]:
        """Whether it succeeded. If so the members are in the trial, and if not the trial is empty."""
        trial, taken, path = self._trial, self._taken, []
        while len(trial.placements) < self._needed and self.effort < allowance:
            if move := self._next_move():
                path.append((move.shape, move.node.name, self._banned, trial.checkpoint()))
                pod = self._shapes[move.shape][taken[move.shape]]
                taken[move.shape] += 1
                trial.seat(trial.framework_of(pod), move.state, pod, move.node)
            elif path:
                shape, name, banned, checkpoint = path.pop()
                trial.roll_back(checkpoint)
                taken[shape] -= 1
                self._banned = (*banned[:shape], banned[shape] | {name}, *banned[shape + 1 :])
            else:
                break
            yield
        if len(trial.placements) < self._needed:
            trial.roll_back()
        return bool(trial.placements)

    def _next_move(self) -> _Move | None:
        """The shape with the fewest nodes left, on its tightest one; None at a dead end."""
        options, lost = [], 0
        for shape, members in enumerate(self._shapes):
            taken, banned = self._taken[shape], self._banned[shape]
            if taken == len(members):
                continue
            pod, state = members[taken], CycleState()
            state.within = self._within
            nodes = self._trial.framework_of(pod).feasible(state, pod)
            nodes = nodes.without(nodes.named(banned)) if banned else nodes
            self.effort += 1
            if len(nodes):
                options.append((len(nodes), shape, state, nodes))
            elif self._is_local and (lost := lost + len(members) - taken) > self._spare:
                return None
        if not options:
            return None
        _, shape, state, nodes = min(options, key=lambda option: option[:2])
        return _Move(shape, state, _tightest(self._shapes[shape][0], nodes))


def _tightest(pod: Pod, nodes: Nodes) -> NodeInfo:
    room = np.zeros(len(nodes))
    for resource, amount in pod.spec.requests.amounts.items():
        room += np.log1p(nodes.free(resource).clip(0) / amount)
    return nodes.at(int(room.argmin()))
