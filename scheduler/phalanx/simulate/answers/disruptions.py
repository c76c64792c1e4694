"""Disruption budgets and gangs' quorums, which a plan to drain nodes spends as it goes."""

from collections import Counter
from collections.abc import Sequence

from phalanx.model import GroupRef, Pod
from phalanx.simulate.simulator import Simulator


class Disruptions:
    """How many more pods each disruption budget and each gang can spare, over a whole plan."""

    def __init__(self, simulator: Simulator) -> None:
        self._budgets = simulator.budgets
        self._spare = Counter[str | GroupRef](self._budgets.allowed)
        for ref, gang in simulator.engine.shared.cache.gangs.items():
            if gang.group and not gang.group.indivisible:
                # A quorum of one is no gang: its pods start one by one.
                self._spare[ref] = gang.live - (gang.group.min_member if gang.group.min_member > 1 else 0)

    def obstacle(self, pods: Sequence[Pod]) -> str:
        for pod in pods:
            if len(self._budgets.of(pod)) > 1:
                return f"pod {pod.key} is in several disruption budgets, so it cannot be evicted"
        for guard, cost in self._costs(pods).items():
            if cost > self._spare[guard]:
                if isinstance(guard, GroupRef):
                    return f"{guard} would lose its quorum"
                return f"PodDisruptionBudget {guard} allows too few disruptions"
        return ""

    def spend(self, pods: Sequence[Pod]) -> None:
        self._spare.subtract(self._costs(pods))

    def _costs(self, pods: Sequence[Pod]) -> Counter[str | GroupRef]:
        return Counter(guard for pod in pods for guard in (*self._budgets.of(pod), pod.group) if guard)
