"""One try at one unit: it ends in attempts for the binder, or with the unit back in the queue."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial

from phalanx.cluster.changes import NODE_CHANGES, Change
from phalanx.cluster.gangs import Gang, Stage
from phalanx.engine.attempts import Attempt
from phalanx.engine.binder import Binder
from phalanx.engine.consulting import Consulting
from phalanx.engine.evictions import Evictions
from phalanx.engine.gang_search import GangSearch
from phalanx.engine.host import Host
from phalanx.engine.queue import Queue
from phalanx.engine.repair import Repair
from phalanx.engine.trial import RefusedError, Trial
from phalanx.engine.units import Place, Unit
from phalanx.framework.diagnosis import Diagnosis
from phalanx.framework.extender import EXTENDERS
from phalanx.framework.plugin import Remedy
from phalanx.framework.runtime import Framework
from phalanx.framework.shared import Shared
from phalanx.framework.state import CycleState
from phalanx.framework.status import Code, PluginError, Status
from phalanx.model import AnyKind, Pod, StartRecord

# Explaining a failure costs about as much as this many placements.
_EFFORT_OF_FAILING = 8
_UNTIL_EVICTIONS_SHOW = 1.0


@dataclass
class _Wait:
    """What a unit that was refused now waits for."""

    changes: set[Change | AnyKind] = field(default_factory=set)
    seconds: float = math.inf

    def at_most(self, seconds: float) -> None:
        self.seconds = min(self.seconds, seconds or math.inf)


@dataclass
class Cycle:
    shared: Shared
    host: Host
    queue: Queue
    binder: Binder
    evictions: Evictions
    consulting: Consulting
    repair: Repair

    def run(self, unit: Unit) -> Iterator[None]:
        """Yields between the members of a gang; the cluster stands still all the same."""
        wait, pods = _Wait(), unit.pods
        unit.effort = 0
        try:
            if unit.gang is not None:
                yield from self._try_gang(unit, unit.gang, wait)
            elif not (self.shared.extenders and self.consulting.defers(unit, together=False)):
                self._try_alone(unit, next(iter(pods.values())), wait)
        except Exception as error:
            self._blame(unit, pods.values(), error)
        if unit.busy or not pods or unit.place is not Place.OUT:
            return
        if unit.must_back_off:
            self.queue.back_off(unit, self.shared.now)
        else:
            self.queue.park(unit, frozenset(wait.changes), self.shared.now, wait.seconds)

    def _try_alone(self, unit: Unit, pod: Pod, wait: _Wait) -> None:
        framework, state = self.shared.frameworks[pod.spec.scheduler_name], CycleState()
        unit.effort += 1
        try:
            node = framework.choose(state, pod, unit.refused_nodes.get(pod.uid, ()))
            if node is None:
                diagnosis = framework.diagnose(state, pod)
                status = diagnosis.status
                self._wait_for(unit, framework, diagnosis, wait)
                remedy = framework.post_filter(state, pod, diagnosis) if status.is_about_room else Remedy({})
                self._refuse(unit, [pod], status, remedy, wait, None)
                return
            with Trial(self.shared) as trial:
                trial.seat(framework, state, pod, node)
                trial.commit()
        finally:
            self.shared.advice.pop(pod.uid, None)
        self.binder.begin(Attempt(unit, trial.placements))

    def _try_gang(self, unit: Unit, gang: Gang, wait: _Wait) -> Iterator[None]:
        framework = self.shared.frameworks[unit.leader.spec.scheduler_name]
        evicting = self.shared.cache.evicting
        if evicting and any(
            gang.stages[uid] is not Stage.LEAVING for uid in evicting.intersection(gang.stages)
        ):
            # They still count as started, so a member placed now could end up alone.
            wait.at_most(_UNTIL_EVICTIONS_SHOW)
            return
        needed, timeout = framework.quorum(gang, len(unit.pods))
        if unit.refused_nodes and unit.last_refusal:
            self.repair.review(unit, gang, timeout, unit.last_refusal.message)
        if unit.busy:
            return
        if isinstance(needed, Status):
            wait.changes |= framework.wakes_of([needed.plugin]) if needed.code is not Code.BLOCKED else set()
            self._refuse(unit, unit.pods.values(), needed, Remedy({}), wait, gang)
            wait.at_most(self.repair.review(unit, gang, timeout, needed.message))
        elif self.shared.extenders and self.consulting.defers(unit, together=needed > 1):
            return
        elif needed:
            yield from self._try_together(unit, gang, framework, needed, timeout, wait)
        else:
            for pod in list(unit.pods.values()):
                try:
                    self._try_alone(unit, pod, wait)
                except (PluginError, RefusedError) as error:
                    self._blame(unit, [pod], error)
                yield

    def _try_together(
        self, unit: Unit, gang: Gang, framework: Framework, needed: int, timeout: float, wait: _Wait
    ) -> Iterator[None]:
        trial = Trial(self.shared)
        search = GangSearch(trial, unit.pods.values(), needed, unit.refused_nodes)
        try:
            with trial:
                found = yield from search.run()
                unit.effort += search.effort
                refusal = framework.admit(gang, [each.pod for each in trial.placements]) if found else None
                if found and not refusal:
                    trial.commit()
            if found and not refusal:
                annotations = self._record(gang, len(trial.placements), needed)
                self.binder.begin(Attempt(unit, trial.placements, timeout, annotations))
                return
            if refusal:
                wait.changes |= framework.wakes_of([refusal.plugin])
                status, remedy = refusal, Remedy({})
            else:
                status = self._explain(unit, gang, search, needed, wait)
                remedy = (
                    framework.post_filter_gang(gang, search.pods, needed)
                    if status.is_about_room
                    else Remedy({})
                )
        finally:
            for pod in search.pods if self.shared.advice else ():
                self.shared.advice.pop(pod.uid, None)
        self._refuse(unit, search.pods, status, remedy, wait, gang)
        wait.at_most(self.repair.review(unit, gang, timeout, status.message))

    def _explain(self, unit: Unit, gang: Gang, search: GangSearch, needed: int, wait: _Wait) -> Status:
        for miss in search.misses.values():
            self._wait_for(unit, self.shared.frameworks[miss.pod.spec.scheduler_name], miss.diagnosis, wait)
        pod, placed, diagnosis = next(iter(search.misses.values()))
        if placed and len(search.shapes) > 1:
            # A new option for one member may leave its present node to another.
            wait.changes |= {*NODE_CHANGES, Change.POD_REMOVED}
        status = diagnosis.status
        together = f"{needed} more" if gang.started else str(needed)
        return status.saying(
            f"{gang.ref} needs {together} members placed together, "
            f"but after {placed} there is no node for {pod.name}: {status.message}"
        )

    def _record(self, gang: Gang, size: int, needed: int) -> dict[str, str]:
        if gang.group is None or gang.started:
            return {}
        unbound = gang.at(Stage.UNBOUND)
        newest = max(pod.created for pod in unbound)
        return StartRecord(
            gang.group.uid, round(self.shared.now, 3), size, len(unbound) - needed, newest
        ).annotations()

    def _wait_for(self, unit: Unit, framework: Framework, diagnosis: Diagnosis, wait: _Wait) -> None:
        unit.effort += _EFFORT_OF_FAILING
        unit.must_back_off |= EXTENDERS in diagnosis.plugins
        if diagnosis.plugins != {""}:
            wait.changes |= {Change.NODE_ADDED, *framework.wakes_of(diagnosis.plugins)}

    def _refuse(
        self,
        unit: Unit,
        pods: Collection[Pod],
        status: Status,
        remedy: Remedy,
        wait: _Wait,
        gang: Gang | None,
    ) -> None:
        wait.at_most(status.timeout)
        wait.at_most(remedy.retry_after)
        unit.must_back_off |= status.code is Code.ERROR
        apply = partial(self._apply, unit, pods, status, gang)
        if not (self.shared.extenders and self.consulting.vets(unit, pods, remedy, apply)):
            apply(remedy)
            if remedy.victims and not unit.victims:
                # None of the victims had been bound, so their room is free already.
                wait.at_most(1e-9)

    def _apply(
        self, unit: Unit, pods: Collection[Pod], status: Status, gang: Gang | None, remedy: Remedy
    ) -> None:
        if remedy.nominate and not remedy.nominate.keys() <= unit.pods.keys():
            return
        if remedy.nominate is not None:
            self.evictions.nominate(pods, remedy.nominate)
        self.host.refused(pods, status.saying(f"{status.message} {remedy.message}".rstrip()), gang)
        if remedy.victims:
            self.evictions.preempt(unit, next(iter(pods)), remedy.victims)

    def _blame(self, unit: Unit, pods: Collection[Pod], error: Exception) -> None:
        """Whatever went wrong fails these pods, and not the scheduler."""
        if not isinstance(error, RefusedError):
            self.shared.on_error(error)
        status = error.status if isinstance(error, PluginError | RefusedError) else Status.error(repr(error))
        unit.must_back_off, unit.effort = True, max(unit.effort, 1)
        self.host.refused(pods, status, unit.gang)
