"""Follows the pods that a hold waits for, and tells when a new plan is worth its cost."""

from collections.abc import Iterator

from phalanx.framework import NodeInfo, Steps
from phalanx.model import Pod
from phalanx_plugins.reservation.applicant import Applicant
from phalanx_plugins.reservation.bounds import SOME_DAY, WHEN_SCALED_DOWN
from phalanx_plugins.reservation.openings import Delay, delay_of, openings, scarcest_first
from phalanx_plugins.reservation.planning import Plan

# A kubelet starts a pod a little after its bind, so backfill ends that much later than was planned.
_LEEWAY = 30.0


class Drain:
    def __init__(self, holder: Applicant, plan: Plan) -> None:
        self._holder, self.plan = holder, plan
        self._forecast, self._snapshot = holder.forecast, holder.handle.snapshot
        self._ends = {
            name: {pod.uid: self._forecast.end_of(pod) for pod in pods} for name, pods in plan.awaited.items()
        }
        self._scarce = {scarcest_first(shape.amounts)[0] for shape in holder.shapes}
        self._changed: set[str] = set()
        self._freed: set[str] = set()
        self._has_lost_a_rival = False
        self.is_stale = False
        """Whether the plan may no longer work, so that any new one replaces it."""
        self._sum_up()

    @property
    def awaited(self) -> set[str]:
        return {uid for ends in self._ends.values() for uid in ends}

    @property
    def is_over(self) -> bool:
        return self.delay == Delay()

    def pod_changed(self, pod: Pod, has_come: bool, is_leaving: bool) -> None:
        """Of a pod on a node."""
        if pod.node_name in self._ends:
            self._changed.add(pod.node_name)
            self.is_stale |= has_come and bool(self.plan.rivalry.reach(pod))
        if is_leaving:
            if not self._scarce.isdisjoint(pod.held.amounts):
                self._freed.add(pod.node_name)
            self._has_lost_a_rival |= bool(self.plan.rivalry.reach(pod))

    def node_changed(self, name: str) -> None:
        self.is_stale |= name in self._ends
        self._freed.add(name)

    def catch_up(self) -> Iterator[None]:
        if not self._changed:
            return
        for node in filter(None, map(self._snapshot.node, self._changed)):
            before = delay_of(self._ends[node.name].values())
            self._ends[node.name] = {pod.uid: self._forecast.end_of(pod) for pod in self._in_the_way(node)}
            after = delay_of(self._ends[node.name].values())
            self.is_stale |= after.unbounded > before.unbounded or after.end > self.delay.end + _LEEWAY
            yield
        self._changed.clear()
        self._sum_up()

    def could_be_bettered(self) -> Steps[bool]:
        """Whether room that was freed since the last call may drain sooner than the slowest that is held."""
        freed, self._freed = self._freed, set()
        if self._has_lost_a_rival:
            self._has_lost_a_rival = False
            return True
        shapes = self._holder.shapes
        for node in filter(None, map(self._snapshot.node, freed)):
            held = self.plan.amounts.get(node.name, {})
            for shape in shapes:
                one_more = {name: amount + held.get(name, 0) for name, amount in shape.amounts.items()}
                first = next(openings(node, one_more, 1, self._forecast), None)
                if first and first.delay < self._slowest:
                    return True
            yield
        return False

    def _in_the_way(self, node: NodeInfo) -> list[Pod]:
        present = [node.pods[uid] for uid in self._ends[node.name] if uid in node.pods]
        rivals = [pod for pod in present if self.plan.rivalry.reach(pod)]
        if node.name not in self.plan.amounts:
            return rivals
        first = next(openings(node, self.plan.amounts[node.name], 1, self._forecast), None)
        self.is_stale |= first is None
        return rivals + first.pods if first else present

    def _sum_up(self) -> None:
        ends = [end for each in self._ends.values() for end in each.values()]
        self.delay = delay_of(ends)
        self.until = max((end for end in ends if end < SOME_DAY), default=0.0)
        """When the last pod that says when it ends does so."""
        self.services = {
            uid for each in self._ends.values() for uid, end in each.items() if end == WHEN_SCALED_DOWN
        }
        """The awaited pods that run until they are scaled down."""
        self.distance = Delay(WHEN_SCALED_DOWN, len(self.services)) if self.services else self.delay
        """It falls with each progress. While a service is in the way, the end of a job is none."""
        self._slowest = max((delay_of(each.values()) for each in self._ends.values()), default=Delay())
