"""Carries out nominations and evictions. The cycle never waits for either."""

from collections.abc import Collection, Mapping
from weakref import WeakKeyDictionary

from phalanx.engine.binder import Binder
from phalanx.engine.host import Host, Inbox
from phalanx.engine.intake import Intake
from phalanx.engine.units import Unit
from phalanx.framework.ports import ApiError
from phalanx.framework.shared import Shared
from phalanx.framework.status import Status
from phalanx.model import PODS, Pod

# How long a gang keeps the rest of its room while its evictions fail.
_PATIENCE = 30.0


class Evictions:
    def __init__(self, shared: Shared, host: Host, inbox: Inbox, intake: Intake, binder: Binder) -> None:
        self._shared, self._host, self._inbox = shared, host, inbox
        self._intake, self._binder = intake, binder
        self._evicted_for: dict[str, Unit] = {}
        self._failing_since = WeakKeyDictionary[Unit, float]()

    def nominate(self, pods: Collection[Pod], nodes: Mapping[str, str]) -> None:
        """Replaces the nominations of these pods. Those that must give way lose theirs on the same nodes."""
        nominator, queue = self._shared.nominator, self._intake.queue
        for pod in pods if nodes or nominator.by_node else ():
            nominator.add(pod, nodes.get(pod.uid, ""))
            for other in nominator.pods_on(nodes.get(pod.uid, "")):
                unit = self._intake.unit_of.get(other.uid)
                if unit and pod.uid not in unit.pods and not nominator.keeps_out(other, pod):
                    nominator.delete(other)
                    queue.activate(unit)

    def preempt(self, unit: Unit, preemptor: Pod, victims: Collection[Pod], cause: str) -> bool:
        """Returns whether some victim had not been bound yet, so that its room is free already."""
        who = f"{preemptor.group}" if unit.gang else f"pod {preemptor.uid}"
        message = f"{preemptor.spec.scheduler_name}: {cause}"
        self._host.preempted(len(victims))
        has_withdrawn = False
        for victim in victims:
            if self._binder.withdraw(victim, Status.unschedulable(f"preempted by {who}")):
                # One in PreBind gives up its room only once that has been cancelled.
                if self._shared.cache.snapshot.pod(victim.uid) is None:
                    has_withdrawn = True
                elif victim.uid not in self._shared.cache.evicting:
                    attempt, _ = self._binder.in_flight[victim.uid]
                    self._shared.cache.evicting.update(each.pod.uid for each in attempt.placements)
            elif self._shared.cache.snapshot.pod(victim.uid):
                note = f"Preempted by {who} on node {victim.node_name}"
                self.evict(unit, victim, "PreemptionByScheduler", message, ("Preempted", note))
        return has_withdrawn

    def evict(self, unit: Unit, pod: Pod, reason: str, message: str, event: tuple[str, str]) -> None:
        """`unit` is tried again once all the pods evicted for it have gone."""
        if pod.uid not in self._evicted_for:
            self._evicted_for[pod.uid] = unit
            self._shared.cache.evicting.add(pod.uid)
            self._intake.member_evicted(pod)
            unit.victims += 1
            self._host.spawn(self._evict(pod, reason, message, event))

    def pod_gone(self, pod: Pod) -> None:
        unit = self._end(pod)
        if unit is not None and not unit.victims:
            self._failing_since.pop(unit, None)
            self._intake.queue.activate(unit)

    async def _evict(self, pod: Pod, reason: str, message: str, event: tuple[str, str]) -> None:
        try:
            await self._shared.client.evict(pod, reason, message)
        except ApiError as error:
            self._inbox.post(self._failed, pod, error)
        else:
            self._shared.events.record(PODS, pod, "Normal", *event, action="Preempting")

    def _failed(self, pod: Pod, error: ApiError) -> None:
        self._shared.on_error(error)
        unit = self._end(pod)
        if unit is not None and unit.pods and not unit.busy:
            now, nominator = self._shared.now, self._shared.nominator
            gives_up = unit.gang is None or now - self._failing_since.setdefault(unit, now) >= _PATIENCE
            for member in unit.pods.values():
                if gives_up or nominator.node_of(member) == pod.node_name:
                    nominator.delete(member)
            status = Status.error(f"evicting {pod.key} failed: {error}")
            self._host.refused(unit.pods.values(), status, unit.gang)
            self._intake.queue.back_off(unit, now)

    def _end(self, pod: Pod) -> Unit | None:
        unit = self._evicted_for.pop(pod.uid, None)
        if unit is not None:
            self._shared.cache.evicting.discard(pod.uid)
            unit.victims -= 1
        return unit
