"""Evicts pods of lower priority, but only where the pod, or its whole gang, then fits."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, partial
from typing import Annotated

from msgspec import Meta

from phalanx.framework import (
    Args,
    CycleState,
    Diagnosis,
    Gang,
    Point,
    PostFilterPlugin,
    Remedy,
    Steps,
)
from phalanx.model import PODS, Pod
from phalanx_plugins.preemption.budgets import Budgets
from phalanx_plugins.preemption.candidates import Candidates
from phalanx_plugins.preemption.gang_plans import GangPlans
from phalanx_plugins.preemption.plan import Plan
from phalanx_plugins.preemption.restraint import Restraint
from phalanx_plugins.preemption.rules import VictimPolicy, VictimRule, is_doomed
from phalanx_plugins.preemption.victims import STUCK_AFTER, Choice, Victims, is_stuck

_NEVER = Remedy(message="preemption: not eligible due to preemptionPolicy=Never.")
_NO_HELP = "no eviction would let the pod start."


class DefaultPreemptionArgs(Args, frozen=True):
    min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Annotated[int, Meta(ge=0)] = 100

    def __post_init__(self) -> None:
        if not (self.min_candidate_nodes_percentage or self.min_candidate_nodes_absolute):
            raise ValueError("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")


class DefaultPreemption(PostFilterPlugin):
    args: DefaultPreemptionArgs
    needs_refusal_by_spec = True

    def setup(self) -> None:
        self._budgets = Budgets(self.handle)
        self._restraint = Restraint(self._is_unharmed)
        self.handle.informer(PODS).on_change(self._pod_changed)

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Remedy:
        if not len(self.handle.snapshot.nodes):
            return Remedy({})
        if pod.spec.preemption_policy == "Never":
            return _NEVER
        node = self.handle.snapshot.node(self.handle.nominator.node_of(pod))
        for victims in self._searches([pod], 1):
            if node and diagnosis.resolvable[node.row] and (waiting := self._waiting(victims.rule, [pod])):
                return waiting
            with victims.rule.planning():
                remedies, why_none = self._for_one(state, pod, diagnosis, victims)
            if settled := [
                each for remedy in remedies if (each := victims.rule.settle(remedy, [pod], victims))
            ]:
                best = settled[0]._replace(alternatives=tuple(settled[1:]))
                return self._restrained(pod.uid, best, victims.rule)
        return Remedy({}, message=f"preemption: {why_none}", wakes=victims.rule.wakes)

    def post_filter_gang(self, gang: Gang, pods: Sequence[Pod], needed: int) -> Steps[Remedy]:
        if not len(self.handle.snapshot.nodes):
            return Remedy({})
        if any(pod.spec.preemption_policy == "Never" for pod in pods):
            return _NEVER
        nominated = list(filter(None, map(self.handle.nominator.node_of, pods)))
        is_intact = len(nominated) >= needed and all(map(self.handle.snapshot.node, nominated))
        for victims in self._searches(pods, needed):
            if is_intact and (waiting := self._waiting(victims.rule, pods)):
                return waiting
            plans = GangPlans(self.handle, gang, needed, victims, self._enough)
            with victims.rule.planning():
                remedy = yield from plans.best(pods)
            if remedy := remedy and victims.rule.settle(remedy, pods, victims):
                return self._restrained(
                    gang.ref, remedy, victims.rule, partial(plans.needing_no_victim, pods, remedy)
                )
        message = "preemption: no eviction would let the whole gang start."
        return Remedy({}, message=message, wakes=victims.rule.wakes)

    def needs_refusal(self, pod: Pod) -> bool:
        return self._policy is not None and self._policy.may_take_equals(pod)

    def _for_one(
        self, state: CycleState, pod: Pod, diagnosis: Diagnosis, victims: Victims
    ) -> tuple[list[Remedy], str]:
        """The plans, best first, and what to say if none will do."""
        if victims.rule.lifts_a_refusal:
            state = CycleState()
            if node := self.handle.find_node(state, pod):
                return [Remedy({pod.uid: node.name})], _NO_HELP
            diagnosis = self.handle.diagnose(state, pod)
        candidates = Candidates(self.handle, victims, state, pod, diagnosis, partial(self._enough, 1))
        choices = candidates.ranked()[: None if self.handle.extenders else 1]
        remedies = [self._alone(state, pod, choice, victims.fork()) for choice in choices]
        return remedies, _NO_HELP if choices else candidates.message

    def _alone(self, state: CycleState, pod: Pod, choice: Choice, victims: Victims) -> Remedy:
        with self.handle.transaction() as trial:
            plan = Plan(self.handle, victims, trial)
            plan.evict(choice)
            plan.seat(pod, state, choice.node_name)
            plan.spare_the_needless()
            return plan.remedy()

    def _searches(self, pods: Sequence[Pod], needed: int) -> Iterator[Victims]:
        priority, policy = min(pod.priority for pod in pods), self._policy
        for rule in (
            policy.victim_rules(pods, needed, priority) if policy else [VictimRule(self.handle, priority)]
        ):
            yield Victims(rule, self._budgets, pods[0].group)

    @cached_property
    def _policy(self) -> VictimPolicy | None:
        plugins = self.handle.plugins(Point.PRE_FILTER)
        return next((plugin for plugin in plugins if isinstance(plugin, VictimPolicy)), None)

    def _enough(self, pods: int, nodes: int) -> int:
        share = nodes * self.args.min_candidate_nodes_percentage // 100
        return max(share, self.args.min_candidate_nodes_absolute) + pods - 1

    def _waiting(self, rule: VictimRule, pods: Sequence[Pod]) -> Remedy | None:
        now = self.handle.now
        for pod in pods:
            node = self.handle.snapshot.node(self.handle.nominator.node_of(pod))
            for other in node.pods.values() if node else ():
                if rule.awaits(pod, other) and not is_stuck(other, now):
                    return Remedy(
                        message="preemption: not eligible due to a terminating pod on the nominated node.",
                        retry_after=(other.leaves_by or now) + STUCK_AFTER - now,
                        wakes=rule.standing_wakes,
                    )
        return None

    def _restrained(
        self, preemptor: Hashable, remedy: Remedy, rule: VictimRule, kept: Callable[[], dict[str, str]] = dict
    ) -> Remedy:
        """`kept` gives the nominations to hold during a pause, lest the victims' replacements move in."""
        if remedy.victims:
            if pause := self._restraint.pause(preemptor, self.handle.now):
                message = "preemption: backing off, because earlier evictions did not let the pod start."
                return Remedy(kept(), message=message, retry_after=pause, wakes=rule.standing_wakes)
            proposed = [pod.uid for each in (remedy, *remedy.alternatives) for pod in each.victims]
            self._restraint.note_eviction(preemptor, self.handle.now, proposed)
        return remedy._replace(retry_after=STUCK_AFTER, wakes=rule.standing_wakes)

    def _is_unharmed(self, uid: str) -> bool:
        pod = self.handle.snapshot.pod(uid)
        return pod is not None and not is_doomed(pod, self.handle)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and not old.node_name and (new is None or new.node_name):
            self._restraint.forget(old.uid)
            if old.group:
                self._restraint.forget(old.group)
