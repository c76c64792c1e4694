"""Asks extenders about nodes between cycles, so that only the units that need one wait for it."""

import heapq
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from phalanx.engine.extender_calls import ExtenderCaller
from phalanx.engine.host import Host, Inbox
from phalanx.engine.queue import Queue
from phalanx.engine.units import Unit
from phalanx.framework.extender import Advice, Extender, ExtenderError
from phalanx.framework.ports import map_concurrently
from phalanx.framework.shared import Shared
from phalanx.framework.state import CycleState
from phalanx.model import Pod


class _Question(NamedTuple):
    pod: Pod
    nodes: list[str]
    is_repeat: bool


@dataclass
class _Answer(Advice):
    offered: frozenset[str] = frozenset()
    is_final: bool = False
    """A second answer is used even if outdated, or a busy cluster could keep the unit asking."""


class Consulting(ExtenderCaller):
    """An extender hears of one unit at a time, as from kube-scheduler: its answers may depend on that."""

    def __init__(self, shared: Shared, host: Host, inbox: Inbox, queue: Queue) -> None:
        super().__init__(shared, host, inbox, queue)
        self._advisers = [
            extender for extender in shared.extenders if extender.filters or extender.prioritizes
        ]
        self._occupied: set[Extender] = set()
        self._lines: dict[Extender, list[tuple[tuple[float, ...], int, Unit]]] = {}
        self._arrivals = count()
        if self._advisers:
            shared.cache.pods.on_change(self._pod_changed)

    def defers(self, unit: Unit, together: bool) -> bool:
        """Whether the unit must first wait for advice. `together`: its pods will be placed as one."""
        advice = self._shared.advice
        outdated = {pod.uid for pod in unit.pods.values() if self._is_outdated(pod, together)}
        for uid in outdated:
            del advice[uid]
        pods = [pod for pod in unit.pods.values() if pod.uid not in advice and self._advisers_of(pod)]
        if not pods:
            return False
        wanted = {extender for pod in pods for extender in self._advisers_of(pod)}
        if occupied := wanted & self._occupied:
            heapq.heappush(
                self._lines.setdefault(occupied.pop(), []), (unit.rank, next(self._arrivals), unit)
            )
        else:
            questions = [
                _Question(pod, self._nodes_to_offer(pod, together), pod.uid in outdated) for pod in pods
            ]
            self._occupied |= wanted
            self._host.spawn(self._ask(unit, questions, wanted))
        self._queue.hold(unit)
        return True

    def advance(self) -> None:
        for extender, line in self._lines.items():
            if line and extender not in self._occupied:
                self._queue.release(heapq.heappop(line)[2], self._shared.now)

    @property
    def has_next(self) -> bool:
        return any(line and extender not in self._occupied for extender, line in self._lines.items())

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and (new is None or new.node_name):
            self._shared.advice.pop(old.uid, None)

    def _advisers_of(self, pod: Pod) -> list[Extender]:
        return [extender for extender in self._advisers if extender.is_interested(pod)]

    def _nodes_to_offer(self, pod: Pod, together: bool) -> list[str]:
        # Rules between a gang's members cannot be judged until the others are placed.
        nodes = self._shared.frameworks[pod.spec.scheduler_name].feasible(
            CycleState(), pod, local_only=together
        )
        return [node.name for node in nodes]

    def _is_outdated(self, pod: Pod, together: bool) -> bool:
        """Whether the nodes that passed have filled, while one that was never offered has room."""
        advice = self._shared.advice
        answer = advice.get(pod.uid)
        if not isinstance(answer, _Answer) or answer.is_final or self._nodes_to_offer(pod, together):
            return False
        # The framework leaves out the nodes that the advice does not pass.
        del advice[pod.uid]
        has_unoffered = not answer.offered.issuperset(self._nodes_to_offer(pod, together))
        advice[pod.uid] = answer
        return has_unoffered

    async def _ask(self, unit: Unit, questions: list[_Question], extenders: set[Extender]) -> None:
        outcome: dict[str, Advice] | Exception
        try:
            answers = await map_concurrently(self._advise, questions, self._shared.parallelism)
            outcome = {each.pod.uid: advice for each, advice in zip(questions, answers, strict=True)}
        except Exception as error:
            outcome = error
        self._inbox.post(self._advised, unit, outcome, extenders)

    async def _advise(self, question: _Question) -> Advice:
        pod, names, is_repeat = question
        advice = _Answer(offered=frozenset(names), is_final=is_repeat)
        extenders = self._advisers_of(pod)
        for extender in extenders:
            if extender.filters and names:
                try:
                    names, failed, unresolvable = await extender.filter(pod, names)
                except ExtenderError as error:
                    self._tolerate(error, extender.ignorable)
                else:
                    advice.reasons |= {**failed, **unresolvable}
                    advice.unresolvable |= unresolvable.keys()
        for extender in extenders:
            if extender.prioritizes and len(names) > 1:
                try:
                    for name, score in (await extender.prioritize(pod, names)).items():
                        advice.scores[name] = advice.scores.get(name, 0) + score
                except ExtenderError as error:
                    self._tolerate(error, ignorable=True)
        advice.passed = frozenset(names)
        return advice

    def _advised(self, unit: Unit, outcome: dict[str, Advice] | Exception, extenders: set[Extender]) -> None:
        self._occupied -= extenders
        if isinstance(outcome, Exception):
            self._fail(unit, outcome)
        else:
            self._shared.advice |= {uid: advice for uid, advice in outcome.items() if uid in unit.pods}
        self._queue.release(unit, self._shared.now)
