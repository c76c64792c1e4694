"""Evicts pods of lower priority, but only where the pod, or its whole gang, then fits."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from msgspec import Meta

from phalanx.framework import Args, CycleState, Diagnosis, Gang, PostFilterPlugin, Remedy
from phalanx.model import PODS, Pod, PodSpec
from phalanx_plugins.preemption.budgets import Budgets
from phalanx_plugins.preemption.candidates import Candidates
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
        self._restraint = Restraint()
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
        return self._restrained(pod, best._replace(alternatives=tuple(others)))

    def post_filter_gang(self, gang: Gang, pods: Sequence[Pod], needed: int) -> Remedy:
        if any(pod.spec.preemption_policy == "Never" for pod in pods):
            return _NEVER
        if waiting := self._waiting_for_victims(pods):
            return waiting
        nominator = self.handle.nominator
        with self.handle.transaction() as trial:
            for pod in pods:
                trial.on_roll_back(partial(nominator.add, pod, nominator.take(pod)))
            victims = self._victims(pods)
            plan = Plan(self.handle, victims, trial)
            if not self._seat_all(plan, victims, pods, needed) or self.handle.admit(gang, plan.placed):
                return Remedy({}, message="preemption: no eviction would let the whole gang start.")
            plan.spare_the_needless()
            return self._restrained(pods[0], plan.remedy())

    def _seat_all(self, plan: Plan, victims: Victims, pods: Sequence[Pod], needed: int) -> bool:
        """Free room first, then the cheapest victims, and none for members beyond the quorum."""
        by_spec: dict[PodSpec, Candidates] = {}
        spare = len(pods) - needed
        for pod in pods:
            handle, state = self.handle.serving(pod), CycleState()
            if node := handle.find_node(state, pod):
                plan.seat(pod, state, node.name)
                needed -= 1
            else:
                if pod.spec not in by_spec:
                    diagnosis, enough = handle.diagnose(state, pod), partial(self._enough, needed)
                    by_spec[pod.spec] = Candidates(handle, victims, state, pod, diagnosis, enough)
                choice = None if state.refusal else by_spec[pod.spec].best(state, pod)
                if choice is None:
                    spare -= 1
                else:
                    plan.evict(choice)
                    plan.seat(pod, state, choice.node_name)
                    needed -= 1
            if not needed or spare < 0:
                break
        return not needed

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

    def _restrained(self, pod: Pod, remedy: Remedy) -> Remedy:
        if remedy.victims:
            preemptor = pod.group or pod.uid
            if pause := self._restraint.pause(preemptor, self.handle.now):
                message = "preemption: backing off, because earlier evictions did not let the pod start."
                return Remedy({}, message=message, retry_after=pause)
            self._restraint.note_eviction(preemptor, self.handle.now)
        return remedy._replace(retry_after=STUCK_AFTER)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and not old.node_name and (new is None or new.node_name):
            self._restraint.forget(old.group or old.uid)
