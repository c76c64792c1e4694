"""Evicts pods of lower priority, but only where the pod, or its whole gang, then fits."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Annotated

from msgspec import Meta

from phalanx.framework import Args, CycleState, Diagnosis, Gang, PostFilterPlugin, Remedy
from phalanx.model import PODS, Pod
from phalanx_plugins.preemption.budgets import Budgets
from phalanx_plugins.preemption.candidates import Candidates
from phalanx_plugins.preemption.gang_plans import GangPlans
from phalanx_plugins.preemption.plan import Plan
from phalanx_plugins.preemption.restraint import Restraint
from phalanx_plugins.preemption.victims import STUCK_AFTER, Choice, Victims, is_doomed, is_stuck

_NEVER = Remedy(message="preemption: not eligible due to preemptionPolicy=Never.")


class DefaultPreemptionArgs(Args, frozen=True):
    min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Annotated[int, Meta(ge=0)] = 100

    def __post_init__(self) -> None:
        if not (self.min_candidate_nodes_percentage or self.min_candidate_nodes_absolute):
            raise ValueError("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")


class DefaultPreemption(PostFilterPlugin):
    args: DefaultPreemptionArgs

    def setup(self) -> None:
        self._budgets = Budgets(self.handle)
        self._restraint = Restraint(self._is_unharmed)
        self.handle.informer(PODS).on_change(self._pod_changed)

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Remedy:
        if pod.spec.preemption_policy == "Never":
            return _NEVER
        node = self.handle.snapshot.node(self.handle.nominator.node_of(pod))
        if node and diagnosis.resolvable[node.row] and (waiting := self._waiting_for_victims([pod])):
            return waiting
        victims = self._victims([pod])
        candidates = Candidates(self.handle, victims, state, pod, diagnosis, partial(self._enough, 1))
        choices = candidates.ranked()
        if not choices:
            return Remedy({}, message=f"preemption: {candidates.message}")
        best, *others = (
            self._alone(state, pod, choice, victims.fork())
            for choice in (choices if self.handle.extenders else choices[:1])
        )
        return self._restrained(pod.uid, best._replace(alternatives=tuple(others)))

    def post_filter_gang(self, gang: Gang, pods: Sequence[Pod], needed: int) -> Remedy:
        if any(pod.spec.preemption_policy == "Never" for pod in pods):
            return _NEVER
        nominated = list(filter(None, map(self.handle.nominator.node_of, pods)))
        is_intact = len(nominated) >= needed and all(map(self.handle.snapshot.node, nominated))
        if is_intact and (waiting := self._waiting_for_victims(pods)):
            return waiting
        plans = GangPlans(self.handle, gang, needed, self._victims(pods), self._enough)
        remedy = plans.best(pods)
        if remedy is None:
            return Remedy({}, message="preemption: no eviction would let the whole gang start.")
        return self._restrained(gang.ref, remedy, partial(plans.needing_no_victim, pods, remedy))

    def _alone(self, state: CycleState, pod: Pod, choice: Choice, victims: Victims) -> Remedy:
        with self.handle.transaction() as trial:
            plan = Plan(self.handle, victims, trial)
            plan.evict(choice)
            plan.seat(pod, state, choice.node_name)
            plan.spare_the_needless()
            return plan.remedy()

    def _victims(self, pods: Sequence[Pod]) -> Victims:
        return Victims(self.handle, self._budgets, min(pod.priority for pod in pods), pods[0].group)

    def _enough(self, pods: int, nodes: int) -> int:
        share = nodes * self.args.min_candidate_nodes_percentage // 100
        return max(share, self.args.min_candidate_nodes_absolute) + pods - 1

    def _waiting_for_victims(self, pods: Sequence[Pod]) -> Remedy | None:
        now = self.handle.now
        for pod in pods:
            node = self.handle.snapshot.node(self.handle.nominator.node_of(pod))
            for other in node.pods.values() if node else ():
                if (
                    other.priority < pod.priority
                    and is_doomed(other, self.handle)
                    and not is_stuck(other, now)
                ):
                    return Remedy(
                        message="preemption: not eligible due to a terminating pod on the nominated node.",
                        retry_after=(other.leaves_by or now) + STUCK_AFTER - now,
                    )
        return None

    def _restrained(
        self, preemptor: Hashable, remedy: Remedy, kept: Callable[[], dict[str, str]] = dict
    ) -> Remedy:
        """`kept` gives the nominations to hold during a pause, lest the victims' replacements move in."""
        if remedy.victims:
            if pause := self._restraint.pause(preemptor, self.handle.now):
                message = "preemption: backing off, because earlier evictions did not let the pod start."
                return Remedy(kept(), message=message, retry_after=pause)
            proposed = [pod.uid for each in (remedy, *remedy.alternatives) for pod in each.victims]
            self._restraint.note_eviction(preemptor, self.handle.now, proposed)
        return remedy._replace(retry_after=STUCK_AFTER)

    def _is_unharmed(self, uid: str) -> bool:
        pod = self.handle.snapshot.pod(uid)
        return pod is not None and not is_doomed(pod, self.handle)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and not old.node_name and (new is None or new.node_name):
            self._restraint.forget(old.uid)
            if old.group:
                self._restraint.forget(old.group)
