"""Which of a layout's node sets to make room in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import ceil

import numpy as np

from phalanx.framework import Ints, Layout, LazyColumns, NodeSet, Remedy, Room, Shape, Steps
from phalanx.model import Pod
from phalanx_plugins.preemption.victims import Cost, Victims

_PLANS_TO_COMPARE = 32
_PRIORITY_STEPS = 6
_PREFERENCES_AT_MOST = 4


class SetPlans:
    def __init__(
        self, victims: Victims, layout: Layout, pods: Sequence[Pod], shapes: Mapping[str, Shape], needed: int
    ) -> None:
        self._victims, self._handle, self._layout = victims, victims.rule.handle, layout
        self._pods, self._shapes, self._needed = pods, shapes, needed
        self._free = self._handle.room(pods, shapes)
        self._wishes: list[NodeSet] = []

    def cheapest(
        self, plan: Callable[[NodeSet], Steps[Remedy | None]], enough_nodes: int
    ) -> Steps[Remedy | None]:
        """Compares the sets that look cheapest, until there are plans for `enough_nodes` nodes."""
        found: list[tuple[Cost, Remedy]] = []
        weighed = 0.0
        keeps_budgets = False
        for node_set in self._cheapest_looking():
            self._handle.note_work(node_set.overhead)
            if remedy := (yield from plan(node_set)):
                found.append((self._victims.cost_of(remedy.victims), remedy))
                weighed += max(int(node_set.nodes.sum()), enough_nodes / _PLANS_TO_COMPARE)
                keeps_budgets |= not found[-1][0].broken_budgets
                if not remedy.victims:
                    return remedy
                if weighed >= enough_nodes and keeps_budgets:
                    break
            elif keeps_budgets or not found:
                # The end of a turn settles for the best so far, which must not break a budget needlessly.
                self._handle.sweep.note_failure(node_set)
        if not found:
            return None
        cost, best = min(found, key=lambda each: each[0])
        # A preference is worth younger or older victims, but no more of them and none that matter more.
        for wish in self._wishes[:_PREFERENCES_AT_MOST]:
            remedy = yield from plan(wish)
            if remedy and self._victims.cost_of(remedy.victims)._replace(earliness=cost.earliness) <= cost:
                return remedy
        return best

    def _cheapest_looking(self) -> Iterator[NodeSet]:
        """The set with nominations, then those that need only the lowest priorities to go, and so on."""
        everything = self._room_without(self._victims.rule.ceiling)
        first = next(self._layout.node_sets(everything, self._needed, self._free), None)
        if first is None:
            return
        seen = set()
        if not first.is_preference and any(map(self._handle.nominator.node_of, self._pods)):
            seen.add(first.name)
            yield first
        ceilings = self._handle.snapshot.priorities_below(self._victims.rule.ceiling)[1:]
        for ceiling in (*ceilings[:: ceil(len(ceilings) / _PRIORITY_STEPS) or 1], None):
            room = everything if ceiling is None else self._room_without(ceiling)
            for node_set in self._handle.sweep.node_sets(self._layout, room, self._needed, self._free):
                if node_set.is_preference:
                    self._wishes.append(node_set)
                elif node_set.name not in seen:
                    seen.add(node_set.name)
                    yield node_set

    def _room_without(self, ceiling: int) -> Room:
        """With the evictable pods below this priority gone."""
        snapshot, rule = self._handle.snapshot, self._victims.rule

        def staying(resource: str) -> Ints:
            going = np.minimum(rule.evictable(resource), snapshot.requested_below(ceiling, resource))
            return snapshot.nodes.requested(resource) - going

        return self._handle.room(self._pods, self._shapes, LazyColumns(staying))
