"""Seats enough of a gang's members within one set of nodes.

Best-scored nodes in a sensible order almost always do. Where they do not and another choice could, a
bounded search follows. Each generator yields between placements, so that the event loop keeps turning.
"""

from collections.abc import Collection

from phalanx.engine.backtracking import Backtracking
from phalanx.engine.findings import Findings, Miss
from phalanx.engine.members import Members
from phalanx.engine.steering import Steering
from phalanx.engine.trial import Trial
from phalanx.framework.layout import NodeSet
from phalanx.framework.plugin import Steps
from phalanx.framework.state import CycleState
from phalanx.model import Pod

_BASE_EFFORT = 2000
_EFFORT_A_MEMBER = 8


class Seating:
    def __init__(
        self, trial: Trial, members: Members, findings: Findings, steering: Steering | None = None
    ) -> None:
        self._trial, self._members, self._findings, self._steering = trial, members, findings, steering
        self._allowance = _BASE_EFFORT + _EFFORT_A_MEMBER * len(members.pods)
        self._is_local = not members.has_leaders
        """Whether a member's place bears on the others only by the room it takes, as far as is known."""

    def run(self, within: NodeSet | None) -> Steps[bool]:
        """Whether it succeeded. If so the members are in the trial, and if not the trial is empty."""
        findings, pods = self._findings, self._members.pods
        is_wish = within is not None and within.is_preference
        self._within, self._needed = within, len(pods) if is_wish else self._members.needed
        self._spare = len(pods) - self._needed
        # Searching where the gang only wishes to be must not use up the search for where it may be.
        before, self._limit = findings.effort, findings.effort + self._allowance - findings.spent[is_wish]
        if (yield from self._in_turn(pods, explain=not is_wish, steered=True)):
            return True
        found = yield from self._second_thoughts()
        findings.spent[is_wish] += findings.effort - before
        return found

    def note_miss(self, pod: Pod, state: CycleState) -> None:
        diagnosis = self._trial.framework_of(pod).diagnose(state, pod)
        self._findings.note(
            self._members.shape_of[pod.uid], Miss(pod, len(self._trial.placements), diagnosis)
        )

    def _second_thoughts(self) -> Steps[bool]:
        nominator, pods = self._trial.shared.nominator, self._members.pods
        used = self._start_over()
        if not any(map(nominator.node_of, pods)):
            return bool(used) and (yield from self._other_orders(used))
        # The room kept for one member must not rule out another arrangement of them all.
        with nominator.set_aside(pods):
            found = yield from self._in_turn(pods, steered=True)
            if not found and (used := self._start_over()):
                found = yield from self._other_orders(used)
        for pod in pods if found else ():
            nominator.delete(pod)
        return found

    def _start_over(self) -> set[str]:
        """Empties the trial, and returns the nodes that it had used."""
        used = {placement.node_name for placement in self._trial.placements}
        self._trial.roll_back()
        return used

    def _other_orders(self, used: set[str]) -> Steps[bool]:
        shapes = self._members.shapes
        if self._is_local and (len(shapes) == 1 or not (yield from self._enough_fit_apart())):
            return False
        if self._steering:
            # A preference must not cost the gang its start.
            if (yield from self._in_turn(self._members.pods)):
                return True
            used = self._start_over()
        if not self._is_local and (yield from self._from_other_first_nodes(used)):
            return True
        search = Backtracking(self._trial, shapes, self._needed, self._within, self._is_local)
        found = yield from search.run(self._limit - self._findings.effort)
        self._findings.effort += search.effort
        return found

    def _in_turn(
        self,
        pods: list[Pod],
        *,
        explain: bool = False,
        steered: bool = False,
        first_avoids: Collection[str] = (),
    ) -> Steps[bool]:
        """Each member takes its best node. Those that are seated stay in the trial, enough or not."""
        trial, members, explained = self._trial, self._members, set()
        steer = self._steering.afresh(self._within) if self._steering and steered else None
        while True:
            missed = []
            for pod in pods:
                framework, state = trial.framework_of(pod), CycleState()
                state.within = self._within
                avoid = (
                    first_avoids if first_avoids and not trial.placements else members.avoid.get(pod.uid, ())
                )
                node = framework.choose(state, pod, avoid, steer)
                self._findings.effort += 1
                if node is not None:
                    trial.seat(framework, state, pod, node)
                else:
                    missed.append(pod)
                    self._is_local &= state.refusal is not None or framework.filtering.is_local(state)
                    if explain and members.shape_of[pod.uid] not in explained:
                        explained.add(members.shape_of[pod.uid])
                        self.note_miss(pod, state)
                    if self._is_local and len(missed) > self._spare:
                        break
                yield
            # A member that wants to be near another may find a node now that the other has one.
            if self._is_local or len(missed) in (0, len(pods)):
                break
            pods = missed
        if len(trial.placements) >= self._needed:
            return True
        self._is_local &= all(each.framework.filtering.is_local(each.state) for each in trial.placements)
        return False

    def _enough_fit_apart(self) -> Steps[bool]:
        """A cheap test that most hopeless gangs fail: each shape is given the cluster to itself."""
        short = 0
        for shape in self._members.shapes:
            yield from self._in_turn(shape)
            short += len(shape) - len(self._trial.placements)
            self._trial.roll_back()
            if short > self._spare:
                return False
        return True

    def _from_other_first_nodes(self, used: set[str]) -> Steps[bool]:
        """Members that follow the first one into its domain may have picked a domain that is too small."""
        while self._findings.effort < self._limit - self._allowance // 2:
            if (yield from self._in_turn(self._members.pods, first_avoids=used)):
                return True
            names = [placement.node_name for placement in self._trial.placements]
            self._trial.roll_back()
            if not names or names[0] in used:
                break
            used.update(names)
        return False
