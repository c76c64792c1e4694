"""Work that its quota has no room for may take the place of lower priorities in its own namespace."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from operator import attrgetter

from phalanx.framework import NODE_CHANGES, Change, CycleState, Handle, Remedy, Wakes
from phalanx.model import Pod
from phalanx_plugins.preemption.rules import Loss, VictimRule
from phalanx_plugins.preemption.victims import Choice, Cost, Victims, is_stuck
from phalanx_plugins.quota.accounts import Account
from phalanx_plugins.quota.demand import asked_by
from phalanx_plugins.quota.exemptions import is_exempt
from phalanx_plugins.quota.limits import Limits
from phalanx_plugins.quota.rivals import RIVALS_MAY_GO, Rivals


class AtMaxRule(VictimRule):
    """Nodes are found as if there were no max. Then more victims, on any node, make room in the quota."""

    lifts_a_refusal = True
    wakes: Wakes = frozenset({*NODE_CHANGES, Change.POD_REMOVED})
    # Its refusal names only the quota, but it may also wait for another namespace's pod to leave its node.
    standing_wakes: Wakes = frozenset({Change.POD_REMOVED})

    def __init__(
        self,
        handle: Handle,
        priority: int,
        account: Account,
        limits: Limits,
        without_limits: Callable[[], AbstractContextManager[object]],
        rivals: Rivals,
    ) -> None:
        super().__init__(handle, priority)
        self._account, self._limits, self._without_limits = account, limits, without_limits
        self._rivals = rivals

    def considers(self, pod: Pod) -> bool:
        is_lower = pod.namespace == self._account.namespace and pod.spec.priority < self.priority
        return is_lower and not is_exempt(pod, self.handle)

    def is_leaving(self, pod: Pod) -> bool:
        return self.handle.is_leaving(pod)

    def planning(self) -> AbstractContextManager[object]:
        return self._without_limits()

    def await_nodes_for(self, pods: Sequence[Pod]) -> None:
        """After a search in vain. The cycle stopped at the max, so it cannot tell what else is in the way."""
        with self._without_limits():
            for pod in {pod.spec: pod for pod in pods}.values() if self.wakes else ():
                self.handle.find_node(state := CycleState(), pod)
                self.wakes |= self.handle.diagnose(state, pod).wakes

    def settle(self, remedy: Remedy, pods: Sequence[Pod], victims: Victims) -> Remedy | None:
        seated = (pod for pod in pods if pod.uid in (remedy.nominate or ()))
        asked = asked_by(seated, self.handle.gang_of(pods[0]))
        victims = victims.fork()
        victims.take(Choice(Cost(), "", list(remedy.victims), []))
        with self.handle.transaction() as trial:
            for pod in remedy.victims:
                trial.remove(pod)
            for pod in self._account.leaving():
                if not is_stuck(pod, self.handle.now):
                    trial.remove(pod)
            excess: Counter[str] = Counter()
            for breach in self._limits.breaches(self._account, pods, asked):
                excess[breach.resource] = max(excess[breach.resource], breach.excess)
            lineup = victims.lineup(
                sorted(victims.evictable(self._account.pods()), key=attrgetter("created", "name"))
            )
            needed = _enough_of([[pod] for pod in lineup.pods], excess)
            if needed is None:
                # More room on the nodes would not help.
                self.wakes = frozenset()
                return None
            # A gang that falls whole may free what the others were taken for.
            sets = victims.take(victims.choice("", [pod for (pod,) in needed], lineup))
            needed = _enough_of(sets, excess)
        remedy = remedy._replace(victims=tuple(chain(remedy.victims, *needed or ())))
        if self._rivals.would_undo(remedy, pods):
            self.wakes |= RIVALS_MAY_GO
            return None
        return remedy


def _enough_of(sets: list[list[Pod]], excess: Counter[str]) -> list[list[Pod]] | None:
    """Those that must go to free the excess, if earlier ones are spared first. None if all are too few."""
    sizes = [Loss.of(pods).amounts for pods in sets]
    slack = {name: sum(size.get(name, 0) for size in sizes) - amount for name, amount in excess.items()}
    if any(amount < 0 for amount in slack.values()):
        return None
    needed = []
    for pods, size in zip(sets, sizes, strict=True):
        if all(size.get(name, 0) <= amount for name, amount in slack.items()):
            slack = {name: amount - size.get(name, 0) for name, amount in slack.items()}
        else:
            needed.append(pods)
    return needed
