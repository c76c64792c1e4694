"""Sorts the pods that wait for this scheduler into units."""

from collections import Counter

from phalanx.cluster.gangs import Gang, Stage
from phalanx.engine.host import Host
from phalanx.engine.queue import Queue
from phalanx.engine.units import Place, Unit
from phalanx.framework.shared import Shared
from phalanx.framework.status import PluginError
from phalanx.model import Pod


class Intake:
    def __init__(self, shared: Shared, host: Host, initial_backoff: float, max_backoff: float) -> None:
        self._shared, self._host = shared, host
        self.queue = Queue(initial_backoff, max_backoff, self._rerank, shared)
        self.unit_of: dict[str, Unit] = {}
        """By the UID of each pod that waits, including those on their way to a node."""
        self._gang_units: dict[Gang, Unit] = {}

    def is_waiting(self, pod: Pod) -> bool:
        if pod.node_name or pod.leaves_by is not None or pod.finished:
            return False
        return pod.spec.scheduler_name in self._shared.frameworks

    def put(self, pod: Pod) -> None:
        """Takes a new or changed waiting pod."""
        unit = self.unit_of.get(pod.uid)
        known = unit.pods.get(pod.uid) if unit else None
        if unit is None:
            if pod.nominated_node:
                self._shared.nominator.add(pod, pod.nominated_node)
        elif (
            known
            and known.spec is pod.spec
            and (known.labels, known.annotations) == (pod.labels, pod.annotations)
        ):
            unit.pods[pod.uid] = pod
            return
        self.admit(pod)

    def admit(self, pod: Pod) -> None:
        """Runs PreEnqueue, and puts the pod in its unit or behind its gate."""
        shared = self._shared
        framework = shared.frameworks[pod.spec.scheduler_name]
        try:
            gate, rank = framework.pre_enqueue(pod), framework.sort_key(pod)
        except PluginError as error:
            shared.on_error(error)
            gate, rank = error.status, ()
            self._host.refused([pod], gate, None)
        gang = shared.cache.gang_of(pod) if framework.gang_plugin and not gate else None
        unit = self.unit_of.get(pod.uid)
        event = "UnschedulablePodAdd" if unit is None else "UnschedulablePodUpdate"
        if unit is not None:
            shared.nominator.update(pod)
        if unit is None or unit.gang is not gang or unit.is_gated != bool(gate):
            self._leave_unit(pod.uid)
            unit = self.unit_of[pod.uid] = self._unit_for(gang)
        if not unit.pods or rank < unit.rank:
            self.queue.remove(unit)
            unit.leader, unit.rank = pod, rank
        unit.pods[pod.uid] = pod
        if gate:
            unit.is_gated, unit.effort = True, 1
            self.queue.park(unit, framework.plugins[gate.plugin].wakes_on, shared.now)
        elif gang is None:
            self.queue.activate(unit, event)
        else:
            self.queue.wake_unit(unit, shared.now, event)

    def drop(self, pod: Pod) -> None:
        """The pod waits no more."""
        if pod.uid in self.unit_of:
            self._leave_unit(pod.uid)
            self._shared.nominator.delete(pod)

    def gang_changed(self, gang: Gang) -> None:
        unit = self._gang_units.get(gang)
        if unit is None:
            return
        facts = _facts_of(gang)
        if facts != unit.gang_facts:
            unit.gang_facts = facts
            self.queue.wake_unit(unit, self._shared.now, "PodGroupUpdate")

    def member_evicted(self, pod: Pod) -> None:
        """Its gang cannot be tried until that shows, and would preempt what had passed it meanwhile."""
        gang = self._shared.cache.gang_of(pod)
        if gang in self._gang_units:
            self._gang_units[gang].keep_turn(self._shared.now)

    def pending(self) -> Counter[str]:
        """How many pods are in each part of the queue."""
        counts = Counter(dict.fromkeys((Place.ACTIVE, Place.BACKOFF, Place.PARKED, "gated"), 0))
        for uid, unit in self.unit_of.items():
            if uid in unit.pods:
                counts[
                    "gated" if unit.is_gated else Place.ACTIVE if unit.place is Place.OUT else unit.place
                ] += 1
        return counts

    def _unit_for(self, gang: Gang | None) -> Unit:
        if gang is None:
            return Unit(None, self._shared.now)
        if gang not in self._gang_units:
            self._gang_units[gang] = Unit(gang, self._shared.now)
        unit = self._gang_units[gang]
        unit.size, unit.gang_facts = unit.size + 1, _facts_of(gang)
        return unit

    def _leave_unit(self, uid: str) -> None:
        unit = self.unit_of.pop(uid, None)
        if unit is None:
            return
        was_queued = unit.pods.pop(uid, None)
        if not unit.pods:
            self.queue.remove(unit)
        if unit.gang is not None:
            unit.size -= 1
            if not unit.size:
                del self._gang_units[unit.gang]
            elif was_queued:
                self.queue.wake_unit(unit, self._shared.now, "PodGroupUpdate")

    def _rerank(self, unit: Unit) -> None:
        """A gang's rank can change while it waits, as when one of its running members is lost."""
        frameworks = self._shared.frameworks
        # Members tend to be deleted oldest first, so of equals the newest leads.
        members = [unit.leader] if unit.leader.uid in unit.pods else list(reversed(unit.pods.values()))
        try:
            ranks = [frameworks[pod.spec.scheduler_name].sort_key(pod) for pod in members]
        except PluginError as error:
            self._shared.on_error(error)
        else:
            unit.rank = min(ranks)
            unit.leader = members[ranks.index(unit.rank)]


def _facts_of(gang: Gang) -> object:
    """What bears on a try. Status writes, ours among them, must not set off another."""
    return (gang.group and gang.group.terms, gang.live, gang.succeeded, gang.counts[Stage.UNBOUND])
