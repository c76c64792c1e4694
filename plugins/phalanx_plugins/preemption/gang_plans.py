"""Looks for victims whose room lets a whole gang start."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from phalanx.framework import (
    CycleState,
    Gang,
    Handle,
    Layout,
    NodeSet,
    Remedy,
    Shape,
    Status,
    Steps,
    shapes_of,
)
from phalanx.model import POD_SLOTS, Pod, Pull
from phalanx_plugins.preemption.candidates import Candidates
from phalanx_plugins.preemption.node_sets import SetPlans
from phalanx_plugins.preemption.plan import Plan, fits_on
from phalanx_plugins.preemption.victims import Cost, Victims, is_doomed

_ORDERS_AT_MOST = 3
_DOMAINS_AT_MOST = 8


class _Outcome(NamedTuple):
    remedy: Remedy | None = None
    unseated: Shape | None = None
    """The first shape for which no room could be made."""
    roomy_victim: Pod | None = None
    """A member of a gang whose fall left room to spare, after others had been chosen as victims."""
    used: frozenset[str] = frozenset()
    """The nodes of the members that had seats when it failed."""


@dataclass
class GangPlans:
    handle: Handle
    gang: Gang
    needed: int
    victims: Victims
    enough: Callable[[int, int], int]
    """How many candidates to weigh for so many pods, out of so many nodes."""
    _shape_of: dict[str, Shape] = field(init=False)
    _layout: Layout | None = None
    _within: NodeSet | None = None

    def best(self, pods: Sequence[Pod]) -> Steps[Remedy | None]:
        rule = self.victims.rule
        if not (rule.lifts_a_refusal or rule.evictable(POD_SLOTS).any()):
            return None
        self._shape_of = shapes_of(self.handle, pods)
        layout = self.handle.layout(self.gang)
        if isinstance(layout, Status):
            return None
        self._layout = layout
        if layout is None:
            return (yield from self._best_within(pods, None))
        plans = SetPlans(self.victims, layout, pods, self._shape_of, self.needed)
        enough_nodes = self.enough(1, len(self.handle.snapshot.nodes))
        return (yield from plans.cheapest(partial(self._best_within, pods), enough_nodes))

    def _best_within(self, pods: Sequence[Pod], within: NodeSet | None) -> Steps[Remedy | None]:
        """Plans are greedy, so three kinds of regret each earn another try."""
        self._within = within
        outcome = yield from self._try(pods)
        for _ in range(_ORDERS_AT_MOST - 1):
            if outcome.unseated in (None, self._shape_of[pods[0].uid]):
                break
            # Members with more choice may have taken the only nodes that this shape can use.
            pods = self._led_by(outcome.unseated, pods)
            outcome = yield from self._try(pods)
        avoid: frozenset[str] = frozenset()
        for _ in range(_DOMAINS_AT_MOST - 1 if self._has_followers(pods) else 0):
            if outcome.used <= avoid:
                break
            # The first member may have led the others into a domain that is too small.
            avoid |= outcome.used
            outcome = yield from self._try(pods, avoid)
        if outcome.roomy_victim is None:
            return outcome.remedy
        second = yield from self._try(pods, avoid, outcome.roomy_victim)
        return min(filter(None, (outcome.remedy, second.remedy)), key=self._cost, default=None)

    def needing_no_victim(self, pods: Sequence[Pod], remedy: Remedy) -> dict[str, str]:
        """The remedy's nominations to room that is free, or will be once earlier victims have gone."""
        seats = dict(remedy.nominate or {})
        contested = {pod.node_name for pod in remedy.victims}.intersection(seats.values())
        with self.handle.nominator.set_aside(pods), self.handle.transaction() as trial:
            for node in filter(None, map(self.handle.snapshot.node, contested)):
                for other in [other for other in node.pods.values() if is_doomed(other, self.handle)]:
                    trial.remove(other)
            for pod in pods:
                name = seats.get(pod.uid, "")
                if name in contested and not fits_on(self.handle, pod, name):
                    del seats[pod.uid]
                elif name:
                    trial.place(pod, name)
        return seats

    def _try(
        self, pods: Sequence[Pod], avoid: frozenset[str] = frozenset(), first_victim: Pod | None = None
    ) -> Steps[_Outcome]:
        victims, held = self.victims.fork(), set(filter(None, map(self.handle.nominator.node_of, pods)))
        with self.handle.nominator.set_aside(pods), self.handle.transaction() as trial:
            plan = Plan(self.handle, victims, trial)
            if first_victim:
                plan.evict(victims.whole(first_victim))
            if unseated := (yield from self._seat_all(plan, victims, pods, held, avoid)):
                return _Outcome(unseated=unseated, used=frozenset(pod.node_name for pod in plan.placed))
            if self.handle.admit(self.gang, plan.placed):
                return _Outcome()
            if self._layout and self._within and not self._layout.admits(self._within, plan.placed):
                return _Outcome()
            shapes = {self._shape_of[pod.uid]: pod for pod in pods}.values()
            late = plan.late_gang
            has_room = late and any(self.handle.serving(pod).find_node(self._state(), pod) for pod in shapes)
            plan.spare_the_needless()
            return _Outcome(plan.remedy(), roomy_victim=late if has_room else None)

    def _seat_all(
        self, plan: Plan, victims: Victims, pods: Sequence[Pod], held: set[str], avoid: frozenset[str]
    ) -> Steps[Shape | None]:
        """Free room first, then the cheapest victims, and none for members beyond the quorum.

        The first member keeps off the nodes in `avoid`. Those `held` so far may have victims leaving already.
        If the quorum is not reached, returns the first shape that was left out.
        """
        by_shape: dict[Shape, Candidates] = {}
        needed, unseated = self.needed, []
        for pod in pods:
            yield
            handle, state, shape = self.handle.serving(pod), self._state(), self._shape_of[pod.uid]
            seats = self.needed - needed
            banned = () if seats else avoid
            if (node := handle.find_node(state, pod)) and node.name not in banned:
                plan.seat(pod, state, node.name)
                needed -= 1
            else:
                if shape not in by_shape:
                    diagnosis, enough = handle.diagnose(state, pod), partial(self.enough, needed)
                    by_shape[shape] = Candidates(handle, victims, state, pod, diagnosis, enough, held, banned)
                choice = None if state.refusal else by_shape[shape].best(state, pod, seats)
                if choice is None:
                    unseated.append(shape)
                else:
                    plan.evict(choice)
                    plan.seat(pod, state, choice.node_name)
                    needed -= 1
            if not seats and needed < self.needed and self._has_followers(pods):
                # The first seat settles which nodes are of use to the others.
                by_shape.clear()
            if not needed or len(unseated) > len(pods) - self.needed:
                break
        return unseated[0] if needed else None

    def _cost(self, remedy: Remedy) -> Cost:
        return self.victims.cost_of(remedy.victims)

    def _state(self) -> CycleState:
        state = CycleState()
        state.within = self._within
        return state

    def _has_followers(self, pods: Sequence[Pod]) -> bool:
        return any(
            shape.leads or any(term.pull is Pull.REQUIRED_NEAR for term in shape.spec.affinity_terms)
            for shape in {self._shape_of[pod.uid] for pod in pods}
        )

    def _led_by(self, shape: Shape | None, pods: Sequence[Pod]) -> list[Pod]:
        return sorted(pods, key=lambda pod: self._shape_of[pod.uid] != shape)
