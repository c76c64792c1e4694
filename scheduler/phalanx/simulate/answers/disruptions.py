"""What a plan to drain nodes spends as it goes: disruption budgets, gangs' spare members, and free room."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from phalanx.framework import NodeInfo
from phalanx.model import Amounts, GroupRef, Pod
from phalanx.simulate.simulator import Simulator


class _Room(NamedTuple):
    resource: str


Cost = Counter[str | GroupRef | _Room]
"""Pods of a budget or of a gang, and amounts of free room."""


class Disruptions:
    """`held` must stay free somewhere, on nodes that are not cordoned."""

    def __init__(self, simulator: Simulator, held: Amounts) -> None:
        self._budgets, self._held = simulator.budgets, held
        self._spare: Cost = Counter(dict(self._budgets.allowed.items()))
        for ref, gang in simulator.engine.shared.cache.gangs.items():
            if gang.group and not gang.group.indivisible:
                # A quorum of one is no gang: its pods start one by one.
                self._spare[ref] = gang.live - (gang.group.min_member if gang.group.min_member > 1 else 0)
        self._open = {node.name: node for node in simulator.snapshot.nodes if not node.node.unschedulable}
        for resource, amount in held.items():
            free = sum(max(node.free(resource), 0) for node in self._open.values())
            self._spare[_Room(resource)] = free - amount

    def cost(self, node: NodeInfo, moved: Sequence[Pod]) -> Cost:
        cost: Cost = Counter(guard for pod in moved for guard in (*self._budgets.of(pod), pod.group) if guard)
        for resource in self._held:
            free = max(node.free(resource), 0) if node.name in self._open else 0
            cost[_Room(resource)] = free + sum(pod.held.amounts.get(resource, 0) for pod in moved)
        return +cost

    def obstacle(self, moved: Sequence[Pod], cost: Cost) -> str:
        for pod in moved:
            if len(self._budgets.of(pod)) > 1:
                return f"pod {pod.key} is in several disruption budgets, so it cannot be evicted"
        match next((guard for guard, amount in cost.items() if amount > self._spare[guard]), None):
            case GroupRef() as gang:
                return f"{gang} would lose its quorum"
            case _Room(resource):
                return f"its {resource} is held for the minResources of a PodGroup that waits or is starting"
            case str(budget):
                return f"PodDisruptionBudget {budget} allows too few disruptions"
        return ""

    def spend(self, cost: Cost) -> None:
        self._spare.subtract(cost)
