"""Looks for victims whose room lets a whole gang start."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from phalanx.framework import CycleState, Gang, Handle, Remedy
from phalanx.model import Pod, PodSpec
from phalanx_plugins.preemption.candidates import Candidates
from phalanx_plugins.preemption.plan import Plan
from phalanx_plugins.preemption.victims import Cost, Victims

_ORDERS_AT_MOST = 3


class _Outcome(NamedTuple):
    remedy: Remedy | None = None
    unseated: PodSpec | None = None
    """The first shape for which no room could be made."""
    roomy_victim: Pod | None = None
    """A member of a gang whose fall left room to spare, after others had been chosen as victims."""


@dataclass
class GangPlans:
    handle: Handle
    gang: Gang
    needed: int
    victims: Victims
    enough: Callable[[int, int], int]
    """How many candidates to weigh for so many pods, out of so many nodes."""

    def best(self, pods: Sequence[Pod]) -> Remedy | None:
        """Plans are greedy, so two kinds of regret each earn another try."""
        outcome = self._try(pods)
        for _ in range(_ORDERS_AT_MOST - 1):
            if outcome.unseated in (None, pods[0].spec):
                break
            # Members with more choice may have taken the only nodes that this shape can use.
            pods = _led_by(outcome.unseated, pods)
            outcome = self._try(pods)
        if outcome.roomy_victim is None:
            return outcome.remedy
        second = self._try(pods, outcome.roomy_victim)
        return min(filter(None, (outcome.remedy, second.remedy)), key=self._cost, default=None)

    def _try(self, pods: Sequence[Pod], first_victim: Pod | None = None) -> _Outcome:
        nominator, victims = self.handle.nominator, self.victims.fork()
        with self.handle.transaction() as trial:
            for pod in pods:
                trial.on_roll_back(partial(nominator.add, pod, nominator.take(pod)))
            plan = Plan(self.handle, victims, trial)
            if first_victim:
                plan.evict(victims.whole(first_victim))
            if unseated := self._seat_all(plan, victims, pods):
                return _Outcome(unseated=unseated)
            if self.handle.admit(self.gang, plan.placed):
                return _Outcome()
            shapes = {pod.spec: pod for pod in pods}.values()
            late = plan.late_gang
            has_room = late and any(self.handle.serving(pod).find_node(CycleState(), pod) for pod in shapes)
            plan.spare_the_needless()
            return _Outcome(plan.remedy(), roomy_victim=late if has_room else None)

    def _seat_all(self, plan: Plan, victims: Victims, pods: Sequence[Pod]) -> PodSpec | None:
        """Free room first, then the cheapest victims, and none for members beyond the quorum.

        If the quorum is not reached, returns the first shape that was left out.
        """
        by_spec: dict[PodSpec, Candidates] = {}
        needed, unseated = self.needed, []
        for pod in pods:
            handle, state = self.handle.serving(pod), CycleState()
            if node := handle.find_node(state, pod):
                plan.seat(pod, state, node.name)
                needed -= 1
            else:
                if pod.spec not in by_spec:
                    diagnosis, enough = handle.diagnose(state, pod), partial(self.enough, needed)
                    by_spec[pod.spec] = Candidates(handle, victims, state, pod, diagnosis, enough)
                choice = None if state.refusal else by_spec[pod.spec].best(state, pod)
                if choice is None:
                    unseated.append(pod.spec)
                else:
                    plan.evict(choice)
                    plan.seat(pod, state, choice.node_name)
                    needed -= 1
            if not needed or len(unseated) > len(pods) - self.needed:
                break
        return unseated[0] if needed else None

    def _cost(self, remedy: Remedy) -> Cost:
        return self.victims.cost_of(remedy.victims)


def _led_by(spec: PodSpec | None, pods: Sequence[Pod]) -> list[Pod]:
    return sorted(pods, key=lambda pod: pod.spec != spec)
