"""Who may be evicted for a pod, in what order they are spared, and what losing them costs."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from itertools import compress, filterfalse
from typing import NamedTuple

from phalanx.framework import Gang, NodeInfo, Stage
from phalanx.model import Amounts, GroupRef, Pod, sum_of
from phalanx_plugins.preemption.budgets import Budgets, Spent
from phalanx_plugins.preemption.rules import Loss, VictimRule
from phalanx_plugins.preemption.rules import is_doomed as is_doomed

# How long past its grace period a pod is still expected to leave.
STUCK_AFTER = 60.0
_PRIORITY_OFFSET = 2**31


class Cost(NamedTuple):
    """Lower is better; the fields are in kube-scheduler's order of precedence."""

    broken_budgets: int = 0
    top_priority: int = -_PRIORITY_OFFSET - 1
    priority_sum: int = 0
    count: int = 0  # type: ignore[assignment]
    earliness: float = 0.0
    """Minus the start time of the longest-running victim of the top priority."""

    def plus(self, other: "Cost") -> "Cost":
        top, earliness = max((self.top_priority, self.earliness), (other.top_priority, other.earliness))
        return Cost(
            self.broken_budgets + other.broken_budgets,
            top,
            self.priority_sum + other.priority_sum,
            self.count + other.count,
            earliness,
        )


class Lineup(NamedTuple):
    pods: list[Pod]
    """The evictable pods of a node, the first to be spared first."""
    budget_breakers: set[str]


class Choice(NamedTuple):
    """What it takes to fit on one node."""

    cost: Cost
    node_name: str
    pods: list[Pod]
    """Victims that go one by one, and pods that are leaving anyway."""
    gangs: list[GroupRef]
    """Gangs that go whole, wherever their members are."""


class _Prey(NamedTuple):
    ref: GroupRef
    members: list[Pod]
    """As they were before the plan took any."""
    spare: int
    """How many more members it can lose and keep its quorum."""


def is_stuck(pod: Pod, now: float) -> bool:
    return pod.leaves_by is not None and now >= pod.leaves_by + STUCK_AFTER


def _lacking(node: NodeInfo, pod: Pod) -> set[str]:
    return {name for name, amount in pod.spec.requests.amounts.items() if node.free(name) < amount}


class Victims:
    """Lasts for one plan, and remembers what that plan has taken so far."""

    def __init__(self, rule: VictimRule, budgets: Budgets, own_group: GroupRef | None) -> None:
        self.rule, self._handle, self._budgets, self._own_group = rule, rule.handle, budgets, own_group
        self._now = rule.handle.now
        self._spent: Spent = {}
        self._prey: dict[GroupRef, _Prey] = {}
        self._taken: set[str] = set()
        self._lost: dict[str, Amounts] = {}
        """By namespace."""
        self._whole_losses: dict[GroupRef, Loss | None] = {}
        self._whole_costs: dict[GroupRef, Cost] = {}

    def fork(self) -> "Victims":
        """For working out one of several alternatives."""
        twin = copy(self)
        twin._spent, twin._prey = self._spent.copy(), self._prey.copy()
        twin._taken, twin._lost = self._taken.copy(), self._lost.copy()
        twin._whole_losses, twin._whole_costs = self._whole_losses.copy(), self._whole_costs.copy()
        return twin

    def evictable(self, among: Iterable[Pod]) -> list[Pod]:
        return list(filter(self._is_evictable, among))

    def lineup(self, evictable: Iterable[Pod]) -> Lineup:
        """Spared first: budget breakers, then higher priorities, then those a gang needs, then the oldest."""
        pods = sorted(evictable, key=self.importance)
        doomed = list(filter(self.rule.is_leaving, pods))
        if doomed:
            pods = [pod for pod in pods if pod not in doomed]
        fatal: set[str] = set()
        if any(pod.group for pod in pods):
            pods, fatal = self._essential_first(pods)
        breakers = self._budgets.overdrawn_by(pods, self._spent.copy()) if self._budgets else set()
        if guarded := breakers | fatal:
            pods.sort(key=lambda pod: pod.uid not in guarded)
        return Lineup(pods + doomed, breakers)

    def within_reach(self, evictable: list[Pod], node: NodeInfo, pod: Pod) -> list[Pod]:
        """Those that the ration might let go for this pod. That is far cheaper to tell than their lineup."""
        lacking = _lacking(node, pod)
        return [other for other in evictable if self._might_go(other, lacking)]

    def rationed(self, lineup: Lineup, node: NodeInfo, pod: Pod) -> Lineup:
        """Drops those that the rule refuses even alone, and spares first those it refuses after others."""
        essential = self._essential(lineup.pods)
        losses: dict[str | GroupRef, Loss] = {}
        goes_with: dict[str, str | GroupRef] = {}
        for other in filterfalse(self.rule.is_leaving, reversed(lineup.pods)):
            if (ref := essential.get(other.uid)) and (whole := self._whole_loss(ref)):
                goes_with[other.uid], losses[ref] = ref, whole
            else:
                goes_with[other.uid], losses[other.uid] = other.uid, Loss.of([other])
        lacking = _lacking(node, pod)
        refused = set(compress(losses, self._refusals(losses.values(), lacking)))
        if not refused:
            return lineup
        impossible = {key for key in refused if not self._allows(losses[key], lacking)}
        pods = [each for each in lineup.pods if goes_with.get(each.uid) not in impossible]
        pods.sort(key=lambda each: goes_with.get(each.uid) not in refused)
        return lineup._replace(pods=pods)

    def is_within_ration(self, choice: Choice, node: NodeInfo, pod: Pod) -> bool:
        losses = [Loss.of([other]) for other in reversed(choice.pods) if not self.rule.is_leaving(other)]
        losses += filter(None, map(self._whole_loss, choice.gangs))
        return not any(self._refusals(losses, _lacking(node, pod)))

    def choice(self, node_name: str, evicted: list[Pod], lineup: Lineup) -> Choice:
        falling = set(self._essential(evicted).values())
        gangs = list(dict.fromkeys(pod.group for pod in evicted if pod.group and pod.group in falling))
        singles = [pod for pod in evicted if pod.group not in gangs or not self._prey_of(pod)]
        cost = self._cost(filterfalse(self.rule.is_leaving, singles), lineup.budget_breakers)
        for ref in gangs:
            cost = cost.plus(self._whole_cost(ref) or Cost())
        return Choice(cost, node_name, singles, gangs)

    def whole(self, member: Pod) -> Choice:
        """The choice of taking this pod's gang, and nothing else."""
        prey = self._prey_of(member)
        gangs = [member.group] if prey and member.group else []
        return Choice((prey and self._whole_cost(prey.ref)) or Cost(), member.node_name, [], gangs)

    def take(self, choice: Choice) -> list[list[Pod]]:
        """Commits the plan to a choice. Returns its victims, in sets that go or stay together."""
        sets = [[pod] for pod in choice.pods] + [self._members_left(ref) for ref in choice.gangs]
        for pod in choice.pods:
            if prey := self._prey_of(pod):
                self._taken.add(pod.uid)
                self._prey[prey.ref] = prey._replace(spare=prey.spare - 1)
                self._whole_losses.pop(prey.ref, None)
                self._whole_costs.pop(prey.ref, None)
        fresh = [pod for pods in sets for pod in pods if not self.rule.is_leaving(pod)]
        self._budgets.overdrawn_by(fresh, self._spent)
        for pod in fresh if self.rule.is_rationed else ():
            self._lost[pod.namespace] = sum_of((pod.held.amounts, self._lost.get(pod.namespace, {})))
        return sets

    def cost_of(self, pods: Sequence[Pod]) -> Cost:
        return self._cost(pods, self._budgets.overdrawn_by(pods, self._spent.copy()))

    def importance(self, pod: Pod) -> tuple[int, float]:
        return -pod.spec.priority, pod.started or self._now

    def _is_evictable(self, pod: Pod) -> bool:
        if not self.rule.considers(pod) or pod.defect or is_stuck(pod, self._now):
            return False
        return pod.group is None or pod.group != self._own_group

    def _might_go(self, pod: Pod, lacking: set[str]) -> bool:
        """Alone or with its gang, if nothing else on its node went."""
        if self.rule.is_leaving(pod):
            return True
        prey = self._prey_of(pod)
        if (prey is None or prey.spare > 0) and self._allows(Loss.of([pod]), lacking):
            return True
        whole = prey and self._whole_loss(prey.ref)
        return whole is not None and self._allows(whole, lacking)

    def _allows(self, loss: Loss, lacking: set[str]) -> bool:
        return self.rule.allows(loss, self._lost.get(loss.namespace, {}), lacking)

    def _refusals(self, losses: Iterable[Loss], lacking: set[str]) -> Iterator[bool]:
        """For each loss, whether it is too much after the earlier ones that are not."""
        so_far: dict[str, Amounts] = {}
        for loss in losses:
            lost = so_far.get(loss.namespace) or self._lost.get(loss.namespace, {})
            if is_allowed := self.rule.allows(loss, lost, lacking):
                so_far[loss.namespace] = sum_of((lost, loss.amounts)) if lost else loss.amounts
            yield not is_allowed

    def _essential_first(self, pods: list[Pod]) -> tuple[list[Pod], set[str]]:
        """Within a priority, puts first those without which a gang falls; drops those that must not fall.

        Also returns the UIDs of those whose gang would break a budget in falling.
        """
        costs = {uid: self._whole_cost(ref) for uid, ref in self._essential(pods).items()}
        pods = [pod for pod in pods if pod.uid not in costs or costs[pod.uid] is not None]
        pods.sort(key=lambda pod: (-pod.spec.priority, pod.uid not in costs))
        return pods, {uid for uid, cost in costs.items() if cost and cost.broken_budgets}

    def _essential(self, pods: list[Pod]) -> dict[str, GroupRef]:
        """If the last goes first: by UID, the gang that falls with each pod that its gang cannot spare."""
        spare: dict[GroupRef, int] = {}
        essential = {}
        for pod in reversed(pods):
            if pod.group and (prey := self._prey_of(pod)):
                spare[prey.ref] = spare.get(prey.ref, prey.spare) - 1
                if spare[prey.ref] < 0:
                    essential[pod.uid] = prey.ref
        return essential

    def _prey_of(self, pod: Pod) -> _Prey | None:
        """The gang that this pod is a working member of."""
        gang = self._handle.gang_of(pod)
        if gang is None or gang.group is None or self._handle.is_leaving(pod):
            return None
        if gang.ref not in self._prey:
            members = self._working_members(gang)
            spare = 0 if gang.group.indivisible else len(members) + gang.succeeded - gang.group.min_member
            self._prey[gang.ref] = _Prey(gang.ref, members, spare)
        return self._prey[gang.ref]

    def _working_members(self, gang: Gang) -> list[Pod]:
        placed = (
            self._handle.snapshot.pod(pod.uid) for pod in gang.at(Stage.UNBOUND, Stage.BOUND, Stage.RUNNING)
        )
        return [pod for pod in placed if pod is not None and not self._handle.is_leaving(pod)]

    def _members_left(self, ref: GroupRef) -> list[Pod]:
        return [pod for pod in self._prey[ref].members if pod.uid not in self._taken]

    def _whole_loss(self, ref: GroupRef) -> Loss | None:
        """None if some member rules out taking the gang whole."""
        if ref not in self._whole_losses:
            members = self._members_left(ref)
            can_go = members and all(map(self._is_evictable, members))
            self._whole_losses[ref] = Loss.of(members) if can_go else None
        return self._whole_losses[ref]

    def _whole_cost(self, ref: GroupRef) -> Cost | None:
        if ref not in self._whole_costs and self._whole_loss(ref):
            self._whole_costs[ref] = self.cost_of(self._members_left(ref))
        return self._whole_costs.get(ref)

    def _cost(self, pods: Iterable[Pod], breakers: set[str]) -> Cost:
        victims = list(pods)
        if not victims:
            return Cost()
        lowness, started = min(map(self.importance, victims))
        return Cost(
            sum(pod.uid in breakers for pod in victims) if breakers else 0,
            -lowness,
            sum(pod.spec.priority + _PRIORITY_OFFSET for pod in victims),
            len(victims),
            -started,
        )
